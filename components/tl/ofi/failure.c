/* What ends traffic with one peer or with all, and how a transfer tells of it. */
#include "ofi.h"

/* What a peer sent before it went is in this host's kernel, and a few polls bring it out. */
enum { LAST_POLLS = 64 };

#define ERROR_OF(transfer) ((transfer)->state[TRANSFER_STATE_BYTES / sizeof(void *)])

static tutti_status_t describe(int error)
{
    if (error == -FI_ENOMEM)
        return tutti_fail_errno(ENOMEM, "tl/ofi cannot allocate memory, or lock it (`ulimit -l`)");
    if (tutti_is_shortage(-error))
        return tutti_fail_errno(-error, "tl/ofi cannot make or accept a connection");
    if (error == -FI_EINVAL || error == -FI_EFAULT)
        return tutti_fail(TUTTI_ERR_SYSTEM, "libfabric refused a transfer: %s",
                          fi_strerror(-error));
    return tutti_fail(TUTTI_ERR_PEER_LOST, "libfabric cannot reach the peer: %s",
                      fi_strerror(-error));
}

void transfer_end(tutti_transfer_t *transfer, int error)
{
    if (error != 0)
        ERROR_OF(transfer) = (void *)(intptr_t)error;
    transfer->status = error != 0 ? describe(error) : TUTTI_OK;
}

void transfer_explain(void *context, const tutti_transfer_t *transfer)
{
    (void)context;
    describe((int)(intptr_t)ERROR_OF(transfer));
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
