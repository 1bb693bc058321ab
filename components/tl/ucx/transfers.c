/* Sends and receives, and what becomes of them when a peer is lost. */
#include <sched.h>
#include <sys/resource.h>

#include "ucx.h"

enum { LONG_MESSAGE = 32 << 10, SELF_PATIENCE_NS = 500000000 };
enum { MEMORY_CHECK_EVERY_NS = 1000000, QUIET_NS = 250000000, LAST_BYTES_NS = 2000000000 };
/* A socket, the peer's if it calls at the same time, and UCX's timer. With none left over, UCX
 * takes the end of a queue of callers for a failure. */
enum { CONNECTING_DESCRIPTORS = 4 };

_Static_assert(sizeof(flight_t) <= sizeof((tutti_transfer_t *)0)->state, "a flight must fit");

static void lose(void *argument, ucp_ep_h endpoint, ucs_status_t status)
{
    peer_t *peer = argument;

    (void)endpoint;
    tutti_log(TUTTI_LOG_DEBUG, "tl/ucx has lost rank %d: %s", (int)(peer - peer->ucx->peers),
              ucs_status_string(status));
    peer->lost = peer->ucx->losses = true;
}

bool transfers_reach(peer_t *peer)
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
        .err_handler = {lose, peer},
    };
    ucs_status_t status =
        peer->address ? ucp_ep_create(ucx->worker, &params, &peer->endpoint) : UCS_ERR_UNREACHABLE;

    if (status != UCS_OK)
        lose(peer, NULL, status);
    return !peer->lost;
}

/* UCX's own thread allocates at a worker's first accept, and aborts if it cannot. So that accept is
 * made now, while there is known to be memory. */
void transfers_reach_self(ucx_t *ucx)
{
    peer_t *self = &ucx->peers[ucx->self];
    int64_t deadline = tutti_now() + SELF_PATIENCE_NS;

    inside_ucx = ucx;

    if (transfers_reach(self))
        let_go(notices_send_trailer(self, &(ucp_request_param_t){0}));
    while (!self->lost && !ucx->shortage && tutti_now() < deadline && !notices_take(ucx))
        if (!ucp_worker_progress(ucx->worker))
            sched_yield();
    inside_ucx = NULL;
}

/* The errno of the limit that keeps this context from the peer, or 0. */
static int shortage_toward(const peer_t *peer)
{
    return peer->ucx->shortage ?: peer->connected ? 0 : peer->ucx->deaf;
}

static tutti_status_t describe(const flight_t *flight)
{
    if (flight->shortage)
        return tutti_fail_errno(flight->shortage, "tl/ucx cannot %s",
                                flight->shortage == ENOMEM ? "go on"
                                                           : "make or accept a connection");
    return tutti_fail(TUTTI_ERR_PEER_LOST, "UCX says \"%s\"", ucs_status_string(flight->outcome));
}

void transfers_explain(void *context, const tutti_transfer_t *transfer)
{
    (void)context;
    describe((const flight_t *)transfer->state);
}

static void end(flight_t *flight, ucs_status_t outcome)
{
    tutti_transfer_t *transfer = flight->transfer;
    peer_t *peer = &flight->ucx->peers[transfer->peer];

    LIST_REMOVE(flight, link);
    if (outcome == UCS_OK || outcome == UCS_ERR_MESSAGE_TRUNCATED) {
        peer->connected = true;
        transfer->status = outcome == UCS_OK ? TUTTI_OK : TUTTI_ERR_MISMATCH;
        return;
    }
    flight->outcome = outcome;
    flight->shortage = outcome == UCS_ERR_NO_MEMORY ? ENOMEM : shortage_toward(peer);
    transfer->status = describe(flight);
}

static void end_send(flight_t *flight, ucs_status_t outcome);

/* Once its request is freed, UCX calls back about a flight no more. */
static void on_sent(void *request, ucs_status_t status, void *flight)
{
    ucp_request_free(request);
    end_send(flight, status);
}

static void on_received(void *request, ucs_status_t status, const ucp_tag_recv_info_t *info,
                        void *argument)
{
    flight_t *flight = argument;

    flight->transfer->received = status == UCS_OK ? info->length : SIZE_MAX;
    ucp_request_free(request);
    end(flight, status);
}

static ucp_request_param_t sending(flight_t *flight)
{
    return (ucp_request_param_t){.op_attr_mask =
                                     UCP_OP_ATTR_FIELD_CALLBACK | UCP_OP_ATTR_FIELD_USER_DATA,
                                 .cb.send = on_sent,
                                 .user_data = flight};
}

static void note_send(flight_t *flight, ucs_status_ptr_t request)
{
    if (UCS_PTR_IS_PTR(request))
        flight->request = request;
    else
        end_send(flight, UCS_PTR_STATUS(request));
}

/* Over TCP, UCX completes a send whose last segment it has only begun to write, and the rest would
 * end with the process. It takes the next message only once that is in the kernel, so a short one
 * trails each long message. A peer that has all that it needs may leave before the trailer comes.
 */
static void end_send(flight_t *flight, ucs_status_t outcome)
{
    const peer_t *peer = &flight->ucx->peers[flight->transfer->peer];
    ucp_request_param_t params = sending(flight);

    if (flight->trails || outcome != UCS_OK || flight->ucx->rdma || peer->lost ||
        flight->transfer->bytes < LONG_MESSAGE) {
        end(flight, flight->trails ? UCS_OK : outcome);
        return;
    }
    flight->trails = true;
    note_send(flight, notices_send_trailer(peer, &params));
}

