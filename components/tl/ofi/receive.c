/* Matches heads with receives, and fetches bodies: into the receive's buffer where it can. */
#include <rdma/fi_tagged.h>
#include <sys/param.h>
#include <tutti/mc.h>

#include "ofi.h"

/* It lies in the transfer's `state`. */
typedef struct __attribute__((may_alias)) receive {
    entry_t entry;
    TAILQ_ENTRY(receive) link;
    bool waiting; /* for its head */
} receive_t;

_Static_assert(sizeof(receive_t) <= TRANSFER_STATE_BYTES, "it must fit");

/* A message whose first head is here, but not yet both its body, if any, and its receive. */
typedef struct arrival {
    TAILQ_ENTRY(arrival) link;
    STAILQ_ENTRY(arrival) unfetched_link;
    entry_t by_source, by_tag; /* until it has a receive */
    tutti_transfer_t *transfer;
    char *stash; /* the body, where it could not wait for the receive or does not fit it */
    size_t lead_bytes, body_bytes;
    size_t announced, posted; /* bytes of the body */
    uint32_t sequence;        /* of the next piece to be posted for */
    int peer;
    int holds; /* one for each piece under way, and one until the last is posted */
    int error;
    char lead[]; /* what came in the head */
} arrival_t;

static uint64_t key_of(uint64_t tag, uint32_t source)
{
    return tag << SOURCE_BITS | source;
}

/* What does not fit is dropped. */
static void store(tutti_transfer_t *transfer, size_t at, const void *bytes, size_t count)
{
    if (at < transfer->bytes)
        tutti_copy_host(NULL, (char *)transfer->buffer + at, bytes,
                        MIN(count, transfer->bytes - at), 0);
}

static void complete(tutti_transfer_t *transfer, size_t total)
{
    transfer->received = total;
    transfer->status = total > transfer->bytes ? TUTTI_ERR_MISMATCH : TUTTI_OK;
}

static tutti_transfer_t *take_receive(ofi_t *ofi, receive_t *receive)
{
    tutti_transfer_t *transfer = OWNER_OF(receive, tutti_transfer_t, state);

    index_remove(&ofi->receives, &receive->entry);
    TAILQ_REMOVE(&ofi->peers[transfer->peer].receives, receive, link);
    receive->waiting = false;
    return transfer;
}

static void forget(ofi_t *ofi, arrival_t *arrival)
{
    TAILQ_REMOVE(&ofi->arrivals, arrival, link);
    if (arrival->stash)
        spare_return(ofi, arrival->stash, arrival->body_bytes);
    spare_return(ofi, arrival, sizeof *arrival + arrival->lead_bytes);
}

static void finish_if_whole(ofi_t *ofi, arrival_t *arrival)
{
    tutti_transfer_t *transfer = arrival->transfer;

    if (arrival->holds > 0 || !transfer)
        return;
    if (arrival->error != 0) {
        transfer_end(transfer, arrival->error);
    } else {
        store(transfer, 0, arrival->lead, arrival->lead_bytes);
        if (arrival->stash)
            store(transfer, arrival->lead_bytes, arrival->stash, arrival->body_bytes);
        complete(transfer, arrival->lead_bytes + arrival->body_bytes);
    }
    ofi->peers[arrival->peer].matched--;
    forget(ofi, arrival);
}

static void match(ofi_t *ofi, arrival_t *arrival, tutti_transfer_t *transfer)
{
    arrival->transfer = transfer;
    ofi->peers[arrival->peer].matched++;
    finish_if_whole(ofi, arrival);
}

static void release(ofi_t *ofi, arrival_t *arrival, int error)
{
    if (error != 0)
        arrival->error = error;
    arrival->holds--;
    finish_if_whole(ofi, arrival);
}

/* ---- Bodies ---- */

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
    release(ofi, arrival, error);
}

/* Only for pieces that have been announced, and in their order. So each receive that takes a slot
 * will complete, whatever else the two ends wait for. Returns whether anything moved. */
