/* Matches heads with receives, and fetches bodies: into the receive's buffer where it can. */
#include <rdma/fi_tagged.h>
#include <sys/param.h>
#include <tutti/mc.h>

#include "ofi.h"

#define IDLE_BUFFER_LIMIT ((size_t)64 << 20)

/* It lies in the transfer's `state`. */
typedef struct __attribute__((may_alias)) receive {
    TAILQ_ENTRY(receive) link;
    tutti_transfer_t *transfer;
} receive_t;

/* A message whose head is here, but not yet both its body, if any, and its receive. */
typedef struct arrival {
    TAILQ_ENTRY(arrival) link, unfetched_link;
    tutti_transfer_t *transfer;
    char *stash; /* the body, where it could not wait for the receive or does not fit it */
    uint64_t tag;
    size_t lead_bytes, body_bytes, posted;
    uint32_t sequence;
    int peer;
    int holds; /* one for each piece under way, and one until the last is posted */
    int error;
    char lead[]; /* what came in the head */
} arrival_t;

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

static void *take_buffer(ofi_t *ofi, size_t bytes)
{
    void *buffer = spare_take(ofi, bytes);

    ofi->buffered += buffer ? bytes : 0;
    return buffer;
}

static void return_buffer(ofi_t *ofi, void *buffer, size_t bytes)
{
    ofi->buffered -= bytes;
    spare_return(ofi, buffer, bytes);
}

static void forget(ofi_t *ofi, arrival_t *arrival)
{
    TAILQ_REMOVE(&ofi->arrivals, arrival, link);
    if (arrival->stash)
        return_buffer(ofi, arrival->stash, arrival->body_bytes);
    return_buffer(ofi, arrival, sizeof *arrival + arrival->lead_bytes);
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
    forget(ofi, arrival);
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
    if (result == 0)
        result = (int)fi_trecv(ofi->provider.endpoint, into + arrival->posted, bytes,
                               descriptor_of(packet), FI_ADDR_UNSPEC,
                               body_tag(ofi, arrival->peer, arrival->sequence), 0, packet);
    if (result != 0) {
        packet_return(ofi, packet);
        return result;
    }
    arrival->posted += bytes;
    arrival->holds++;
    return 0;
}

/* A body with no receive is left where it is, which holds its sender back, unless a message that is
 * wanted may lie behind it or there is nothing better to do. NULL: not now, or out of memory. */
static char *place_for_body(ofi_t *ofi, arrival_t *arrival, bool idle)
{
    const tutti_transfer_t *transfer = arrival->transfer;

    if (arrival->stash)
        return arrival->stash;
    if (transfer && arrival->lead_bytes + arrival->body_bytes <= transfer->bytes)
        return (char *)transfer->buffer + arrival->lead_bytes;
    if (transfer || !TAILQ_EMPTY(&ofi->peers[arrival->peer].receives) ||
        (idle && ofi->buffered < IDLE_BUFFER_LIMIT))
        arrival->stash = take_buffer(ofi, arrival->body_bytes);
    return arrival->stash;
}

/* Returns whether anything moved. */
static bool fetch(ofi_t *ofi, arrival_t *arrival, bool idle)
{
    char *into = place_for_body(ofi, arrival, idle);
    size_t before = arrival->posted;
    int result = into ? arrival->error : -FI_ENOMEM;

    if (!into && !arrival->transfer)
        return false;
    while (result == 0 && arrival->posted < arrival->body_bytes)
        result = post_piece(ofi, arrival, into);
    if (result == -FI_EAGAIN)
        return arrival->posted != before;
    TAILQ_REMOVE(&ofi->unfetched, arrival, unfetched_link);
    release(ofi, arrival, result);
    return true;
}

void receive_piece(ofi_t *ofi, packet_t *packet, int error)
{
    arrival_t *arrival = packet->owner;

    packet_return(ofi, packet);
    release(ofi, arrival, error);
}

/* ---- Heads ---- */

static arrival_t *note_arrival(ofi_t *ofi, const packet_t *packet)
{
    const header_t *header = &packet->header;
    arrival_t *arrival = take_buffer(ofi, sizeof *arrival + packet->payload_bytes);

    if (!arrival)
        return NULL;
    *arrival = (arrival_t){.tag = header->tag,
                           .lead_bytes = packet->payload_bytes,
                           .body_bytes = header->total - packet->payload_bytes,
                           .sequence = header->sequence,
                           .peer = (int)header->source};
    tutti_copy_host(NULL, arrival->lead, packet->payload, packet->payload_bytes, 0);
    TAILQ_INSERT_TAIL(&ofi->arrivals, arrival, link);
    if (arrival->body_bytes > 0) {
        arrival->holds = 1;
        TAILQ_INSERT_TAIL(&ofi->unfetched, arrival, unfetched_link);
    }
    return arrival;
}

