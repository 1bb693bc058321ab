/* The operations that a context gives its provider, and the registration of their memory. Packets
 * are kept for reuse. */
#pragma once

#include <sys/queue.h>

#include "endpoint.h"

enum { SOURCE_BITS = 64 - TUTTI_TL_TAG_BITS };

typedef struct {
    uint64_t key; /* the receiver's, since another job may have had its address before */
    uint64_t tag, total;
    uint32_t source;
    uint32_t sequence; /* heads are numbered for each pair, and a fragment takes its head's */
} ofi_header_t;

typedef enum { HEAD_OUT, FRAGMENT_OUT, HEAD_IN, FRAGMENT_IN, ROLES } packet_role_t;

/* Memory that is registered until its caller, and every fragment that uses it, has let go. */
typedef struct pin {
    LIST_ENTRY(pin) link;
    struct fid_mr *region;
    uintptr_t start, end;
    int references;
} ofi_pin_t;

/* One operation of the provider's. */
typedef struct packet {
    struct fi_context2 context; /* first: a completion points here */
    STAILQ_ENTRY(packet) link;
    struct packet *made_before;
    packet_role_t role;
    void *owner;           /* the message that it is a part of */
    size_t payload_bytes;  /* of a head that has arrived */
    struct fid_mr *region; /* a head's own memory, or a fragment's share of the message */
    ofi_pin_t *pin;        /* whose region that is, or NULL if it is the packet's own */
    ofi_header_t header;
    char payload[];
} ofi_packet_t;

typedef STAILQ_HEAD(packet_queue, packet) packet_queue_t;

typedef struct {
    const ofi_endpoint_t *endpoint;
    size_t eager_bytes; /* the most in a head; it must not grow once there are packets */
    bool registers;     /* the provider wants all memory registered */
    bool gathers;       /* a head's payload goes from where it is */
    packet_queue_t idle[ROLES];
    ofi_packet_t *last_made;
    LIST_HEAD(, pin) pins;
} packet_pool_t;

void packet_pool_init(packet_pool_t *pool, const ofi_endpoint_t *endpoint, size_t eager_bytes);
void packet_pool_deregister(packet_pool_t *pool); /* every packet, idle or not */
void packet_pool_free(packet_pool_t *pool);

int packet_take(packet_pool_t *pool, packet_role_t role, void *owner, ofi_packet_t **taken);
int packet_register(packet_pool_t *pool, ofi_packet_t *packet, const void *memory, size_t bytes);
void packet_return(packet_pool_t *pool, ofi_packet_t *packet);

static inline void *descriptor_of(const ofi_packet_t *packet)
{
    return packet->region ? fi_mr_desc(packet->region) : NULL;
}

/* As a TL's pin and unpin. */
tutti_status_t packet_pool_pin(packet_pool_t *pool, void *buffer, size_t bytes, void **pin);
void packet_pool_unpin(void *context, void *pin);
