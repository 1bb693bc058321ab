/* Sends and receives, and what becomes of them when a peer is lost. */
#include "ucx.h"

#define WHOLE_TAG (~(ucp_tag_t)0)

enum { MOST_DRAINS = 4096, LONG_MESSAGE = 32 << 10, MOST_AHEAD = 64 << 20 };

_Static_assert(sizeof(flight_t) <= sizeof((tutti_transfer_t *)0)->state, "a flight must fit");

static void lose(void *argument, ucp_ep_h endpoint, ucs_status_t status)
{
    peer_t *peer = argument;

    (void)endpoint;
    tutti_log(TUTTI_LOG_DEBUG, "tl/ucx has lost rank %d: %s", (int)(peer - peer->ucx->peers),
              ucs_status_string(status));
    peer->lost = peer->ucx->losses = true;
}

/* Whether the peer has a working endpoint, which the first transfer makes. */
static bool reach(peer_t *peer)
{
    if (peer->endpoint || peer->lost)
        return !peer->lost;

    ucp_ep_params_t params = {
        .field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS | UCP_EP_PARAM_FIELD_ERR_HANDLING_MODE |
                      UCP_EP_PARAM_FIELD_ERR_HANDLER,
        .address = peer->address,
        .err_mode = UCP_ERR_HANDLING_MODE_PEER,
        .err_handler = {lose, peer},
    };
    ucs_status_t status = peer->address ? ucp_ep_create(peer->ucx->worker, &params, &peer->endpoint)
                                        : UCS_ERR_UNREACHABLE;

    if (status != UCS_OK)
        lose(peer, NULL, status);
    return !peer->lost;
}

static tutti_status_t translate(ucs_status_t status)
{
    switch (status) {
    case UCS_OK:
        return TUTTI_OK;
    case UCS_ERR_MESSAGE_TRUNCATED:
        return TUTTI_ERR_MISMATCH;
    case UCS_ERR_NO_MEMORY:
        return tutti_fail(TUTTI_ERR_NO_MEMORY, "UCX is out of memory");
    default:
        return tutti_fail(TUTTI_ERR_PEER_LOST, "UCX says \"%s\"", ucs_status_string(status));
    }
}

/* Once its request is freed, UCX calls back about a flight no more. */
static void land(flight_t *flight, ucs_status_t status)
{
    LIST_REMOVE(flight, link);
    ucp_request_free(flight->request);
    flight->transfer->status = translate(status);
}

static void on_sent(void *request, ucs_status_t status, void *flight)
{
    (void)request;
    land(flight, status);
}

static void on_received(void *request, ucs_status_t status, const ucp_tag_recv_info_t *info,
                        void *argument)
{
    flight_t *flight = argument;

    flight->request = request; /* a message that was here already comes before UCX returns it */
    flight->transfer->received = status == UCS_OK ? info->length : SIZE_MAX;
    land(flight, status);
}

static flight_t *take_off(ucx_t *ucx, tutti_transfer_t *transfer, bool receives)
{
    flight_t *flight = (flight_t *)transfer->state;

    *flight = (flight_t){.transfer = transfer, .receives = receives};
    LIST_INSERT_HEAD(&ucx->flights, flight, link);
    transfer->status = TUTTI_IN_PROGRESS;
    return flight;
}

static void note_request(flight_t *flight, ucs_status_ptr_t request)
{
    if (UCS_PTR_IS_PTR(request)) {
        flight->request = request;
    } else {
        LIST_REMOVE(flight, link);
        flight->transfer->status = translate(UCS_PTR_STATUS(request));
    }
}

/* UCX buffers whatever arrives early, without limit. So now and then a long message waits for its
 * receive, which keeps a fast sender from filling a slow peer's memory. */
