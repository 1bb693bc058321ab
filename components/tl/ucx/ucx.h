/* A context of tl/ucx is one UCP worker, with an endpoint to each peer that a send has named. */
#pragma once

#include <sys/queue.h>

#include "library.h"

#define WHOLE_TAG (~(ucp_tag_t)0)

static inline void release_request(ucs_status_ptr_t request)
{
    if (UCS_PTR_IS_PTR(request))
        ucp_request_free(request);
}

typedef struct ucx ucx_t;

typedef struct {
    ucx_t *ucx;
    const ucp_address_t *address; /* NULL: the transport did not start there */
    ucp_ep_h endpoint;
    void *flush; /* while closing: the request that ends once it has all that was sent */
    bool lost;
    bool drained;         /* it has had all that was sent, or has sent a disconnect itself */
    bool disconnect_sent; /* for this end's close, or in reply to its own */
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
    int shortage; /* an errno, once UCX has run out and may have dropped a message */
    const ucx_library_t *library;
    ucp_context_h ucp;
    ucp_worker_h worker;
    int self, peer_count, descriptor;
    ucx_peer_t *peers;
    char *addresses; /* the peers', end to end */
    LIST_HEAD(, operation) operations;
    bool losses;             /* some operations may wait for a peer that is lost */
    unsigned failed_accepts; /* the process's count, as this context last saw it */
    int listener_error;      /* an errno, once UCX may have closed its listener */
    int next_probed;         /* the peer that a probe gives next for either */
    int64_t memory_checked_at;
    /* Kept while there are `losses`. The first is 0 until progress sees them. */
    int64_t lost_at, moved_at;
    bool (*is_futile)(void *owner, int peer);
    void *owner;
    bool rdma;
    int control_sender; /* the sender of a disconnect, or -1 for a trailer */
    void *control_request;
    ucp_worker_attr_t own; /* its address */
};

/* control.c */
ucs_status_ptr_t control_send_trailer(const ucx_peer_t *peer, const ucp_request_param_t *params);
void control_send_disconnect(ucx_peer_t *peer);
/* Whether any had come. It follows each progress of the worker. */
bool control_receive(ucx_t *ucx);
void control_cancel(ucx_t *ucx);

/* transfers.c */
/* Whether the peer has a working endpoint, which the first call makes. */
bool transfers_reach(ucx_peer_t *peer);
bool transfers_reach_self(ucx_t *ucx);
void transfers_send(void *context, tutti_transfer_t *transfer);
void transfers_recv(void *context, tutti_transfer_t *transfer);
bool transfers_cancel(void *context, tutti_transfer_t *transfer);
int transfers_probe(void *context, uint64_t tag);
bool transfers_progress(void *context, bool idle);
void transfers_explain(void *context, const tutti_transfer_t *transfer);
void transfers_abandon(ucx_t *ucx);
