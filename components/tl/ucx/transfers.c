/* Sends and receives, and what becomes of them when a peer is lost. */
#include <sched.h>
#include <sys/resource.h>

#include "ucx.h"

enum { LONG_MESSAGE = 32 << 10, SELF_TIMEOUT_NS = 500000000 };
enum { MEMORY_CHECK_EVERY_NS = 1000000, QUIET_NS = 250000000, LAST_BYTES_NS = 2000000000 };
/* A socket, the peer's if it calls at the same time, and UCX's timer. With none left over, UCX
 * takes the end of a queue of callers for a failure. */
enum { CONNECTING_DESCRIPTORS = 4 };

_Static_assert(sizeof(ucx_operation_t) <= sizeof((tutti_transfer_t *)0)->state,
               "an operation must fit");

static void on_peer_lost(void *argument, ucp_ep_h endpoint, ucs_status_t status)
{
    ucx_peer_t *peer = argument;

    (void)endpoint;
    tutti_log(TUTTI_LOG_DEBUG, "tl/ucx has lost rank %d: %s", (int)(peer - peer->ucx->peers),
              ucs_status_string(status));
    peer->lost = peer->ucx->losses = true;
}

bool transfers_reach(ucx_peer_t *peer)
{
    ucx_t *ucx = peer->ucx;

    if (peer->endpoint || peer->lost)
        return !peer->lost;
    if (tutti_check_descriptors(CONNECTING_DESCRIPTORS, "UCX") != TUTTI_OK)
        ucx->shortage = EMFILE;
    else if (tutti_check_memory(POOL_BYTES, "UCX") != TUTTI_OK)
        ucx->shortage = ENOMEM;
    if (ucx->shortage)
        return false;

    ucp_ep_params_t params = {
        .field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS | UCP_EP_PARAM_FIELD_ERR_HANDLING_MODE |
                      UCP_EP_PARAM_FIELD_ERR_HANDLER,
        .address = peer->address,
        .err_mode = UCP_ERR_HANDLING_MODE_PEER,
        .err_handler = {on_peer_lost, peer},
    };
    ucs_status_t status =
        peer->address ? ucp_ep_create(ucx->worker, &params, &peer->endpoint) : UCS_ERR_UNREACHABLE;

    if (status != UCS_OK)
        on_peer_lost(peer, NULL, status);
    return !peer->lost;
}

/* Over TCP, UCX's own thread allocates at a worker's first accept, and aborts if it cannot. So that
 * accept is made now, while there is known to be memory. */
bool transfers_reach_self(ucx_t *ucx)
{
    ucx_peer_t *self = &ucx->peers[ucx->self];
    int64_t deadline = tutti_now() + SELF_TIMEOUT_NS;

    self->address = ucx->own.address;
    inside_ucx = &ucx->shortage;

    bool has_lane = transfers_reach(self);

    if (has_lane && !ucx->rdma) {
        release_request(control_send_trailer(self, &(ucp_request_param_t){0}));
        while (!self->lost && !ucx->shortage && tutti_now() < deadline && !control_receive(ucx))
            if (!ucp_worker_progress(ucx->worker))
                sched_yield();
    }
    inside_ucx = NULL;
    return has_lane;
}

/* The errno of the limit that keeps this context from the peer, or 0. */
static int shortage_toward(const ucx_peer_t *peer)
{
    return peer->ucx->shortage ?: peer->connected ? 0 : peer->ucx->listener_error;
}

static tutti_status_t describe(const ucx_operation_t *operation)
{
    if (operation->shortage)
        return tutti_fail_errno(operation->shortage, "tl/ucx cannot %s",
                                operation->shortage == ENOMEM ? "go on"
                                                              : "make or accept a connection");
    return tutti_fail(TUTTI_ERR_PEER_LOST, "UCX says \"%s\"",
                      ucs_status_string(operation->outcome));
}

void transfers_explain(void *context, const tutti_transfer_t *transfer)
{
    (void)context;
    describe((const ucx_operation_t *)transfer->state);
}

static void end(ucx_operation_t *operation, ucs_status_t outcome)
{
    tutti_transfer_t *transfer = operation->transfer;
    ucx_peer_t *peer = &operation->ucx->peers[transfer->peer];

    LIST_REMOVE(operation, link);
    if (outcome == UCS_OK || outcome == UCS_ERR_MESSAGE_TRUNCATED) {
        peer->connected = true;
        transfer->status = outcome == UCS_OK ? TUTTI_OK : TUTTI_ERR_MISMATCH;
        return;
    }
    operation->outcome = outcome;
    operation->shortage = outcome == UCS_ERR_NO_MEMORY ? ENOMEM : shortage_toward(peer);
    transfer->status = describe(operation);
}

