/* Matches heads with receives, and keeps the messages that have none yet. */
#include <sys/param.h>
#include <tutti/mc.h>

#include "incoming.h"

/* It lies in the transfer's `state`. */
typedef struct __attribute__((may_alias)) receive {
    tutti_table_link_t entry;
    TAILQ_ENTRY(receive) link;
    bool waiting; /* for its head */
} ofi_receive_t;

_Static_assert(sizeof(ofi_receive_t) <= TRANSFER_STATE_BYTES, "it must fit");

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

static tutti_transfer_t *take_receive(ofi_t *ofi, ofi_receive_t *receive)
{
    tutti_transfer_t *transfer = TUTTI_TABLE_ITEM(receive, tutti_transfer_t, state);

    tutti_table_remove(&ofi->receives, &receive->entry);
    TAILQ_REMOVE(&ofi->peers[transfer->peer].receives, receive, link);
    receive->waiting = false;
    return transfer;
}

static void discard(ofi_t *ofi, incoming_t *incoming)
{
    TAILQ_REMOVE(&ofi->incoming, incoming, link);
    if (incoming->bounce)
        buffer_return(&ofi->buffers, incoming->bounce, incoming->body_bytes);
    buffer_return(&ofi->buffers, incoming, sizeof *incoming + incoming->eager_bytes);
}

static void finish_if_whole(ofi_t *ofi, incoming_t *incoming)
{
    tutti_transfer_t *transfer = incoming->transfer;

    if (incoming->references > 0 || !transfer)
        return;
    if (incoming->failed) {
        transfer_end(ofi, transfer, true);
    } else {
        store(transfer, 0, incoming->eager, incoming->eager_bytes);
        if (incoming->bounce)
            store(transfer, incoming->eager_bytes, incoming->bounce, incoming->body_bytes);
        complete(transfer, incoming->eager_bytes + incoming->body_bytes);
    }
    ofi->peers[incoming->peer].matched--;
    discard(ofi, incoming);
}

static void match(ofi_t *ofi, incoming_t *incoming, tutti_transfer_t *transfer)
{
    incoming->transfer = transfer;
    ofi->peers[incoming->peer].matched++;
    finish_if_whole(ofi, incoming);
}

void incoming_release(ofi_t *ofi, incoming_t *incoming, int error)
{
    incoming->failed |= error != 0;
    incoming->references--;
    finish_if_whole(ofi, incoming);
}

/* ---- Heads ---- */

static incoming_t *add_incoming(ofi_t *ofi, ofi_peer_t *peer, const ofi_packet_t *packet)
{
    const ofi_header_t *header = &packet->header;
    incoming_t *incoming = buffer_take(&ofi->buffers, sizeof *incoming + packet->payload_bytes);

    if (!incoming)
        return NULL;
    *incoming = (incoming_t){.eager_bytes = packet->payload_bytes,
                             .body_bytes = header->total - packet->payload_bytes,
                             .sequence = header->sequence,
                             .peer = (int)header->source};
    tutti_copy_host(NULL, incoming->eager, packet->payload, packet->payload_bytes, 0);
    TAILQ_INSERT_TAIL(&ofi->incoming, incoming, link);
    if (incoming->body_bytes > 0)
        body_expect(ofi, peer, incoming);
    return incoming;
}

static void begin_message(ofi_t *ofi, ofi_peer_t *peer, const ofi_packet_t *packet)
{
    const ofi_header_t *header = &packet->header;
    uint64_t key = key_of(header->tag, header->source);
    ofi_receive_t *receive = (ofi_receive_t *)tutti_table_oldest(&ofi->receives, key);

    if (receive && packet->payload_bytes == header->total) {
        tutti_transfer_t *transfer = take_receive(ofi, receive);

        store(transfer, 0, packet->payload, packet->payload_bytes);
        complete(transfer, packet->payload_bytes);
        return;
    }

    incoming_t *incoming = add_incoming(ofi, peer, packet);
    if (!incoming) {
        failure_of_all(ofi, -FI_ENOMEM);
    } else if (receive) {
        match(ofi, incoming, take_receive(ofi, receive));
    } else {
        tutti_table_append(&ofi->unmatched, &incoming->by_source, key);
        tutti_table_append(&ofi->unmatched_tags, &incoming->by_tag, header->tag);
    }
}

/* False if it must wait for an earlier head, since a provider matches a peer's messages in order
 * but may complete them in any. */
static bool take_head(ofi_t *ofi, const ofi_packet_t *packet)
{
    ofi_peer_t *peer = &ofi->peers[packet->header.source];

    if (peer->given_up || ofi->failure)
        return true;
    if (packet->header.sequence != peer->next_received)
        return false;
    peer->next_received++;
    if (peer->lost)
        failure_postpone(ofi);
    if (peer->partial)
        body_announce(ofi, peer, peer->partial);
    else
        begin_message(ofi, peer, packet);
    return true;
}

