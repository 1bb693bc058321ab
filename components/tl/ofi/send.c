/* Sends each peer's messages in order, each fragment behind its head, as the provider takes them.
 */
#include <rdma/fi_tagged.h>
#include <sys/param.h>
#include <tutti/guard.h>
#include <tutti/mc.h>

#include "ofi.h"

enum { TCP_STAGING_BYTES = 9000, TCP_EAGER_BYTES = 15 << 10, TCP_FIRST_WINDOW_BYTES = 32 << 10 };

enum { LOSABLE_FRAGMENT_BYTES = 128 };

#define TCP_RETRANSMITTED_NS INT64_C(1000000000)

/* It lies in the transfer's `state`. */
typedef struct __attribute__((may_alias)) outgoing {
    STAILQ_ENTRY(outgoing) link;
    tutti_transfer_t *transfer;
    size_t posted;  /* bytes */
    int references; /* one for each packet under way, and one until the last is posted */
    bool failed, begun;
    bool announced; /* the next fragment, which has a slot kept for it */
} outgoing_t;

_Static_assert(sizeof(outgoing_t) <= TRANSFER_STATE_BYTES, "it must fit");

static void release(const ofi_t *ofi, outgoing_t *outgoing, int error)
{
    outgoing->failed |= error != 0;
    if (--outgoing->references == 0)
        transfer_end(ofi, outgoing->transfer, outgoing->failed);
}

/* A peer gets about half of what is free, so that one that does not poll holds up no other. */
static bool has_slots(const ofi_t *ofi, const ofi_peer_t *peer, size_t count)
{
    return ofi->send_slots >= count + peer->send_slots;
}

static void take_slots(ofi_t *ofi, ofi_peer_t *peer, size_t count)
{
    ofi->send_slots -= count;
    peer->send_slots += count;
}

static void return_slot(ofi_t *ofi, ofi_peer_t *peer)
{
    ofi->send_slots++;
    peer->send_slots--;
}

/* A completed send must arrive even if this end closes at once. Over TCP the kernel and the close
 * see to that; elsewhere the completion waits for the peer's side. For the same reason nothing is
 * injected without a completion. */
static uint64_t flags_for(const ofi_t *ofi, bool flushes)
{
    return FI_COMPLETION | (ofi->over_tcp && !flushes ? FI_INJECT_COMPLETE : FI_TRANSMIT_COMPLETE);
}

static int post_head(ofi_t *ofi, const ofi_peer_t *peer, outgoing_t *owner,
                     const ofi_header_t *header, const void *payload, size_t bytes)
{
    ofi_packet_t *packet;
    int result = packet_take(&ofi->packets, HEAD_OUT, owner, &packet);

    if (result != 0)
        return result;

    struct iovec parts[] = {{&packet->header, sizeof *header}, {(void *)payload, bytes}};
    void *descriptors[] = {descriptor_of(packet), NULL};
    struct fi_msg message = {parts, descriptors, 1, peer->address, .context = packet};

    packet->header = *header;
    if (bytes > 0 && ofi->packets.gathers) {
        message.iov_count++;
    } else if (bytes > 0) {
        tutti_copy_host(NULL, packet->payload, payload, bytes, 0);
        parts[0].iov_len += bytes;
    }

    bool inlined = sizeof *header + bytes <= ofi->inject_bytes;
    ignore_leaks(true);
    errno = 0;
    result = (int)fi_sendmsg(ofi->endpoint.ep, &message,
                             flags_for(ofi, !owner) | (inlined ? FI_INJECT : 0));
    ignore_leaks(false);
    if (result != 0) {
        result = shortage_of(ofi) ?: result;
        packet_return(&ofi->packets, packet);
    }
    return result;
}

/* How much of a message goes in its head.
 *
 * The TCP provider reads ahead, and would meet a body before its receive is posted, which costs a
 * copy of all of it. A head longer than what it reads ahead keeps the two apart.
 *
 * In libfabric 1.17 that provider also acknowledges a short fragment that has no receive yet, and
 * drops it if the sender then closes. So the head takes what would make the last fragment short. */
