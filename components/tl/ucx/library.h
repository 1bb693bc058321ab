/* What the workers of a process share: the choice of devices, and over TCP one UCP context.
 *
 * On RDMA ports each worker has a UCP context of its own, for two reasons. From 1.14 on, a context
 * that threads share takes a lock twice for each message whose memory is registered. And a context
 * chooses between RC and DC by how many peers it was told to expect, which the ends of a team must
 * have been told alike. Neither applies to TCP. A worker's progress and failures are its own. */
#pragma once

#include <pthread.h>
#include <ucp/api/ucp.h>

#include "devices.h"

/* A wire tag is the source above the caller's tag. The last source is the transport's own. */
#define OWN_SOURCE ((1 << (64 - TUTTI_TL_TAG_BITS)) - 1)

static inline ucp_tag_t wire_tag(int source, uint64_t tag)
{
    return (ucp_tag_t)source << TUTTI_TL_TAG_BITS | tag;
}

/* More than UCX adds to a pool at once: 128 segments. */
enum { POOL_BYTES = 40 << 20 };

typedef struct {
    tutti_tl_params_t params;
    ucx_devices_t devices;
    ucp_context_h context; /* NULL on RDMA ports */
    pthread_mutex_t lock;  /* making a worker writes to its context, outside UCX's own lock */
} ucx_library_t;

tutti_status_t library_open(const tutti_tl_params_t *params, void **library);
void library_close(void *library);

/* Whatever comes of the first, the second follows, with what it has set. */
tutti_status_t library_create_worker(ucx_library_t *library, int peers, ucp_context_h *context,
                                     ucp_worker_h *worker);
void library_destroy_worker(const ucx_library_t *library, ucp_context_h context,
                            ucp_worker_h worker);

/* Otherwise a thread's first use allocates, and the process ends if it cannot. */
#define STATIC_TLS __attribute__((tls_model("initial-exec")))

/* Set around every call into UCX. What it logs meanwhile is Tutti's, and not another user's. If
 * that says that it has run out of something, the errno is stored here. */
extern _Thread_local int *inside_ucx STATIC_TLS;

/* How often UCX's own thread has lacked a descriptor to accept with. It then closes that listener.
 */
extern _Atomic unsigned failed_accepts;
extern _Atomic int accept_error; /* the latest one's errno */
