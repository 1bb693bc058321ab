/* What exporters and importers say to each other. A rank lends a buffer by sending a reference in
 * place of its bytes. A reader that has not mapped the allocation asks for its handle, and one that
 * can neither map it nor read it by a single copy asks for the bytes. So neither needs to know what
 * memory the other has. These IPC messages pass outside the order of the lent ones. */
#pragma once

#include <tutti/mc.h>

#include "base/array.h"
#include "ipc/process.h"
#include "transport/table.h"

typedef struct __attribute__((packed)) {
    uint64_t process;
    uint64_t base, bytes, id; /* of the allocation, or 0 */
    uint64_t offset;
    uint32_t index; /* among the buffers that the exporter has out */
    uint8_t memory; /* TUTTI_MEMORY_AUTO: it cannot be mapped */
    bool on_host;
    bool writable; /* see write_back.h */
} reference_t;

typedef enum {
    IPC_ASK_HANDLE,
    IPC_ASK_BYTES,
    IPC_HANDLE,
    IPC_NO_HANDLE,
    IPC_FREED,
    IPC_INTRODUCE, /* from a reader that has another team's mapping, and so has not had to ask */

    /* About a send, as in engine/p2p/protocol.h. */
    IPC_ANSWER, /* its key has the type of memory that the receiver can map, if any */
    IPC_LENT,
    IPC_READ,
    IPC_CONFIRMED
} ipc_kind_t;

typedef struct {
    uint32_t kind, index; /* a request has its reference's index */
    int64_t peer;         /* where the message goes, or where it came from */
    ipc_key_t key;        /* its process is always the sender's */
    tutti_ipc_handle_t handle;
    uint64_t number, offset; /* of a send, and of its buffer in the allocation */
} ipc_message_t;

typedef struct {
    uint64_t process; /* 0 until it has sent a message */
    bool introduced;  /* it knows this rank's */
} ipc_peer_t;

typedef struct {
    const route_table_t *routes;
    ipc_process_t *process;
    ARRAY(ipc_peer_t) peers; /* by rank, up to the last that it has dealt with */
    ARRAY(ipc_message_t) unsent;
} ipc_t;

/* Of that kind and for that peer, with no allocation or handle. */
ipc_message_t ipc_message(const ipc_t *ipc, ipc_kind_t kind, int peer);

/* Tells the peer which process this rank is, unless it knows. */
tutti_status_t ipc_introduce(ipc_t *ipc, int peer);
/* A rank that is known to be in that process, or -1. */
int ipc_rank_in(const ipc_t *ipc, uint64_t process);

/* TUTTI_IN_PROGRESS: the transport cannot take it now. */
tutti_status_t ipc_try_send(const ipc_t *ipc, const ipc_message_t *message);

/* Takes over the message's descriptor, and keeps what has to wait for ipc_flush. */
tutti_status_t ipc_send(ipc_t *ipc, const ipc_message_t *message);
tutti_status_t ipc_flush(ipc_t *ipc);

/* TUTTI_IN_PROGRESS: none has come. Otherwise ipc_discard follows. */
tutti_status_t ipc_receive(ipc_t *ipc, ipc_message_t *message);
void ipc_discard(const ipc_message_t *message);

void ipc_free(ipc_t *ipc);