static size_t head_share(const ofi_t *ofi, const outgoing_t *outgoing)
{
    size_t bytes = outgoing->transfer->bytes;

    if (bytes <= ofi->packets.eager_bytes)
        return bytes;
    if (outgoing->begun)
        return 0;

    size_t eager = ofi->over_tcp ? MIN(TCP_EAGER_BYTES, ofi->packets.eager_bytes / 2) : 0;
    size_t last = (bytes - eager) % ofi->fragment_bytes;
    return last <= LOSABLE_FRAGMENT_BYTES ? MIN(eager + last, ofi->packets.eager_bytes) : eager;
}

/* The head's, and its fragment's if it has one. */
static size_t slots_for(const ofi_t *ofi, const outgoing_t *outgoing)
{
    return outgoing->transfer->bytes <= ofi->packets.eager_bytes ? 1 : 2;
}

static int announce(ofi_t *ofi, ofi_peer_t *peer, outgoing_t *outgoing)
{
    const tutti_transfer_t *transfer = outgoing->transfer;
    size_t bytes = head_share(ofi, outgoing);
    ofi_header_t header = {peer->key, transfer->tag, transfer->bytes, (uint32_t)ofi->self,
                           peer->next_sent};
    int result = post_head(ofi, peer, outgoing, &header, transfer->buffer, bytes);

    if (result != 0)
        return result;
    take_slots(ofi, peer, slots_for(ofi, outgoing));
    peer->next_sent++;
    peer->bytes_sent += sizeof header + transfer->bytes;
    if (peer->bytes_sent <= TCP_FIRST_WINDOW_BYTES)
        peer->last_sent = tutti_now();
    outgoing->begun = true;
    outgoing->posted += bytes;
    outgoing->announced = outgoing->posted < transfer->bytes;
    return 0;
}

static int post_fragment(ofi_t *ofi, const ofi_peer_t *peer, outgoing_t *outgoing)
{
    const tutti_transfer_t *transfer = outgoing->transfer;
    struct iovec part = {(char *)transfer->buffer + outgoing->posted,
                         MIN(transfer->bytes - outgoing->posted, ofi->fragment_bytes)};
    ofi_packet_t *packet;
    int result = packet_take(&ofi->packets, FRAGMENT_OUT, outgoing, &packet);

    if (result != 0)
        return result;
    result = packet_register(&ofi->packets, packet, part.iov_base, part.iov_len);
    if (result == 0) {
        void *descriptor = descriptor_of(packet);
        struct fi_msg_tagged message = {&part,
                                        &descriptor,
                                        1,
                                        peer->address,
                                        body_tag(ofi, peer->key, ofi->self, peer->next_sent - 1),
                                        .context = packet};

        ignore_leaks(true);
        errno = 0;
        result = (int)fi_tsendmsg(ofi->endpoint.ep, &message, flags_for(ofi, false));
        ignore_leaks(false);
    }
    if (result != 0) {
        result = shortage_of(ofi) ?: result;
        packet_return(&ofi->packets, packet);
        return result;
    }
    outgoing->posted += part.iov_len;
    outgoing->announced = false;
    return 0;
}

/* A provider may connect to whatever its table holds, so a peer enters at the first send. */
static int look_up(ofi_t *ofi, ofi_peer_t *peer)
{
    if (peer->lost || peer->address != FI_ADDR_NOTAVAIL)
        return peer->lost;

    tutti_guard_enter();
    errno = 0;
    int inserted =
        fi_av_insert(ofi->endpoint.addresses, name_of(ofi, peer), 1, &peer->address, 0, NULL);
    tutti_guard_leave();
    return inserted == 1 ? 0 : shortage_in_errno() ?: inserted < 0 ? inserted : -FI_EADDRNOTAVAIL;
}