static bool fetch(ofi_t *ofi, peer_t *peer, bool idle)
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

void receive_piece(ofi_t *ofi, packet_t *packet, int error)
{
    arrival_t *arrival = packet->owner;

    ofi->receive_slots++;
    if (error != 0)
        failure_of_peer(ofi, &ofi->peers[arrival->peer], error);
    packet_return(ofi, packet);
    release(ofi, arrival, error);
}

/* ---- Heads ---- */

static void announce_piece(const ofi_t *ofi, peer_t *peer, arrival_t *arrival)
{
    arrival->announced += MIN(arrival->body_bytes - arrival->announced, ofi->piece_bytes);
    peer->incoming = arrival->announced < arrival->body_bytes ? arrival : NULL;
}

static arrival_t *note_arrival(ofi_t *ofi, peer_t *peer, const packet_t *packet)
{
    const header_t *header = &packet->header;
    arrival_t *arrival = spare_take(ofi, sizeof *arrival + packet->payload_bytes);

    if (!arrival)
        return NULL;
    *arrival = (arrival_t){.lead_bytes = packet->payload_bytes,
                           .body_bytes = header->total - packet->payload_bytes,
                           .sequence = header->sequence,
                           .peer = (int)header->source};
    tutti_copy_host(NULL, arrival->lead, packet->payload, packet->payload_bytes, 0);
    TAILQ_INSERT_TAIL(&ofi->arrivals, arrival, link);
    if (arrival->body_bytes > 0) {
        arrival->holds = 1;
        if (STAILQ_EMPTY(&peer->unfetched))
            TAILQ_INSERT_TAIL(&ofi->sources, peer, source_link);
        STAILQ_INSERT_TAIL(&peer->unfetched, arrival, unfetched_link);
        announce_piece(ofi, peer, arrival);
    }
    return arrival;
}

static void begin_message(ofi_t *ofi, peer_t *peer, const packet_t *packet)
{
    const header_t *header = &packet->header;
    uint64_t key = key_of(header->tag, header->source);
    receive_t *receive = (receive_t *)index_find(&ofi->receives, key);

    if (receive && packet->payload_bytes == header->total) {
        tutti_transfer_t *transfer = take_receive(ofi, receive);

        store(transfer, 0, packet->payload, packet->payload_bytes);
        complete(transfer, packet->payload_bytes);
        return;
    }

    arrival_t *arrival = note_arrival(ofi, peer, packet);
    if (!arrival) {
        failure_of_all(ofi, -FI_ENOMEM);
    } else if (receive) {
        match(ofi, arrival, take_receive(ofi, receive));
    } else {
        index_add(&ofi->unmatched, &arrival->by_source, key);
        index_add(&ofi->unmatched_tags, &arrival->by_tag, header->tag);
    }
}

/* False if it must wait for an earlier head, since a provider matches a peer's messages in order
 * but may complete them in any. */
static bool take_head(ofi_t *ofi, const packet_t *packet)
{
    peer_t *peer = &ofi->peers[packet->header.source];

    if (peer->given_up || ofi->failure)
        return true;
    if (packet->header.sequence != peer->next_received)
        return false;
    peer->next_received++;
    if (peer->lost)
        failure_put_off(ofi);
    if (peer->incoming)
        announce_piece(ofi, peer, peer->incoming);
    else
        begin_message(ofi, peer, packet);
    return true;
}

void receive_head(ofi_t *ofi, packet_t *packet, size_t length)
{
    const header_t *header = &packet->header;
    bool ours = length >= sizeof *header && header->key == ofi->key &&
                header->source < (uint32_t)ofi->peer_count &&
                length - sizeof *header <= header->total;

    packet->payload_bytes = length - sizeof *header;
    if (!ours || take_head(ofi, packet))
        packet_return(ofi, packet);
    else
        STAILQ_INSERT_TAIL(&ofi->held, packet, link);
}

