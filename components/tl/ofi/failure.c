/* What ends traffic with one peer or with all, and how a transfer tells of it. */
#include <stdlib.h>
#include <string.h>

#include "ofi.h"

/* What a peer sent before it went is in this host's kernel, and a few polls bring it out. */
enum { LAST_POLLS = 64 };

/* A provider that knows no better says FI_EIO, and FI_ECANCELED for what a broken connection held.
 */
static bool is_the_peers(int error)
{
    static const int errors[] = {FI_ECONNREFUSED, FI_ECONNRESET,  FI_ECONNABORTED, FI_ENOTCONN,
                                 FI_ESHUTDOWN,    EPIPE,          FI_ETIMEDOUT,    FI_EHOSTUNREACH,
                                 FI_EHOSTDOWN,    FI_ENETUNREACH, FI_EREMOTEIO,    FI_ECANCELED,
                                 FI_EIO,          FI_ENORX};

    for (size_t i = 0; i < sizeof errors / sizeof *errors; i++)
        if (error == -errors[i])
            return true;
    return false;
}

static tutti_status_t describe(const ofi_t *ofi, const ofi_peer_t *peer)
{
    int error = peer->lost;

    if (error == -FI_ENOMEM)
        return shortage_of_memory(ofi->endpoint.provider->over_rdma);
    if (tutti_is_shortage(-error))
        return tutti_fail_errno(-error, "tl/ofi cannot make or accept a connection");
    return tutti_fail(
        is_the_peers(error) ? TUTTI_ERR_PEER_LOST : TUTTI_ERR_SYSTEM, "libfabric %s: %s%s%s",
        is_the_peers(error) ? "cannot reach the peer" : "failed on this host", fi_strerror(-error),
        peer->detail ? "; its provider says: " : "", peer->detail ?: "");
}

/* The first fault with a peer explains the later ones. */
void transfer_end(const ofi_t *ofi, tutti_transfer_t *transfer, bool failed)
{
    transfer->status = failed ? describe(ofi, &ofi->peers[transfer->peer]) : TUTTI_OK;
}

void transfer_explain(void *context, const tutti_transfer_t *transfer)
{
    const ofi_t *ofi = context;

    describe(ofi, &ofi->peers[transfer->peer]);
}

/* verbs says FI_EIO for every ibv_wc_status. These are the local ones: of a length, a queue pair,
 * a context, a protection, a bind or an access, and the device's own failure. */
static bool is_local_status(int status)
{
    return (status >= 1 && status <= 4) || status == 6 || status == 8 || status == 19;
}

int failure_read(ofi_t *ofi, const struct fi_cq_err_entry *entry, ofi_peer_t *peer)
{
    char buffer[256] = "";
    int error = entry->err ? -abs(entry->err) : -FI_EIO;
    const char *detail = NULL;

    /* The TCP providers give whatever errno happens to hold. */
    if (entry->prov_errno != 0 && entry->prov_errno != error && !ofi->over_tcp)
        detail = fi_cq_strerror(ofi->endpoint.queue, entry->prov_errno, entry->err_data, buffer,
                                sizeof buffer - 1);
    if (error == -FI_EIO && is_verbs(ofi->endpoint.info) && is_local_status(entry->prov_errno))
        error = -FI_EOTHER;
    tutti_log(TUTTI_LOG_DEBUG, "libfabric reports: %s (%s)", fi_strerror(-error),
              detail ?: "no more");
    if (peer && !peer->lost && !peer->detail && detail)
        peer->detail = strdup(detail);
    if (error == -FI_ENOMEM || error == -FI_EOVERRUN)
        failure_of_all(ofi, error);
    return error;
}

/* The caller may be waiting for any peer, and need not look at the transfer that failed. */
void failure_of_all(ofi_t *ofi, int error)
{
    if (ofi->failure)
        return;
    ofi->failure = error;
    for (int i = 0; i < ofi->peer_count; i++)
        ofi->peers[i].lost = error;
    ofi->last_polls = 1;
}

/* The peer cannot get past a message that broke off, so one failure ends all sends to it. */
void failure_of_peer(ofi_t *ofi, ofi_peer_t *peer, int error)
{
    if (error == -FI_ENOMEM || error == -FI_EMFILE || error == -ENFILE) {
        failure_of_all(ofi, error);
    } else if (!peer->lost) {
        peer->lost = error;
        ofi->last_polls = LAST_POLLS;
    }
}

void failure_postpone(ofi_t *ofi)
{
    if (!ofi->failure)
        ofi->last_polls = LAST_POLLS;
}

bool failure_advance(ofi_t *ofi)
{
    if (--ofi->last_polls > 0)
        return false;
    for (int i = 0; i < ofi->peer_count; i++)
        if (ofi->peers[i].lost)
            receive_give_up(ofi, &ofi->peers[i]);
    return true;
}
