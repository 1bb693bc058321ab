/* Fetches bodies, piece by piece: into the receive's buffer where it can. */
#include <rdma/fi_tagged.h>
#include <sys/param.h>

#include "arrival.h"

void body_announce(const ofi_t *ofi, peer_t *peer, arrival_t *arrival)
{
    arrival->announced += MIN(arrival->body_bytes - arrival->announced, ofi->piece_bytes);
    peer->incoming = arrival->announced < arrival->body_bytes ? arrival : NULL;
}

void body_expect(ofi_t *ofi, peer_t *peer, arrival_t *arrival)
{
    arrival->holds = 1;
    if (STAILQ_EMPTY(&peer->unfetched))
        TAILQ_INSERT_TAIL(&ofi->sources, peer, source_link);
    STAILQ_INSERT_TAIL(&peer->unfetched, arrival, unfetched_link);
    body_announce(ofi, peer, arrival);
}

static int post_piece(ofi_t *ofi, arrival_t *arrival, char *into)
{
    size_t bytes = MIN(arrival->body_bytes - arrival->posted, ofi->piece_bytes);
    packet_t *packet;
    int result = packet_take(ofi, PIECE_IN, arrival, &packet);

    if (result != 0)
        return result;
    result = packet_register(ofi, packet, into + arrival->posted, bytes);
    errno = 0;
    if (result == 0)
        result = (int)fi_trecv(ofi->provider.endpoint, into + arrival->posted, bytes,
                               descriptor_of(packet), FI_ADDR_UNSPEC,
                               body_tag(ofi, arrival->peer, arrival->sequence), 0, packet);
    if (result != 0) {
        result = failure_in_errno() ?: result;
        packet_return(ofi, packet);
        return result;
    }
    ofi->receive_slots--;
    arrival->sequence++;
    arrival->posted += bytes;
    arrival->holds++;
    return 0;
}

/* A body with no receive is left where it is for a while, which may save a copy. But it blocks its
 * connection and a slot of its sender's, so not if a message that is wanted may lie behind it, nor
 * when there is nothing better to do. NULL: not now. */
static char *place_for_body(ofi_t *ofi, arrival_t *arrival, bool idle)
{
    const tutti_transfer_t *transfer = arrival->transfer;
    const peer_t *peer = &ofi->peers[arrival->peer];
    bool wanted = peer->matched > 0 || !TAILQ_EMPTY(&peer->receives) || ofi->sought;

    if (arrival->stash)
        return arrival->stash;
    if (transfer && arrival->lead_bytes + arrival->body_bytes <= transfer->bytes)
        return (char *)transfer->buffer + arrival->lead_bytes;
    if (wanted || idle || peer->lost)
        arrival->stash = spare_take(ofi, arrival->body_bytes);
    if (wanted && !arrival->stash)
        failure_of_all(ofi, -FI_ENOMEM);
    return arrival->stash;
}

static void end_fetch(ofi_t *ofi, peer_t *peer, int error)
{
    arrival_t *arrival = STAILQ_FIRST(&peer->unfetched);

    STAILQ_REMOVE_HEAD(&peer->unfetched, unfetched_link);
    if (STAILQ_EMPTY(&peer->unfetched))
        TAILQ_REMOVE(&ofi->sources, peer, source_link);
    arrival_release(ofi, arrival, error);
}

/* Only for pieces that have been announced, and in their order. So each receive that takes a slot
 * will complete, whatever else the two ends wait for. Returns whether anything moved. */
bool body_fetch(ofi_t *ofi, peer_t *peer, bool idle)
{
    for (bool moved = false;; moved = true) {
        arrival_t *arrival = STAILQ_FIRST(&peer->unfetched);

        if (!arrival || arrival->posted == arrival->announced || ofi->receive_slots == 0)
            return moved;

        char *into = place_for_body(ofi, arrival, idle);
        if (!into)
            return moved;

        int result = post_piece(ofi, arrival, into);
        if (result != 0) {
            if (result != -FI_EAGAIN)
                failure_of_all(ofi, result);
            ofi->must_poll = true;
            return moved;
        }
        if (arrival->posted == arrival->body_bytes)
            end_fetch(ofi, peer, 0);
    }
}

void body_completed(ofi_t *ofi, packet_t *packet, int error)
{
    arrival_t *arrival = packet->owner;

    ofi->receive_slots++;
    if (error != 0)
        failure_of_peer(ofi, &ofi->peers[arrival->peer], error);
    packet_return(ofi, packet);
    arrival_release(ofi, arrival, error);
}

void body_give_up(ofi_t *ofi, peer_t *peer)
{
    peer->incoming = NULL;
    while (!STAILQ_EMPTY(&peer->unfetched))
        end_fetch(ofi, peer, peer->lost);
}
