/* What one end knows of a rank of its host, which may be itself. */
#pragma once

#include <sys/queue.h>

#include "segment.h"
#include "sockets.h"

typedef struct {
    uint64_t host;
    socket_name_t name;
    socket_name_t ipc_name; /* a name of its own, so that no stranger can guess and take it */
    uint64_t secret;        /* unlike the names, not shown in /proc/net/unix */
    uint64_t secret_at;     /* its address in the member, */
    uint64_t pid;           /* whose pid in its own namespace this is */
    uint64_t user;
    uint64_t slot_bytes; /* a host's cores may differ in their caches; outboxes fit the largest */
} shm_address_t;

typedef struct {
    shm_cell_t *cells_to, *cells_from;
    const char *slots;
    outbox_header_t *header;
    _Atomic uint64_t *my_cursor, *its_cursor;
    uint64_t sent, returned;            /* cells to it, and how many it is known to have released */
    uint64_t taken;                     /* cells from it */
    uint32_t peeked, last, before_last; /* positions of the message in hand, and of earlier ones */
    bool polled;                        /* for its next message, with a prefetch */
    char *pingpongs[PINGPONGS];
    uint8_t held[PINGPONGS], held_count; /* the ping-pong buffers that are here, the latest last */

    int peer;
    shm_address_t address;
    bool is_unreadable;    /* by a single copy */
    bool was_connected_to; /* for an IPC message */
    fifo_t *fifo_to, *fifo_from;
    uint64_t fifo_written, fifo_room_until;
    STAILQ_HEAD(, send) sends;
} shm_member_t;

/* wakeup.c. `socket` is the sender's own. */
void wakeup_send(int socket, const shm_member_t *member);
