/* ofi_rxm closes a connection, at its peer's end or its own, and only then handles that one's last
 * completions. For those it posts to the endpoint that verbs has just freed, and crashes. Most
 * cards drop such completions, but Soft-RoCE does not, and no caller can keep them from coming. So
 * the freed endpoint is kept for a moment, and refuses all work. That takes a stand-in for each of
 * the calls by which verbs ends it: rdma_destroy_ep, and then free. */
#include <dlfcn.h>
#include <malloc.h>
#include <pthread.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_errno.h>
#include <rdma/fi_rma.h>
#include <stdlib.h>
#include <tutti/guard.h>

#include "endpoint.h"

/* How struct rdma_cm_id begins. The context of a connection's is its endpoint. */
typedef struct {
    void *verbs, *channel, *context;
} cm_id_t;

static void (*destroy_id)(cm_id_t *id);

/* Any other model would allocate at first use. */
static _Thread_local struct fid_ep *closing __attribute__((tls_model("initial-exec"))),
    *kept __attribute__((tls_model("initial-exec")));

static ssize_t refuse(void)
{
    return -FI_ENOTCONN;
}

#define REFUSED (void *)refuse

static struct fi_ops_msg messages = {sizeof messages, REFUSED, REFUSED, REFUSED, REFUSED,
                                     REFUSED,         REFUSED, REFUSED, REFUSED, REFUSED};
static struct fi_ops_rma accesses = {sizeof accesses, REFUSED, REFUSED, REFUSED, REFUSED,
                                     REFUSED,         REFUSED, REFUSED, REFUSED, REFUSED};

static void note_and_destroy_id(cm_id_t *id)
{
    closing = id->context;
    destroy_id(id);
}

/* A listener's id is destroyed in the same way. */
static void keep_or_free(void *memory)
{
    struct fid_ep *endpoint = memory;

    if (endpoint && endpoint == closing) {
        closing = NULL;
        if (malloc_usable_size(memory) >= sizeof *endpoint && endpoint->fid.fclass == FI_CLASS_EP) {
            endpoint->msg = &messages;
            endpoint->rma = &accesses;
            memory = kept;
            kept = endpoint;
        }
    }
    free(memory);
}

static void replace_calls(void)
{
    const void *in_libfabric = fi_strerror(FI_EOTHER);
    void *library = dlopen("librdmacm.so.1", RTLD_LAZY | RTLD_NOLOAD);

    destroy_id = library ? dlsym(library, "rdma_destroy_ep") : NULL;
    if (!destroy_id)
        return;
    tutti_guard_replace(in_libfabric, "free", (void (*)(void))keep_or_free);
    tutti_guard_replace(in_libfabric, "rdma_destroy_ep", (void (*)(void))note_and_destroy_id);
}

void closed_connections_set_up(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    pthread_once(&once, replace_calls);
}

void closed_connections_release(void)
{
    if (kept)
        free(kept);
    kept = NULL;
}