static void end_send(ucx_operation_t *operation, ucs_status_t outcome);

/* Once its request is freed, UCX calls back about an operation no more. */
static void on_sent(void *request, ucs_status_t status, void *operation)
{
    ucp_request_free(request);
    end_send(operation, status);
}

static void on_received(void *request, ucs_status_t status, const ucp_tag_recv_info_t *info,
                        void *argument)
{
    ucx_operation_t *operation = argument;

    operation->transfer->received = status == UCS_OK ? info->length : SIZE_MAX;
    ucp_request_free(request);
    end(operation, status);
}

static ucp_request_param_t sending(ucx_operation_t *operation)
{
    return (ucp_request_param_t){.op_attr_mask =
                                     UCP_OP_ATTR_FIELD_CALLBACK | UCP_OP_ATTR_FIELD_USER_DATA,
                                 .cb.send = on_sent,
                                 .user_data = operation};
}

static void track_send(ucx_operation_t *operation, ucs_status_ptr_t request)
{
    if (UCS_PTR_IS_PTR(request))
        operation->request = request;
    else
        end_send(operation, UCS_PTR_STATUS(request));
}

/* Over TCP, UCX completes a send whose last segment it has only begun to write, and the rest would
 * end with the process. It takes the next message only once that is in the kernel, so a short one
 * trails each long message. A peer that has all that it needs may leave before the trailer comes.
 */
static void end_send(ucx_operation_t *operation, ucs_status_t outcome)
{
    const ucx_peer_t *peer = &operation->ucx->peers[operation->transfer->peer];
    ucp_request_param_t params = sending(operation);

    if (operation->trails || outcome != UCS_OK || operation->ucx->rdma || peer->lost ||
        operation->transfer->bytes < LONG_MESSAGE) {
        end(operation, operation->trails ? UCS_OK : outcome);
        return;
    }
    operation->trails = true;
    track_send(operation, control_send_trailer(peer, &params));
}

static ucx_operation_t *begin_operation(ucx_t *ucx, tutti_transfer_t *transfer, bool receives)
{
    ucx_operation_t *operation = (ucx_operation_t *)transfer->state;

    *operation = (ucx_operation_t){.transfer = transfer, .ucx = ucx, .receives = receives};
    LIST_INSERT_HEAD(&ucx->operations, operation, link);
    transfer->status = TUTTI_IN_PROGRESS;
    return operation;
}

void transfers_send(void *context, tutti_transfer_t *transfer)
{
    ucx_t *ucx = context;
    ucx_peer_t *peer = &ucx->peers[transfer->peer];
    ucx_operation_t *operation = begin_operation(ucx, transfer, false);
    ucp_request_param_t params = sending(operation);

    inside_ucx = &ucx->shortage;
    if (shortage_toward(peer) || !transfers_reach(peer))
        end(operation, UCS_ERR_NOT_CONNECTED);
    else
        track_send(operation, ucp_tag_send_nbx(peer->endpoint, transfer->buffer, transfer->bytes,
                                               wire_tag(ucx->self, transfer->tag), &params));
    inside_ucx = NULL;
}

/* A receive makes no endpoint: UCX would write to a sender that may have exited, whose kernel then
 * drops what it has yet to send. What a lost peer sent before is still there to be received. */
void transfers_recv(void *context, tutti_transfer_t *transfer)
{
    ucx_t *ucx = context;
    ucx_peer_t *peer = &ucx->peers[transfer->peer];
    ucx_operation_t *operation = begin_operation(ucx, transfer, true);
    ucp_request_param_t params = {
        .op_attr_mask =
            UCP_OP_ATTR_FIELD_CALLBACK | UCP_OP_ATTR_FIELD_USER_DATA | UCP_OP_ATTR_FLAG_NO_IMM_CMPL,
        .cb.recv = on_received,
        .user_data = operation,
    };

    if (ucx->shortage) { /* it could take the message after one that was dropped */
        end(operation, UCS_ERR_NOT_CONNECTED);
        return;
    }
    inside_ucx = &ucx->shortage;
    operation->request =
        ucp_tag_recv_nbx(ucx->worker, transfer->buffer, transfer->bytes,
                         wire_tag(transfer->peer, transfer->tag), WHOLE_TAG, &params);
    if (UCS_PTR_IS_ERR(operation->request))
        end(operation, UCS_PTR_STATUS(operation->request));
    if (peer->lost || shortage_toward(peer))
        ucx->losses = true;
    inside_ucx = NULL;
}