static bool take_held_head(ofi_t *ofi)
{
    for (packet_t *packet = STAILQ_FIRST(&ofi->held); packet; packet = STAILQ_NEXT(packet, link)) {
        if (take_head(ofi, packet)) {
            STAILQ_REMOVE(&ofi->held, packet, packet, link);
            packet_return(ofi, packet);
            return true;
        }
    }
    return false;
}

static void post_for_heads(ofi_t *ofi)
{
    packet_queue_t *unposted = &ofi->idle_packets[HEAD_IN];

    for (packet_t *packet; (packet = STAILQ_FIRST(unposted));) {
        errno = 0;

        int result = (int)fi_recv(ofi->provider.endpoint, &packet->header,
                                  sizeof(header_t) + ofi->eager_bytes, descriptor_of(packet),
                                  FI_ADDR_UNSPEC, packet);
        if (result != 0) {
            result = failure_in_errno() ?: result;
            if (result != -FI_EAGAIN)
                failure_of_all(ofi, result);
            ofi->must_poll = true;
            return;
        }
        STAILQ_REMOVE_HEAD(unposted, link);
    }
}

bool receive_advance(ofi_t *ofi, bool idle)
{
    bool moved = false;

    while (take_held_head(ofi))
        moved = true;
    post_for_heads(ofi);
    for (peer_t *peer = TAILQ_FIRST(&ofi->sources), *next; peer; peer = next) {
        next = TAILQ_NEXT(peer, source_link);
        moved |= fetch(ofi, peer, idle);
    }
    ofi->sought = false;
    return moved;
}

/* ---- The caller's side ---- */

void receive_start(void *context, tutti_transfer_t *transfer)
{
    ofi_t *ofi = context;
    peer_t *peer = &ofi->peers[transfer->peer];
    receive_t *receive = (receive_t *)transfer->state;
    uint64_t key = key_of(transfer->tag, (uint32_t)transfer->peer);
    entry_t *found = index_find(&ofi->unmatched, key);

    transfer->status = TUTTI_IN_PROGRESS;
    receive->waiting = false;
    if (found) {
        arrival_t *arrival = OWNER_OF(found, arrival_t, by_source);

        index_remove(&ofi->unmatched, &arrival->by_source);
        index_remove(&ofi->unmatched_tags, &arrival->by_tag);
        match(ofi, arrival, transfer);
    } else if (peer->given_up || ofi->failure) {
        transfer_end(transfer, peer->lost);
    } else {
        receive->waiting = true;
        index_add(&ofi->receives, &receive->entry, key);
        TAILQ_INSERT_TAIL(&peer->receives, receive, link);
    }
}

bool receive_cancel(void *context, tutti_transfer_t *transfer)
{
    receive_t *receive = (receive_t *)transfer->state;

    return receive->waiting && take_receive(context, receive);
}

/* A caller that only probes would never hear of a failure, so it is led to post a receive. */
int receive_probe(void *context, uint64_t tag)
{
    ofi_t *ofi = context;
    entry_t *found = index_find(&ofi->unmatched_tags, tag);

    if (found)
        return OWNER_OF(found, arrival_t, by_tag)->peer;
    ofi->sought = true;
    return ofi->failure ? (ofi->self + 1) % ofi->peer_count : -1;
}

void receive_give_up(ofi_t *ofi, peer_t *peer)
{
    peer->given_up = true;
    peer->incoming = NULL;
    while (!STAILQ_EMPTY(&peer->unfetched))
        end_fetch(ofi, peer, peer->lost);
    while (!TAILQ_EMPTY(&peer->receives))
        transfer_end(take_receive(ofi, TAILQ_FIRST(&peer->receives)), peer->lost);
}

void receive_discard(ofi_t *ofi)
{
    for (arrival_t *arrival = TAILQ_FIRST(&ofi->arrivals), *next; arrival; arrival = next) {
        next = TAILQ_NEXT(arrival, link);
        forget(ofi, arrival);
    }
    index_free(&ofi->receives);
    index_free(&ofi->unmatched);
    index_free(&ofi->unmatched_tags);
}