static bool post_queued(ofi_t *ofi, ofi_peer_t *peer)
{
    bool moved = false;

    for (outgoing_t *outgoing; (outgoing = STAILQ_FIRST(&peer->sends)); moved = true) {
        int result = look_up(ofi, peer);

        if (result == 0 && !outgoing->announced && !has_slots(ofi, peer, slots_for(ofi, outgoing)))
            return moved;
        if (result == 0)
            result = outgoing->announced ? post_fragment(ofi, peer, outgoing)
                                         : announce(ofi, peer, outgoing);
        if (result == -FI_EAGAIN && ofi->over_tcp)
            result = connect_check_poll(&peer->check, name_of(ofi, peer), ofi->name_bytes);
        if (result == -FI_EAGAIN) {
            ofi->must_poll = true;
            return moved;
        }
        connect_check_end(&peer->check);
        if (result == 0)
            outgoing->references++;
        else
            failure_of_peer(ofi, peer, result);
        if (result != 0 && outgoing->announced)
            return_slot(ofi, peer);
        if (result != 0 || outgoing->posted == outgoing->transfer->bytes) {
            STAILQ_REMOVE_HEAD(&peer->sends, link);
            release(ofi, outgoing, result);
        }
    }
    TAILQ_REMOVE(&ofi->backlog, peer, backlog_link);
    return moved;
}

void send_start(void *context, tutti_transfer_t *transfer)
{
    ofi_t *ofi = context;
    ofi_peer_t *peer = &ofi->peers[transfer->peer];
    outgoing_t *outgoing = (outgoing_t *)transfer->state;
    bool first = STAILQ_EMPTY(&peer->sends);

    transfer->status = TUTTI_IN_PROGRESS;
    *outgoing = (outgoing_t){.transfer = transfer, .references = 1};
    STAILQ_INSERT_TAIL(&peer->sends, outgoing, link);
    if (first) {
        TAILQ_INSERT_TAIL(&ofi->backlog, peer, backlog_link);
        post_queued(ofi, peer);
    }
}

bool send_backlog(ofi_t *ofi)
{
    bool moved = false;

    for (ofi_peer_t *peer = TAILQ_FIRST(&ofi->backlog), *next; peer; peer = next) {
        next = TAILQ_NEXT(peer, backlog_link);
        moved |= post_queued(ofi, peer);
    }
    return moved;
}

ofi_peer_t *send_peer(const ofi_t *ofi, const ofi_packet_t *packet)
{
    const outgoing_t *outgoing = packet->owner;

    return &ofi->peers[outgoing ? (uint64_t)outgoing->transfer->peer : packet->header.tag];
}

void send_completed(ofi_t *ofi, ofi_packet_t *packet, int error)
{
    outgoing_t *outgoing = packet->owner;
    ofi_peer_t *peer = send_peer(ofi, packet);

    packet_return(&ofi->packets, packet);
    if (!outgoing) {
        peer->flushing = false;
        return;
    }
    return_slot(ofi, peer);
    if (error != 0)
        failure_of_peer(ofi, peer, error);
    release(ofi, outgoing, error);
}

/* A few bytes leave the kernel at once, whether or not the peer reads. */
static bool has_surely_arrived(const ofi_peer_t *peer)
{
    return peer->bytes_sent == 0 || (peer->bytes_sent <= TCP_FIRST_WINDOW_BYTES &&
                                     tutti_now() - peer->last_sent > TCP_RETRANSMITTED_NS);
}

/* A closed socket is reset by any byte from its peer, and drops what it has not sent yet. So does a
 * provider's staging buffer, where that is on after all. A last head, too long for that buffer,
 * completes only when the peer has read it, and so all before it. Its receiver drops it for want of
 * a key; its tag only tells this end whose it was. A peer that has gone takes none. */
void send_flushes(ofi_t *ofi)
{
    static const char padding[TCP_STAGING_BYTES];

    for (int i = 0; ofi->over_tcp && i < ofi->peer_count; i++) {
        ofi_peer_t *peer = &ofi->peers[i];

        if (i != ofi->self && !peer->lost && !has_surely_arrived(peer))
            peer->flushing = post_head(ofi, peer, NULL, &(ofi_header_t){.tag = (uint64_t)i},
                                       padding, MIN(sizeof padding, ofi->packets.eager_bytes)) == 0;
    }
}
