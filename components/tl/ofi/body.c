/* Fetches bodies, fragment by fragment: into the receive's buffer where it can. */
#include <rdma/fi_tagged.h>
#include <sys/param.h>

#include "incoming.h"

void body_announce(const ofi_t *ofi, ofi_peer_t *peer, incoming_t *incoming)
{
    incoming->announced += MIN(incoming->body_bytes - incoming->announced, ofi->fragment_bytes);
    peer->partial = incoming->announced < incoming->body_bytes ? incoming : NULL;
}

void body_expect(ofi_t *ofi, ofi_peer_t *peer, incoming_t *incoming)
{
    incoming->references = 1;
    if (STAILQ_EMPTY(&peer->unfetched))
        TAILQ_INSERT_TAIL(&ofi->sources, peer, source_link);
    STAILQ_INSERT_TAIL(&peer->unfetched, incoming, unfetched_link);
    body_announce(ofi, peer, incoming);
}

static int post_fragment(ofi_t *ofi, incoming_t *incoming, char *into)
{
    size_t bytes = MIN(incoming->body_bytes - incoming->posted, ofi->fragment_bytes);
    ofi_packet_t *packet;
    int result = packet_take(&ofi->packets, FRAGMENT_IN, incoming, &packet);

    if (result != 0)
        return result;
    result = packet_register(&ofi->packets, packet, into + incoming->posted, bytes);
    errno = 0;
    if (result == 0)
        result = (int)fi_trecv(
            ofi->endpoint.ep, into + incoming->posted, bytes, descriptor_of(packet), FI_ADDR_UNSPEC,
            body_tag(ofi, ofi->key, incoming->peer, incoming->sequence), 0, packet);
    if (result != 0) {
        result = shortage_of(ofi) ?: result;
        packet_return(&ofi->packets, packet);
        return result;
    }
    ofi->receive_slots--;
    incoming->sequence++;
    incoming->posted += bytes;
    incoming->references++;
    return 0;
}

/* A body with no receive is left where it is for a while, which may save a copy. But it blocks its
 * connection and a slot of its sender's, so not if a message that is wanted may lie behind it, nor
 * when there is nothing better to do. NULL: not now. */
static char *place_for_body(ofi_t *ofi, incoming_t *incoming, bool idle)
{
    const tutti_transfer_t *transfer = incoming->transfer;
    const ofi_peer_t *peer = &ofi->peers[incoming->peer];
    bool wanted = peer->matched > 0 || !TAILQ_EMPTY(&peer->receives) || ofi->probed;

    if (incoming->bounce)
        return incoming->bounce;
    if (transfer && incoming->eager_bytes + incoming->body_bytes <= transfer->bytes)
        return (char *)transfer->buffer + incoming->eager_bytes;
    if (wanted || idle || peer->lost)
        incoming->bounce = buffer_take(&ofi->buffers, incoming->body_bytes);
    if (wanted && !incoming->bounce)
        failure_of_all(ofi, -FI_ENOMEM);
    return incoming->bounce;
}

static void end_fetch(ofi_t *ofi, ofi_peer_t *peer, int error)
{
    incoming_t *incoming = STAILQ_FIRST(&peer->unfetched);

    STAILQ_REMOVE_HEAD(&peer->unfetched, unfetched_link);
    if (STAILQ_EMPTY(&peer->unfetched))
        TAILQ_REMOVE(&ofi->sources, peer, source_link);
    incoming_release(ofi, incoming, error);
}

/* Only for fragments that have been announced, and in their order. So each receive that takes a
 * slot will complete, whatever else the two ends wait for. Returns whether anything moved. */
bool body_fetch(ofi_t *ofi, ofi_peer_t *peer, bool idle)
{
    for (bool moved = false;; moved = true) {
        incoming_t *incoming = STAILQ_FIRST(&peer->unfetched);

        if (!incoming || incoming->posted == incoming->announced || ofi->receive_slots == 0)
            return moved;

        char *into = place_for_body(ofi, incoming, idle);
        if (!into)
            return moved;

        int result = post_fragment(ofi, incoming, into);
        if (result != 0) {
            if (result != -FI_EAGAIN)
                failure_of_all(ofi, result);
            ofi->must_poll = true;
            return moved;
        }
        if (incoming->posted == incoming->body_bytes)
            end_fetch(ofi, peer, 0);
    }
}

ofi_peer_t *body_peer(const ofi_t *ofi, const ofi_packet_t *packet)
{
    return &ofi->peers[((const incoming_t *)packet->owner)->peer];
}

void body_completed(ofi_t *ofi, ofi_packet_t *packet, int error)
{
    incoming_t *incoming = packet->owner;

    ofi->receive_slots++;
    if (error != 0)
        failure_of_peer(ofi, body_peer(ofi, packet), error);
    packet_return(&ofi->packets, packet);
    incoming_release(ofi, incoming, error);
}

void body_give_up(ofi_t *ofi, ofi_peer_t *peer)
{
    peer->partial = NULL;
    while (!STAILQ_EMPTY(&peer->unfetched))
        end_fetch(ofi, peer, peer->lost);
}