/* False if it must wait: for memory, or for an earlier head, since a provider matches a peer's
 * messages in order but may complete them in any. */
static bool take_head(ofi_t *ofi, const packet_t *packet)
{
    const header_t *header = &packet->header;
    peer_t *peer = &ofi->peers[header->source];
    bool whole = packet->payload_bytes == header->total;
    receive_t *receive = TAILQ_FIRST(&peer->receives);

    if (header->sequence != peer->next_received)
        return false;
    while (receive && receive->transfer->tag != header->tag)
        receive = TAILQ_NEXT(receive, link);

    arrival_t *arrival = NULL;
    if (!(receive && whole) && !(arrival = note_arrival(ofi, packet)))
        return false;
    peer->next_received++;
    if (!receive)
        return true;
    TAILQ_REMOVE(&peer->receives, receive, link);
    if (arrival) {
        arrival->transfer = receive->transfer;
    } else {
        store(receive->transfer, 0, packet->payload, packet->payload_bytes);
        complete(receive->transfer, packet->payload_bytes);
    }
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
        if (fi_recv(ofi->provider.endpoint, &packet->header, sizeof(header_t) + ofi->eager_bytes,
                    descriptor_of(packet), FI_ADDR_UNSPEC, packet) != 0)
            return;
        STAILQ_REMOVE_HEAD(unposted, link);
    }
}

bool receive_advance(ofi_t *ofi, bool idle)
{
    bool moved = false;

    while (take_held_head(ofi))
        moved = true;
    post_for_heads(ofi);
    for (arrival_t *arrival = TAILQ_FIRST(&ofi->unfetched), *next; arrival; arrival = next) {
        next = TAILQ_NEXT(arrival, unfetched_link);
        moved |= fetch(ofi, arrival, idle);
    }
    return moved;
}

/* ---- The caller's side ---- */

void receive_start(void *context, tutti_transfer_t *transfer)
{
    ofi_t *ofi = context;
    arrival_t *arrival = TAILQ_FIRST(&ofi->arrivals);

    transfer->status = TUTTI_IN_PROGRESS;
    while (arrival &&
           (arrival->transfer || arrival->peer != transfer->peer || arrival->tag != transfer->tag))
        arrival = TAILQ_NEXT(arrival, link);
    if (arrival) {
        arrival->transfer = transfer;
        finish_if_whole(ofi, arrival);
    } else if (ofi->peers[transfer->peer].lost) {
        transfer_end(transfer, ofi->peers[transfer->peer].lost);
    } else {
        receive_t *receive = (receive_t *)transfer->state;

        receive->transfer = transfer;
        TAILQ_INSERT_TAIL(&ofi->peers[transfer->peer].receives, receive, link);
    }
}

bool receive_cancel(void *context, tutti_transfer_t *transfer)
{
    peer_t *peer = &((ofi_t *)context)->peers[transfer->peer];
    receive_t *receive = TAILQ_FIRST(&peer->receives);

    while (receive && receive->transfer != transfer)
        receive = TAILQ_NEXT(receive, link);
    if (receive)
        TAILQ_REMOVE(&peer->receives, receive, link);
    return receive != NULL;
}

int receive_probe(void *context, uint64_t tag)
{
    const ofi_t *ofi = context;

    for (arrival_t *at = TAILQ_FIRST(&ofi->arrivals); at; at = TAILQ_NEXT(at, link))
        if (!at->transfer && at->tag == tag)
            return at->peer;
    return -1;
}

void receive_give_up(peer_t *peer)
{
    for (receive_t *receive; (receive = TAILQ_FIRST(&peer->receives));) {
        TAILQ_REMOVE(&peer->receives, receive, link);
        transfer_end(receive->transfer, peer->lost);
    }
}

void receive_discard(ofi_t *ofi)
{
    for (arrival_t *arrival = TAILQ_FIRST(&ofi->arrivals), *next; arrival; arrival = next) {
        next = TAILQ_NEXT(arrival, link);
        forget(ofi, arrival);
    }
}
