/* tl/ofi moves messages over one reliable-datagram endpoint of libfabric.
 *
 * A message opens with a head, which lands in a buffer that is always posted, and carries the bytes
 * if they are few. Otherwise the rest, the body, follows at once, in tagged fragments. A head goes
 * before each fragment, and tells the receiver to post for it: in the caller's buffer, so with no
 * copy and no round trip.
 *
 * A head goes only when its fragment is sure of a slot in the sender's queue. Receives that were
 * posted for fragments without one could fill the queues of three ends, which would wait in a
 * circle.
 *
 * Callers' receives are not handed to the provider as they are, because the TCP provider stops
 * reading a connection at a message that nobody receives, and drops it at one that is too long. */
#pragma once

#include <tutti/hash_table.h>

#include "buffers.h"
#include "connect_check.h"
#include "packet.h"

#define TRANSFER_STATE_BYTES sizeof((tutti_transfer_t *)0)->state

typedef struct peer {
    fi_addr_t address; /* FI_ADDR_NOTAVAIL until the first send */
    uint64_t key;
    uint32_t next_sent, next_received;
    int lost;      /* why nothing more can go to it, or 0 */
    char *detail;  /* NULL, or the provider's own words for that */
    bool given_up; /* nor is anything more taken from it */

    size_t send_slots; /* that it has taken */
    size_t bytes_sent;
    int64_t last_sent; /* kept only while they are few */
    bool flushing;
    connect_check_t check;
    STAILQ_HEAD(, outgoing) sends; /* that the provider has not taken in full */
    TAILQ_ENTRY(peer) backlog_link;

    TAILQ_HEAD(, receive) receives;    /* whose head has not come */
    int matched;                       /* receives that wait for their body */
    STAILQ_HEAD(, incoming) unfetched; /* with fragments still to be posted for */
    struct incoming *partial;          /* with heads still to come */
    TAILQ_ENTRY(peer) source_link;
} ofi_peer_t;

typedef struct {
    ofi_endpoint_t endpoint;
    bool over_tcp;
    uint64_t reach;
    int self, peer_count;
    ofi_peer_t *peers;
    char *names; /* the peers' addresses, name_bytes each */
    size_t name_bytes;
    uint64_t key, tag_mask;
    size_t fragment_bytes;            /* the most in one */
    size_t inject_bytes;              /* the most that goes with FI_INJECT */
    size_t send_slots, receive_slots; /* free in the provider's queues; the latter for fragments */
    bool must_poll; /* it has said FI_EAGAIN, and will not signal that it is ready */

    lock_refusals_t refusals; /* since the last completion */
    int failure;              /* of all traffic, or 0 */
    int last_polls;           /* before lost peers are given up; 0 if there are no new ones */
    int last_probed;          /* the peer that a probe has last given for the failure */

    TAILQ_HEAD(, peer) backlog; /* the peers that have sends waiting */
    bool (*is_futile)(void *owner, int peer);
    void *owner;

    TAILQ_HEAD(, incoming) incoming;
    TAILQ_HEAD(, peer) sources;        /* those with bodies to fetch */
    tutti_table_t receives, unmatched; /* by tag and source */
    tutti_table_t unmatched_tags;
    packet_queue_t out_of_order; /* heads that wait for an earlier one */
    bool probed;                 /* a probe has found nothing since the last progress */

    packet_pool_t packets;
    buffer_pool_t buffers;
} ofi_t;

/* With the receiver's key in it, a stranger's fragment matches no receive. */
static inline uint64_t body_tag(const ofi_t *ofi, uint64_t key, int source, uint32_t sequence)
{
    return (((uint64_t)sequence << SOURCE_BITS | (uint64_t)source) ^ key) & ofi->tag_mask;
}

static inline char *name_of(const ofi_t *ofi, const ofi_peer_t *peer)
{
    return ofi->names + (size_t)(peer - ofi->peers) * ofi->name_bytes;
}

/* After a call on the endpoint. */
static inline int shortage_of(ofi_t *ofi)
{
    return errno == ENOMEM && ofi->endpoint.provider->over_rdma && shortage_of_locks(&ofi->refusals)
               ? -FI_ENOMEM
               : shortage_in_errno();
}

/* send.c */
void send_start(void *context, tutti_transfer_t *transfer);
bool send_backlog(ofi_t *ofi);
void send_completed(ofi_t *ofi, ofi_packet_t *packet, int error);
ofi_peer_t *send_peer(const ofi_t *ofi, const ofi_packet_t *packet);
void send_flushes(ofi_t *ofi);

/* receive.c */
void receive_start(void *context, tutti_transfer_t *transfer);
bool receive_cancel(void *context, tutti_transfer_t *transfer);
int receive_probe(void *context, uint64_t tag);
bool receive_advance(ofi_t *ofi, bool idle);
void receive_head(ofi_t *ofi, ofi_packet_t *packet, size_t length);
void receive_give_up(ofi_t *ofi, ofi_peer_t *peer);
void receive_discard(ofi_t *ofi);

/* body.c */
ofi_peer_t *body_peer(const ofi_t *ofi, const ofi_packet_t *packet);
void body_completed(ofi_t *ofi, ofi_packet_t *packet, int error);

/* failure.c */
void transfer_end(const ofi_t *ofi, tutti_transfer_t *transfer, bool failed); /* its peer is lost */
void transfer_explain(void *context, const tutti_transfer_t *transfer);
/* Gives the entry's error, and keeps its text for `peer`, which may be NULL. */
int failure_read(ofi_t *ofi, const struct fi_cq_err_entry *entry, ofi_peer_t *peer);
void failure_of_all(ofi_t *ofi, int error);
void failure_of_peer(ofi_t *ofi, ofi_peer_t *peer, int error);
void failure_postpone(ofi_t *ofi); /* a lost peer's messages are still coming in */
bool failure_advance(ofi_t *ofi);  /* once in each progress while `last_polls` runs */
