/* What the files of tl/ucx share. A context is one UCP worker, with an endpoint to each peer that a
 * send has named. */
#pragma once

#include <sys/queue.h>
#include <tutti/tl.h>
#include <ucp/api/ucp.h>

/* A wire tag is the source above the caller's tag. The last source is the transport's own. */
#define OWN_SOURCE ((1 << (64 - TUTTI_TL_TAG_BITS)) - 1)

static inline ucp_tag_t wire_tag(int source, uint64_t tag)
{
    return (ucp_tag_t)source << TUTTI_TL_TAG_BITS | tag;
}

#define WHOLE_TAG (~(ucp_tag_t)0)

static inline void release_request(ucs_status_ptr_t request)
{
    if (UCS_PTR_IS_PTR(request))
        ucp_request_free(request);
}

/* More than UCX adds to a pool at once: 128 segments. */
enum { POOL_BYTES = 40 << 20 };

typedef struct ucx ucx_t;

typedef struct {
    ucx_t *ucx;
    const ucp_address_t *address; /* NULL: the transport did not start there */
    ucp_ep_h endpoint;
    void *flush; /* while closing: the request that ends once it has all that was sent */
    bool lost;
    bool drained; /* it has had all that was sent before the disconnect, or has said its own */
    bool disconnect_sent; /* a disconnect has gone to it, for this end's close or in answer to its
                             own */
    bool connected;       /* a transfer with it has ended well */
} ucx_peer_t;

/* A transfer that UCX is working on. It lies in the transfer's `state`. */
typedef struct __attribute__((may_alias)) operation {
    LIST_ENTRY(operation) link;
    tutti_transfer_t *transfer;
    ucx_t *ucx;
    void *request;
    ucs_status_t outcome; /* these two say why it has failed */
    int shortage;
    bool receives, trails; /* the latter: the request is that of a send's trailer */
} ucx_operation_t;

struct ucx {
    ucp_context_h library;
    ucp_worker_h worker;
    int self, peer_count, descriptor;
    ucx_peer_t *peers;
    char *addresses; /* the peers', end to end */
    LIST_HEAD(, operation) operations;
    bool losses;             /* some operations may wait for a peer that is lost */
    int shortage;            /* an errno, once UCX has run out and may have dropped a message */
    unsigned failed_accepts; /* the process's count, as this context last saw it */
    int listener_error;      /* an errno, once UCX may have closed its listener */
    int next_probed;         /* the peer that a probe gives next for either */
    int64_t memory_checked_at;
    int64_t lost_at,
        moved_at; /* kept while there are `losses`; the first is 0 until progress sees them */
    bool (*is_futile)(void *owner, int peer);
    void *owner;
    uint64_t domain;
    bool rdma;
    int control_sender; /* the sender of a disconnect, or -1 for a trailer */
    void *control_request;
    uint64_t controls_received;
    ucp_worker_attr_t own; /* its address */
};

/* devices.c */
typedef struct {
    char names[1024]; /* as UCX_NET_DEVICES takes them */
    bool rdma;
    bool single; /* the caller has picked one, whatever UCX_NET_DEVICES says */
    uint64_t domain;
    int error; /* the errno that kept some from being listed */
} ucx_devices_t;

tutti_status_t devices_choose(const char *filter, const char *only, ucx_devices_t *devices);
tutti_status_t devices_list(const char *filter, char *names, size_t bytes);

/* library.c */
tutti_status_t library_open(const ucx_devices_t *devices, int peers, ucp_context_h *library);
void library_close(ucp_context_h library);

/* Otherwise a thread's first use allocates, and the process ends if it cannot. */
#define STATIC_TLS __attribute__((tls_model("initial-exec")))

/* Set around every call into UCX. What it logs meanwhile is this context's, and not another user's.
 */
extern _Thread_local ucx_t *inside_ucx STATIC_TLS;

/* How often UCX's own thread has lacked a descriptor to accept with. It then closes that listener.
 */
extern _Atomic unsigned failed_accepts;
extern _Atomic int accept_error; /* the latest one's errno */

/* memory.c */
unsigned memory_reached(const ucx_t *ucx);
tutti_status_t memory_pin(void *context, void *buffer, size_t bytes, tutti_memory_t memory,
                          void **pin);
void memory_unpin(void *context, void *pin);

/* control.c */
ucs_status_ptr_t control_send_trailer(const ucx_peer_t *peer, const ucp_request_param_t *params);
void control_send_disconnect(ucx_peer_t *peer);
/* Whether any had come. It follows each progress of the worker. */
bool control_receive(ucx_t *ucx);
void control_cancel(ucx_t *ucx);

/* transfers.c */
/* Whether the peer has a working endpoint, which the first call makes. */
bool transfers_reach(ucx_peer_t *peer);
void transfers_reach_self(ucx_t *ucx);
void transfers_send(void *context, tutti_transfer_t *transfer);
void transfers_recv(void *context, tutti_transfer_t *transfer);
bool transfers_cancel(void *context, tutti_transfer_t *transfer);
int transfers_probe(void *context, uint64_t tag);
bool transfers_progress(void *context, bool idle);
void transfers_explain(void *context, const tutti_transfer_t *transfer);
void transfers_abandon(ucx_t *ucx);