void receive_head(ofi_t *ofi, ofi_packet_t *packet, size_t length)
{
    const ofi_header_t *header = &packet->header;
    bool ours = length >= sizeof *header && header->key == ofi->key &&
                header->source < (uint32_t)ofi->peer_count &&
                length - sizeof *header <= header->total;

    packet->payload_bytes = length - sizeof *header;
    if (!ours || take_head(ofi, packet))
        packet_return(&ofi->packets, packet);
    else
        STAILQ_INSERT_TAIL(&ofi->out_of_order, packet, link);
}

static bool take_out_of_order_head(ofi_t *ofi)
{
    for (ofi_packet_t *packet = STAILQ_FIRST(&ofi->out_of_order); packet;
         packet = STAILQ_NEXT(packet, link)) {
        if (take_head(ofi, packet)) {
            STAILQ_REMOVE(&ofi->out_of_order, packet, packet, link);
            packet_return(&ofi->packets, packet);
            return true;
        }
    }
    return false;
}

static void post_for_heads(ofi_t *ofi)
{
    packet_queue_t *unposted = &ofi->packets.idle[HEAD_IN];

    for (ofi_packet_t *packet; (packet = STAILQ_FIRST(unposted));) {
        errno = 0;

        int result = (int)fi_recv(ofi->endpoint.ep, &packet->header,
                                  sizeof(ofi_header_t) + ofi->packets.eager_bytes,
                                  descriptor_of(packet), FI_ADDR_UNSPEC, packet);
        if (result != 0) {
            result = shortage_in_errno() ?: result;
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

    while (!STAILQ_EMPTY(&ofi->out_of_order) && take_out_of_order_head(ofi))
        moved = true;
    post_for_heads(ofi);
    for (ofi_peer_t *peer = TAILQ_FIRST(&ofi->sources), *next; peer; peer = next) {
        next = TAILQ_NEXT(peer, source_link);
        moved |= body_fetch(ofi, peer, idle);
    }
    ofi->probed = false;
    return moved;
}

/* ---- The caller's side ---- */

void receive_start(void *context, tutti_transfer_t *transfer)
{
    ofi_t *ofi = context;
    ofi_peer_t *peer = &ofi->peers[transfer->peer];
    ofi_receive_t *receive = (ofi_receive_t *)transfer->state;
    uint64_t key = key_of(transfer->tag, (uint32_t)transfer->peer);
    tutti_table_link_t *found = tutti_table_oldest(&ofi->unmatched, key);

    transfer->status = TUTTI_IN_PROGRESS;
    receive->waiting = false;
    if (found) {
        incoming_t *incoming = TUTTI_TABLE_ITEM(found, incoming_t, by_source);

        tutti_table_remove(&ofi->unmatched, &incoming->by_source);
        tutti_table_remove(&ofi->unmatched_tags, &incoming->by_tag);
        match(ofi, incoming, transfer);
    } else if (peer->given_up || ofi->failure) {
        transfer_end(ofi, transfer, true);
    } else {
        receive->waiting = true;
        tutti_table_append(&ofi->receives, &receive->entry, key);
        TAILQ_INSERT_TAIL(&peer->receives, receive, link);
    }
}

bool receive_cancel(void *context, tutti_transfer_t *transfer)
{
    ofi_receive_t *receive = (ofi_receive_t *)transfer->state;

    return receive->waiting && take_receive(context, receive);
}

/* A caller that only probes would never hear of a failure, so it is led to post a receive.
 * It gets each peer in turn, since it reaches some through other transports. */
int receive_probe(void *context, uint64_t tag)
{
    ofi_t *ofi = context;
    tutti_table_link_t *found = tutti_table_oldest(&ofi->unmatched_tags, tag);

    if (found)
        return TUTTI_TABLE_ITEM(found, incoming_t, by_tag)->peer;
    ofi->probed = true;
    if (!ofi->failure)
        return -1;
    ofi->last_probed = (ofi->last_probed + 1) % ofi->peer_count;
    return ofi->last_probed;
}

void receive_give_up(ofi_t *ofi, ofi_peer_t *peer)
{
    peer->given_up = true;
    body_give_up(ofi, peer);
    while (!TAILQ_EMPTY(&peer->receives))
        transfer_end(ofi, take_receive(ofi, TAILQ_FIRST(&peer->receives)), true);
}

void receive_discard(ofi_t *ofi)
{
    for (incoming_t *incoming = TAILQ_FIRST(&ofi->incoming), *next; incoming; incoming = next) {
        next = TAILQ_NEXT(incoming, link);
        discard(ofi, incoming);
    }
    tutti_table_clear(&ofi->receives);
    tutti_table_clear(&ofi->unmatched);
    tutti_table_clear(&ofi->unmatched_tags);
}
