/* What the ends of tl/ucx tell each other: a trailer, which says nothing, or a farewell.
 *
 * They are tagged messages. An active message would make UCX wire its endpoint up, and UCX 1.13
 * aborts if the reply to that is still queued when the peer closes. */
#include "ucx.h"

#define NOTICE_TAG wire_tag(OWN_SOURCE, (UINT64_C(1) << TUTTI_TL_TAG_BITS) - 1)

ucs_status_ptr_t notices_send_trailer(const peer_t *peer, const ucp_request_param_t *params)
{
    static const int nobody = -1;

    return ucp_tag_send_nbx(peer->endpoint, &nobody, sizeof nobody, NOTICE_TAG, params);
}

void notices_send_farewell(peer_t *peer)
{
    const int *self = &peer->ucx->self;

    peer->was_told = true;
    let_go(ucp_tag_send_nbx(peer->endpoint, self, sizeof *self, NOTICE_TAG,
                            &(ucp_request_param_t){0}));
}

/* A farewell is answered with a farewell, on this end's own endpoint. */
static void take(ucx_t *ucx, int index)
{
    ucx->notices_taken++;
    if (index < 0 || index >= ucx->peer_count)
        return;

    peer_t *peer = &ucx->peers[index];
    peer->settled = true;
    if (!peer->was_told && transfers_reach(peer))
        notices_send_farewell(peer);
}

bool notices_take(ucx_t *ucx)
{
    const ucp_request_param_t params = {.op_attr_mask = UCP_OP_ATTR_FLAG_NO_IMM_CMPL};
    uint64_t before = ucx->notices_taken;

    for (;;) {
        if (!ucx->notice_request)
            ucx->notice_request = ucp_tag_recv_nbx(ucx->worker, &ucx->notice, sizeof ucx->notice,
                                                   NOTICE_TAG, WHOLE_TAG, &params);
        if (UCS_PTR_IS_ERR(ucx->notice_request)) {
            ucx->notice_request = NULL;
            ucx->shortage = ENOMEM;
        }
        if (!ucx->notice_request || ucp_request_check_status(ucx->notice_request) == UCS_INPROGRESS)
            return ucx->notices_taken != before;
        ucp_request_free(ucx->notice_request);
        ucx->notice_request = NULL;
        take(ucx, ucx->notice);
    }
}

void notices_stop(ucx_t *ucx)
{
    if (ucx->notice_request)
        ucp_request_cancel(ucx->worker, ucx->notice_request);
    let_go(ucx->notice_request);
}
