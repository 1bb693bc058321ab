/* Sends each peer's messages in order, a head and then any pieces, as the provider takes them. */
#include <rdma/fi_tagged.h>
#include <sys/param.h>
#include <tutti/mc.h>

#include "ofi.h"

enum { TCP_STAGING_BYTES = 9000, TCP_LEAD_BYTES = 15 << 10, TCP_SAVED_BYTES = 128 };
enum { EAGER_RUN_BYTES = 4 << 20 };

/* It lies in the transfer's `state`. */
typedef struct __attribute__((may_alias)) outgoing {
    STAILQ_ENTRY(outgoing) link;
    tutti_transfer_t *transfer;
    size_t posted; /* bytes */
    uint32_t sequence;
    int holds; /* one for each packet under way, and one until the last is posted */
    int error;
    bool announced;
} outgoing_t;

_Static_assert(sizeof(outgoing_t) <= sizeof((tutti_transfer_t *)0)->state, "it must fit");

static void release(outgoing_t *outgoing, int error)
{
    if (error != 0)
        outgoing->error = error;
    if (--outgoing->holds == 0)
        transfer_end(outgoing->transfer, outgoing->error);
}

/* The peer cannot get past a message that broke off, so one failure ends all traffic with it. */
static void lose(peer_t *peer, int error)
{
    if (error != 0 && !peer->lost) {
        peer->lost = error;
        receive_give_up(peer);
    }
}

/* A completed send must arrive even if this end closes at once. Over TCP the kernel sees to that;
 * elsewhere the completion waits for the peer's side. For the same reason nothing is injected
 * without a completion. */
static uint64_t flags_for(const ofi_t *ofi)
{
    return FI_COMPLETION | (ofi->provider.over_tcp ? FI_INJECT_COMPLETE : FI_TRANSMIT_COMPLETE);
}

static int post_head(ofi_t *ofi, const peer_t *peer, outgoing_t *owner, const header_t *header,
                     const void *payload, size_t bytes)
{
    packet_t *packet;
    int result = packet_take(ofi, HEAD_OUT, owner, &packet);

    if (result != 0)
        return result;

    struct iovec parts[] = {{&packet->header, sizeof *header}, {(void *)payload, bytes}};
    void *descriptors[] = {descriptor_of(packet), NULL};
    struct fi_msg message = {parts, descriptors, 1, peer->address, .context = packet};

    packet->header = *header;
    if (bytes > 0 && ofi->gathers) {
        message.iov_count++;
    } else if (bytes > 0) {
        tutti_copy_host(NULL, packet->payload, payload, bytes, 0);
        parts[0].iov_len += bytes;
    }

    bool inlined = sizeof *header + bytes <= ofi->provider.info->tx_attr->inject_size;
    excuse_leaks(true);
    result = (int)fi_sendmsg(ofi->provider.endpoint, &message,
                             flags_for(ofi) | (inlined ? FI_INJECT : 0));
    excuse_leaks(false);
    if (result != 0)
        packet_return(ofi, packet);
    return result;
}

/* How much of a message goes in its head.
 *
 * The TCP provider reads ahead, and would meet a body before its receive is posted, which costs a
 * copy of all of it. A head longer than what it reads ahead keeps the two apart.
 *
 * A receiver takes every head, and can hold a sender back only at a body, so a long run of short
 * messages has one now and then. Never a tiny one: 1.17's net sets that aside rather than stop, and
 * loses it if the connection closes. */
static size_t head_share(const ofi_t *ofi, const peer_t *peer, size_t bytes)
{
    if (bytes > ofi->eager_bytes)
        return ofi->provider.over_tcp ? MIN(TCP_LEAD_BYTES, ofi->eager_bytes) : 0;
    return peer->eager_run < EAGER_RUN_BYTES || bytes <= TCP_SAVED_BYTES ? bytes : 0;
}

static int announce(ofi_t *ofi, peer_t *peer, outgoing_t *outgoing)
{
    const tutti_transfer_t *transfer = outgoing->transfer;
    size_t bytes = head_share(ofi, peer, transfer->bytes);
    header_t header = {peer->key, transfer->tag, transfer->bytes, (uint32_t)ofi->self,
                       outgoing->sequence};
    int result = post_head(ofi, peer, outgoing, &header, transfer->buffer, bytes);

    if (result == 0) {
        outgoing->announced = true;
        outgoing->posted = bytes;
        peer->eager_run = bytes == transfer->bytes ? peer->eager_run + bytes : 0;
    }
    return result;
}