static ucs_status_ptr_t start_send(peer_t *peer, const tutti_transfer_t *transfer,
                                   const ucp_request_param_t *params)
{
    ucp_tag_t tag = wire_tag(peer->ucx->self, transfer->tag);

    if (!reach(peer))
        return UCS_STATUS_PTR(UCS_ERR_NOT_CONNECTED);
    peer->ahead += transfer->bytes;
    if (peer->ahead < MOST_AHEAD || transfer->bytes < LONG_MESSAGE)
        return ucp_tag_send_nbx(peer->endpoint, transfer->buffer, transfer->bytes, tag, params);
    peer->ahead = 0;
    return ucp_tag_send_sync_nbx(peer->endpoint, transfer->buffer, transfer->bytes, tag, params);
}

void transfers_send(void *context, tutti_transfer_t *transfer)
{
    ucx_t *ucx = context;
    ucp_request_param_t params = {
        .op_attr_mask = UCP_OP_ATTR_FIELD_CALLBACK | UCP_OP_ATTR_FIELD_USER_DATA,
        .cb.send = on_sent,
        .user_data = take_off(ucx, transfer, false),
    };

    inside_ucx = true;
    note_request(params.user_data, start_send(&ucx->peers[transfer->peer], transfer, &params));
    inside_ucx = false;
}

/* A receive needs no endpoint, except to hear of the peer's end. What a lost peer sent before is
 * still there to be received. */
void transfers_recv(void *context, tutti_transfer_t *transfer)
{
    ucx_t *ucx = context;
    ucp_request_param_t params = {
        .op_attr_mask =
            UCP_OP_ATTR_FIELD_CALLBACK | UCP_OP_ATTR_FIELD_USER_DATA | UCP_OP_ATTR_FLAG_NO_IMM_CMPL,
        .cb.recv = on_received,
        .user_data = take_off(ucx, transfer, true),
    };

    inside_ucx = true;
    note_request(params.user_data,
                 ucp_tag_recv_nbx(ucx->worker, transfer->buffer, transfer->bytes,
                                  wire_tag(transfer->peer, transfer->tag), WHOLE_TAG, &params));
    if (!reach(&ucx->peers[transfer->peer]))
        ucx->losses = true;
    inside_ucx = false;
}

bool transfers_cancel(void *context, tutti_transfer_t *transfer)
{
    const ucx_t *ucx = context;

    inside_ucx = true;
    ucp_request_cancel(ucx->worker, ((flight_t *)transfer->state)->request);
    inside_ucx = false;
    return transfer->status != TUTTI_IN_PROGRESS;
}

int transfers_probe(void *context, uint64_t tag)
{
    ucx_t *ucx = context;
    ucp_tag_recv_info_t info;

    if (!ucp_tag_probe_nb(ucx->worker, tag, ~wire_tag(FAREWELL_SOURCE, 0), 0, &info))
        return -1;
    return (int)(info.sender_tag >> TUTTI_TL_TAG_BITS);
}

/* UCX cannot cancel a receive whose message has begun to arrive, so that one is only let go of. */
static void give_up(ucx_t *ucx, flight_t *flight)
{
    if (flight->receives)
        ucp_request_cancel(ucx->worker, flight->request);
    if (flight->transfer->status == TUTTI_IN_PROGRESS)
        land(flight, UCS_ERR_CONNECTION_RESET);
}

/* UCX ends the sends to a lost peer, but not the receives from it. The loss can overtake the peer's
 * last messages, so those are read first. */
static void settle_losses(ucx_t *ucx)
{
    ucx->losses = false;
    for (int i = 0; i < MOST_DRAINS && ucp_worker_progress(ucx->worker); i++)
        continue;
    for (flight_t *flight = LIST_FIRST(&ucx->flights), *next; flight; flight = next) {
        next = LIST_NEXT(flight, link);
        if (flight->receives && ucx->peers[flight->transfer->peer].lost)
            give_up(ucx, flight);
    }
}

bool transfers_progress(void *context, bool idle)
{
    ucx_t *ucx = context;

    (void)idle;
    inside_ucx = true;

    bool moved = ucp_worker_progress(ucx->worker) != 0 || ucx->losses;

    if (ucx->losses)
        settle_losses(ucx);
    inside_ucx = false;
    return moved;
}

void transfers_abandon(ucx_t *ucx)
{
    while (!LIST_EMPTY(&ucx->flights))
        give_up(ucx, LIST_FIRST(&ucx->flights));
}
