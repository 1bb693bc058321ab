/* The control messages of tl/ucx: a trailer, which says nothing, and a disconnect.
 *
 * They are tagged messages. An active message would make UCX wire its endpoint up, and UCX 1.13
 * aborts if the reply to that is still queued when the peer closes. */
#include "ucx.h"

#define CONTROL_TAG wire_tag(OWN_SOURCE, (UINT64_C(1) << TUTTI_TL_TAG_BITS) - 1)

ucs_status_ptr_t control_send_trailer(const ucx_peer_t *peer, const ucp_request_param_t *params)
{
    static const int nobody = -1;

    return ucp_tag_send_nbx(peer->endpoint, &nobody, sizeof nobody, CONTROL_TAG, params);
}

void control_send_disconnect(ucx_peer_t *peer)
{
    const int *self = &peer->ucx->self;

    peer->disconnect_sent = true;
    release_request(ucp_tag_send_nbx(peer->endpoint, self, sizeof *self, CONTROL_TAG,
                                     &(ucp_request_param_t){0}));
}

/* A disconnect is answered with a disconnect, on this end's own endpoint. */
static void handle(ucx_t *ucx, int index)
{
    if (index < 0 || index >= ucx->peer_count)
        return;

    ucx_peer_t *peer = &ucx->peers[index];
    peer->drained = true;
    if (!peer->disconnect_sent && transfers_reach(peer))
        control_send_disconnect(peer);
}

bool control_receive(ucx_t *ucx)
{
    const ucp_request_param_t params = {.op_attr_mask = UCP_OP_ATTR_FLAG_NO_IMM_CMPL};

    for (bool received = false;; received = true) {
        if (!ucx->control_request)
            ucx->control_request =
                ucp_tag_recv_nbx(ucx->worker, &ucx->control_sender, sizeof ucx->control_sender,
                                 CONTROL_TAG, WHOLE_TAG, &params);
        if (UCS_PTR_IS_ERR(ucx->control_request)) {
            ucx->control_request = NULL;
            ucx->shortage = ENOMEM;
        }
        if (!ucx->control_request ||
            ucp_request_check_status(ucx->control_request) == UCS_INPROGRESS)
            return received;
        ucp_request_free(ucx->control_request);
        ucx->control_request = NULL;
        handle(ucx, ucx->control_sender);
    }
}

void control_cancel(ucx_t *ucx)
{
    if (ucx->control_request)
        ucp_request_cancel(ucx->worker, ucx->control_request);
    release_request(ucx->control_request);
}