static int post_piece(ofi_t *ofi, const peer_t *peer, outgoing_t *outgoing)
{
    const tutti_transfer_t *transfer = outgoing->transfer;
    struct iovec part = {(char *)transfer->buffer + outgoing->posted,
                         MIN(transfer->bytes - outgoing->posted, ofi->piece_bytes)};
    packet_t *packet;
    int result = packet_take(ofi, PIECE_OUT, outgoing, &packet);

    if (result != 0)
        return result;
    result = packet_register(ofi, packet, part.iov_base, part.iov_len);
    if (result == 0) {
        void *descriptor = descriptor_of(packet);
        struct fi_msg_tagged message = {&part,
                                        &descriptor,
                                        1,
                                        peer->address,
                                        body_tag(ofi, ofi->self, outgoing->sequence),
                                        .context = packet};

        excuse_leaks(true);
        result = (int)fi_tsendmsg(ofi->provider.endpoint, &message, flags_for(ofi));
        excuse_leaks(false);
    }
    if (result == 0)
        outgoing->posted += part.iov_len;
    else
        packet_return(ofi, packet);
    return result;
}

/* A provider may connect to whatever its table holds, so a peer enters at the first send. */
static int look_up(ofi_t *ofi, peer_t *peer)
{
    if (peer->lost || peer->address != FI_ADDR_NOTAVAIL)
        return peer->lost;

    int inserted =
        fi_av_insert(ofi->provider.addresses, name_of(ofi, peer), 1, &peer->address, 0, NULL);
    return inserted == 1 ? 0 : inserted < 0 ? inserted : -FI_EADDRNOTAVAIL;
}

static bool post_queued(ofi_t *ofi, peer_t *peer)
{
    bool moved = false;

    for (outgoing_t *outgoing; (outgoing = STAILQ_FIRST(&peer->sends)); moved = true) {
        int result = look_up(ofi, peer);

        if (result == 0)
            result = outgoing->announced ? post_piece(ofi, peer, outgoing)
                                         : announce(ofi, peer, outgoing);
        if (result == -FI_EAGAIN && ofi->provider.over_tcp)
            result = knock_again(&peer->knock, name_of(ofi, peer), ofi->name_bytes);
        if (result == -FI_EAGAIN)
            return moved;
        knock_end(&peer->knock);
        outgoing->holds += result == 0;
        lose(peer, result);
        if (result != 0 || outgoing->posted == outgoing->transfer->bytes) {
            STAILQ_REMOVE_HEAD(&peer->sends, link);
            release(outgoing, result);
        }
    }
    TAILQ_REMOVE(&ofi->backlog, peer, backlog_link);
    return moved;
}

void send_start(void *context, tutti_transfer_t *transfer)
{
    ofi_t *ofi = context;
    peer_t *peer = &ofi->peers[transfer->peer];
    outgoing_t *outgoing = (outgoing_t *)transfer->state;
    bool first = STAILQ_EMPTY(&peer->sends);

    transfer->status = TUTTI_IN_PROGRESS;
    *outgoing = (outgoing_t){.transfer = transfer, .sequence = peer->next_sent++, .holds = 1};
    STAILQ_INSERT_TAIL(&peer->sends, outgoing, link);
    if (first) {
        TAILQ_INSERT_TAIL(&ofi->backlog, peer, backlog_link);
        post_queued(ofi, peer);
    }
}

bool send_backlog(ofi_t *ofi)
{
    bool moved = false;

    for (peer_t *peer = TAILQ_FIRST(&ofi->backlog), *next; peer; peer = next) {
        next = TAILQ_NEXT(peer, backlog_link);
        moved |= post_queued(ofi, peer);
    }
    return moved;
}

void send_completed(ofi_t *ofi, packet_t *packet, int error)
{
    outgoing_t *outgoing = packet->owner;

    if (!outgoing)
        ofi->peers[packet->header.tag].flushing = false;
    packet_return(ofi, packet);
    if (!outgoing)
        return;
    lose(&ofi->peers[outgoing->transfer->peer], error);
    release(outgoing, error);
}

/* Where a TCP provider's staging buffer is on after all, a close would drop the ends of completed
 * sends with it. A head too long for that buffer completes only once they are in the kernel, and
 * its receiver drops it for want of a key; its tag only tells this end whose it was. A peer that
 * has gone takes none, and is not waited for. */
void send_flushes(ofi_t *ofi)
{
    static const char padding[TCP_STAGING_BYTES];

    for (int i = 0; ofi->provider.over_tcp && i < ofi->peer_count; i++) {
        peer_t *peer = &ofi->peers[i];

        if (i != ofi->self && peer->address != FI_ADDR_NOTAVAIL && !peer->lost)
            peer->flushing = post_head(ofi, peer, NULL, &(header_t){.tag = (uint64_t)i}, padding,
                                       MIN(sizeof padding, ofi->eager_bytes)) == 0;
    }
}