bool transfers_cancel(void *context, tutti_transfer_t *transfer)
{
    ucx_t *ucx = context;

    inside_ucx = &ucx->shortage;
    ucp_request_cancel(ucx->worker, ((ucx_operation_t *)transfer->state)->request);
    inside_ucx = NULL;
    return transfer->status != TUTTI_IN_PROGRESS;
}

/* A caller that only probes hears of a limit through a receive from a peer that is cut off by it.
 * It reaches some through other transports, so it gets each in turn, and where the context may yet
 * go on, only once. */
static int next_unreachable(ucx_t *ucx)
{
    if (ucx->shortage)
        ucx->next_probed %= ucx->peer_count;
    while (ucx->next_probed < ucx->peer_count)
        if (shortage_toward(&ucx->peers[ucx->next_probed++]))
            return ucx->next_probed - 1;
    return -1;
}

int transfers_probe(void *context, uint64_t tag)
{
    ucx_t *ucx = context;
    ucp_tag_recv_info_t info;

    if (!ucx->shortage && ucp_tag_probe_nb(ucx->worker, tag, ~wire_tag(OWN_SOURCE, 0), 0, &info))
        return (int)(info.sender_tag >> TUTTI_TL_TAG_BITS);
    return ucx->shortage || ucx->listener_error ? next_unreachable(ucx) : -1;
}

/* UCX cannot cancel a receive whose message has begun to arrive, so that one is only let go of. */
static void give_up(ucx_t *ucx, ucx_operation_t *operation)
{
    if (operation->receives)
        ucp_request_cancel(ucx->worker, operation->request);
    if (operation->transfer->status == TUTTI_IN_PROGRESS) {
        ucp_request_free(operation->request);
        end(operation, UCS_ERR_CONNECTION_RESET);
    }
}

/* The loss can overtake the peer's last messages, which its kernel may still be sending. */
static bool losses_are_due(ucx_t *ucx, bool moved)
{
    int64_t now = tutti_now();

    if (ucx->lost_at == 0)
        ucx->lost_at = ucx->moved_at = now;
    if (moved)
        ucx->moved_at = now;
    return ucx->listener_error || now - ucx->moved_at >= QUIET_NS ||
           now - ucx->lost_at >= LAST_BYTES_NS;
}

/* UCX ends the sends to a lost peer, but not the receives from it. */
static void fail_lost_receives(ucx_t *ucx)
{
    ucx->losses = false;
    ucx->lost_at = 0;
    for (ucx_operation_t *operation = LIST_FIRST(&ucx->operations), *next; operation;
         operation = next) {
        const ucx_peer_t *peer = &ucx->peers[operation->transfer->peer];

        next = LIST_NEXT(operation, link);
        if (operation->receives && (peer->lost || shortage_toward(peer)))
            give_up(ucx, operation);
    }
}

static bool is_limited(int resource)
{
    struct rlimit limit;

    return getrlimit(resource, &limit) == 0 && limit.rlim_cur != RLIM_INFINITY;
}

/* A UCX that was built with assertions aborts when it has no room for an early message. */
static void check_room_for_pools(ucx_t *ucx)
{
    int64_t now = tutti_now();

    if (now - ucx->memory_checked_at < MEMORY_CHECK_EVERY_NS)
        return;
    ucx->memory_checked_at = now;
    if ((is_limited(RLIMIT_AS) || is_limited(RLIMIT_DATA)) &&
        tutti_check_memory(POOL_BYTES, "UCX") != TUTTI_OK)
        ucx->shortage = ENOMEM;
}

bool transfers_progress(void *context, bool idle)
{
    ucx_t *ucx = context;

    (void)idle;
    check_room_for_pools(ucx);
    inside_ucx = &ucx->shortage;

    bool moved = !ucx->shortage && ucp_worker_progress(ucx->worker) != 0;

    moved |= !ucx->shortage && control_receive(ucx);
    if (ucx->failed_accepts != failed_accepts) {
        ucx->failed_accepts = failed_accepts;
        ucx->listener_error = accept_error;
        ucx->losses = true;
    }
    if (ucx->losses && (LIST_EMPTY(&ucx->operations) || losses_are_due(ucx, moved))) {
        fail_lost_receives(ucx);
        moved = true;
    }
    moved |= ucx->shortage && !LIST_EMPTY(&ucx->operations);
    if (ucx->shortage) /* UCX is driven no more, so it leaves the buffers alone */
        transfers_abandon(ucx);
    inside_ucx = NULL;
    return moved;
}

void transfers_abandon(ucx_t *ucx)
{
    while (!LIST_EMPTY(&ucx->operations))
        give_up(ucx, LIST_FIRST(&ucx->operations));
}
