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
#ifndef TUTTI_TL_OFI_H
#define TUTTI_TL_OFI_H

#include <rdma/fabric.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_errno.h>
#include <sys/queue.h>
#include <tutti/guard.h>
#include <tutti/tl.h>

#include "index.h"

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/lsan_interface.h>
#endif

enum { SOURCE_BITS = 64 - TUTTI_TL_TAG_BITS, SIZE_CLASSES = 24 };

/* Of a transfer's `state`, whose last word says why it failed. */
#define TRANSFER_STATE_BYTES (sizeof((tutti_transfer_t *)0)->state - sizeof(void *))

typedef struct {
    uint64_t key; /* the receiver's, since another job may have had its address before */
    uint64_t tag, total;
    uint32_t source,
        sequence; /* heads are numbered for each pair, and a fragment takes its head's */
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
    int64_t due; /* 0: no send is waiting */
    int socket;
    bool open;
} connect_check_t;

typedef struct peer {
    fi_addr_t address; /* FI_ADDR_NOTAVAIL until the first send */
    uint64_t key;
    uint32_t next_sent, next_received;
    int lost;      /* why nothing more can go to it, or 0 */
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

/* What provider.c has chosen and opened. */
typedef struct {
    struct fi_info *info;
    struct fid_fabric *fabric;
    struct fid_domain *domain;
    struct fid_wait *wait_set;
    struct fid_cq *queue;
    struct fid_av *addresses;
    struct fid_ep *endpoint;
    int descriptor; /* -1: it has to be polled */
    bool over_tcp;
    uint64_t reach; /* ends that differ in it cannot talk */
} provider_t;

typedef struct {
    provider_t provider;
    int self, peer_count;
    ofi_peer_t *peers;
    char *names; /* the peers' addresses, name_bytes each */
    size_t name_bytes;
    uint64_t key, tag_mask, next_region_key;
    size_t eager_bytes, fragment_bytes; /* the most in a head, and in a fragment */
    bool registers, gathers;
    size_t send_slots, receive_slots; /* free in the provider's queues; the latter for fragments */
    bool must_poll; /* it has said FI_EAGAIN, and will not signal that it is ready */

    int failure;     /* of all traffic, or 0 */
    int last_polls;  /* before lost peers are given up; 0 if there are no new ones */
    int last_probed; /* the peer that a probe has last given for the failure */

    TAILQ_HEAD(, peer) backlog; /* the peers that have sends waiting */
    bool (*is_futile)(void *owner, int peer);
    void *owner;

    TAILQ_HEAD(, incoming) incoming;
    TAILQ_HEAD(, peer) sources;  /* those with bodies to fetch */
    index_t receives, unmatched; /* by tag and source */
    index_t unmatched_tags;
    packet_queue_t out_of_order; /* heads that wait for an earlier one */
    bool probed;                 /* a probe has found nothing since the last progress */

    packet_queue_t idle_packets[ROLES];
    ofi_packet_t *last_made;
    LIST_HEAD(, pin) pins;
    void *pool[SIZE_CLASSES];
    size_t pooled_bytes;
} ofi_t;

static inline uint64_t body_tag(const ofi_t *ofi, int source, uint32_t sequence)
{
    return ((uint64_t)sequence << SOURCE_BITS | (uint64_t)source) & ofi->tag_mask;
}

static inline char *name_of(const ofi_t *ofi, const ofi_peer_t *peer)
{
    return ofi->names + (size_t)(peer - ofi->peers) * ofi->name_bytes;
}

static inline void *descriptor_of(const ofi_packet_t *packet)
{
    return packet->region ? fi_mr_desc(packet->region) : NULL;
}

/* 1.17's net leaks a little for each endpoint, and at both ends of each connection. */
static inline void ignore_leaks(bool ignored)
{
#ifdef __SANITIZE_ADDRESS__
    (ignored ? __lsan_disable : __lsan_enable)();
#endif
    (void)ignored;
}

/* Throughout, an int or ssize_t result is 0 or one of libfabric's negative error numbers. */

/* choice.c */
tutti_status_t provider_choose(provider_t *provider, const tutti_tl_params_t *params);
tutti_status_t provider_devices(const char *filter, char *names, size_t bytes);
uint64_t provider_tag_mask(const struct fi_info *info);

/* provider.c */
tutti_status_t provider_open(provider_t *provider, int peers);
void provider_stop(provider_t *provider);
void provider_close(provider_t *provider);
ssize_t provider_poll(const provider_t *provider, struct fi_cq_msg_entry *entries, size_t most);
int provider_arm(const provider_t *provider);

/* memory.c */
int packet_take(ofi_t *ofi, packet_role_t role, void *owner, ofi_packet_t **taken);
int packet_register(ofi_t *ofi, ofi_packet_t *packet, const void *memory, size_t bytes);
void packet_return(ofi_t *ofi, ofi_packet_t *packet);
void *buffer_take(ofi_t *ofi, size_t bytes);
void buffer_return(ofi_t *ofi, void *memory, size_t bytes);
tutti_status_t memory_pin(void *context, void *buffer, size_t bytes, tutti_memory_t memory,
                          void **pin);
void memory_unpin(void *context, void *pin);
void memory_release(ofi_t *ofi);

/* connect_check.c */
int connect_check_poll(connect_check_t *check, const void *name,
                       size_t bytes); /* -FI_EAGAIN: keep waiting */
void connect_check_end(connect_check_t *check);

/* leaked_sockets.c */
typedef struct leaked_socket leaked_socket_t;
void leaked_sockets_find(int set, leaked_socket_t **sockets); /* after the endpoint has closed */
void leaked_sockets_close(leaked_socket_t *sockets);          /* after all else has */

/* send.c */
void send_start(void *context, tutti_transfer_t *transfer);
bool send_backlog(ofi_t *ofi);
void send_completed(ofi_t *ofi, ofi_packet_t *packet, int error);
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
void body_completed(ofi_t *ofi, ofi_packet_t *packet, int error);

/* failure.c */
void transfer_end(tutti_transfer_t *transfer, int error);
void transfer_explain(void *context, const tutti_transfer_t *transfer);
/* A provider that runs out of descriptors or memory mostly says FI_EAGAIN, or nothing, and tries
 * again for ever. Only errno tells, so callers clear it before they call the provider. */
int failure_in_errno(void);
void failure_of_all(ofi_t *ofi, int error);
void failure_of_peer(ofi_t *ofi, ofi_peer_t *peer, int error);
void failure_postpone(ofi_t *ofi); /* a lost peer's messages are still coming in */
bool failure_advance(ofi_t *ofi);  /* once in each progress while `last_polls` runs */

#endif