static flight_t *take_off(ucx_t *ucx, tutti_transfer_t *transfer, bool receives)
{
    flight_t *flight = (flight_t *)transfer->state;

    *flight = (flight_t){.transfer = transfer, .ucx = ucx, .receives = receives};
    LIST_INSERT_HEAD(&ucx->flights, flight, link);
    transfer->status = TUTTI_IN_PROGRESS;
    return flight;
}

void transfers_send(void *context, tutti_transfer_t *transfer)
{
    ucx_t *ucx = context;
    peer_t *peer = &ucx->peers[transfer->peer];
    flight_t *flight = take_off(ucx, transfer, false);
    ucp_request_param_t params = sending(flight);

    inside_ucx = ucx;
    if (shortage_toward(peer) || !transfers_reach(peer))
        end(flight, UCS_ERR_NOT_CONNECTED);
    else
        note_send(flight, ucp_tag_send_nbx(peer->endpoint, transfer->buffer, transfer->bytes,
                                           wire_tag(ucx->self, transfer->tag), &params));
    inside_ucx = NULL;
}

/* A receive makes no endpoint: UCX would write to a sender that may have exited, whose kernel then
 * drops what it has yet to send. What a lost peer sent before is still there to be received. */
void transfers_recv(void *context, tutti_transfer_t *transfer)
{
    ucx_t *ucx = context;
    peer_t *peer = &ucx->peers[transfer->peer];
    flight_t *flight = take_off(ucx, transfer, true);
    ucp_request_param_t params = {
        .op_attr_mask =
            UCP_OP_ATTR_FIELD_CALLBACK | UCP_OP_ATTR_FIELD_USER_DATA | UCP_OP_ATTR_FLAG_NO_IMM_CMPL,
        .cb.recv = on_received,
        .user_data = flight,
    };

    if (ucx->shortage) { /* it could take the message after one that was dropped */
        end(flight, UCS_ERR_NOT_CONNECTED);
        return;
    }
    inside_ucx = ucx;
    flight->request = ucp_tag_recv_nbx(ucx->worker, transfer->buffer, transfer->bytes,
                                       wire_tag(transfer->peer, transfer->tag), WHOLE_TAG, &params);
    if (UCS_PTR_IS_ERR(flight->request))
        end(flight, UCS_PTR_STATUS(flight->request));
    if (peer->lost || shortage_toward(peer))
        ucx->losses = true;
    inside_ucx = NULL;
}

bool transfers_cancel(void *context, tutti_transfer_t *transfer)
{
    ucx_t *ucx = context;

    inside_ucx = ucx;
    ucp_request_cancel(ucx->worker, ((flight_t *)transfer->state)->request);
    inside_ucx = NULL;
    return transfer->status != TUTTI_IN_PROGRESS;
}

/* A caller that only probes hears of a limit through a receive from a peer that is cut off by it.
 * It reaches some through other transports, so it gets each in turn, and where the context may yet
 * go on, only once. */
static int next_cut_off(ucx_t *ucx)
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
    return ucx->shortage || ucx->deaf ? next_cut_off(ucx) : -1;
}

/* UCX cannot cancel a receive whose message has begun to arrive, so that one is only let go of. */
static void give_up(ucx_t *ucx, flight_t *flight)
{
    if (flight->receives)
        ucp_request_cancel(ucx->worker, flight->request);
    if (flight->transfer->status == TUTTI_IN_PROGRESS) {
        ucp_request_free(flight->request);
        end(flight, UCS_ERR_CONNECTION_RESET);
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
    return ucx->deaf || now - ucx->moved_at >= QUIET_NS || now - ucx->lost_at >= LAST_BYTES_NS;
}

/* UCX ends the sends to a lost peer, but not the receives from it. */
static void settle_losses(ucx_t *ucx)
{
    ucx->losses = false;
    ucx->lost_at = 0;
    for (flight_t *flight = LIST_FIRST(&ucx->flights), *next; flight; flight = next) {
        const peer_t *peer = &ucx->peers[flight->transfer->peer];

        next = LIST_NEXT(flight, link);
        if (flight->receives && (peer->lost || shortage_toward(peer)))
            give_up(ucx, flight);
    }
}

static bool is_limited(int resource)
{
    struct rlimit limit;

    return getrlimit(resource, &limit) == 0 && limit.rlim_cur != RLIM_INFINITY;
}

/* A UCX that was built with assertions aborts when it has no room for an early message. */
static void look_ahead_for_pools(ucx_t *ucx)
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
    look_ahead_for_pools(ucx);
    inside_ucx = ucx;

    bool moved = !ucx->shortage && ucp_worker_progress(ucx->worker) != 0;

    moved |= !ucx->shortage && notices_take(ucx);
    if (ucx->failed_accepts != failed_accepts) {
        ucx->failed_accepts = failed_accepts;
        ucx->deaf = accept_error;
        ucx->losses = true;
    }
    if (ucx->losses && (LIST_EMPTY(&ucx->flights) || losses_are_due(ucx, moved))) {
        settle_losses(ucx);
        moved = true;
    }
    moved |= ucx->shortage && !LIST_EMPTY(&ucx->flights);
    if (ucx->shortage) /* UCX is driven no more, so it leaves the buffers alone */
        transfers_abandon(ucx);
    inside_ucx = NULL;
    return moved;
}

void transfers_abandon(ucx_t *ucx)
{
    while (!LIST_EMPTY(&ucx->flights))
        give_up(ucx, LIST_FIRST(&ucx->flights));
}
