/* Reads a peer's frames, and checks each header before it acts on it. */
#include <string.h>

#include "tcp.h"

/* Buffering a long message costs a copy, and a peer that runs ahead is soon caught up with. */
#define HOLD_TIME MICROSECONDS(500)

/* Each step below gives how many bytes it has taken, or 0 where it has had to stop: with EAGAIN if
 * a stream is empty, or with why the peer has failed. */
static size_t stop(int error)
{
    errno = error;
    return 0;
}

static size_t read_ahead(tcp_peer_t *peer)
{
    size_t held = peer->in.end - peer->in.start;

    memmove(peer->in.ahead, peer->in.ahead + peer->in.start, held);
    peer->in.start = 0;
    peer->in.end = held;

    ssize_t got =
        tutti_stream_read(peer->streams[0], peer->in.ahead + held, sizeof peer->in.ahead - held);
    peer->in.end += (size_t)MAX(got, 0);
    return (size_t)MAX(got, 0);
}

static bool is_valid(const tcp_peer_t *peer, frame_header_t header)
{
    return header.tag >> TUTTI_TL_TAG_BITS == 0 && header.stripes >= 1 &&
           header.stripes <= TUTTI_STRIPES_MAX &&
           (peer->in.done == 0 ||
            (header.tag == peer->in.header.tag && header.total == peer->in.header.total));
}

static size_t take_header(tcp_peer_t *peer)
{
    frame_header_t header;

    if (peer->in.end - peer->in.start < sizeof header)
        return read_ahead(peer);
    memcpy(&header, peer->in.ahead + peer->in.start, sizeof header);
    if (!is_valid(peer, header))
        return stop(EPROTO);
    peer->in.start += sizeof header;
    peer->in.header = header;
    peer->in.in_frame = true;
    return sizeof header;
}

/* `to` is NULL for bytes that their receive has no room for. */
static ssize_t read_piece(tcp_peer_t *peer, int stripe, void *to, size_t bytes)
{
    char dropped[READ_AHEAD_BYTES];

    if (stripe == 0 && peer->in.start < peer->in.end) {
        bytes = MIN(bytes, peer->in.end - peer->in.start);
        if (to)
            memcpy(to, peer->in.ahead + peer->in.start, bytes);
        peer->in.start += bytes;
        return (ssize_t)bytes;
    }
    if (!peer->streams[stripe]) { /* the peer has accepted it, and its answer is on the way */
        errno = peer->failed_stripes >> stripe & 1 ? ECONNRESET : EAGAIN;
        return -1;
    }
    return tutti_stream_read(peer->streams[stripe], to ? to : dropped,
                             to ? bytes : MIN(bytes, sizeof dropped));
}

static size_t take_piece(tcp_t *tcp, tcp_peer_t *peer)
{
    frame_header_t header = peer->in.header;
    piece_t piece = piece_at(header, peer->in.done);
    void *to;

    if (!tutti_matcher_place(tcp->matcher, peer->index, header.tag, header.total, &piece.bytes,
                             &to))
        return stop(ENOMEM);

    ssize_t got = piece.bytes > 0 ? read_piece(peer, piece.stripe, to, piece.bytes) : 0;
    if (got < 0)
        return 0;
    tutti_matcher_advance(tcp->matcher, peer->index, (size_t)got);
    peer->in.done += (size_t)got;
    peer->in.in_frame = !frame_ends_at(header.total, peer->in.done);
    if (peer->in.done == header.total)
        peer->in.done = 0;
    return (size_t)got ?: 1;
}

/* Once the time is up, all such messages are taken, until a receive waits for the peer again. */
static bool is_held(const tcp_t *tcp, tcp_peer_t *peer)
{
    if (!peer->in.in_frame || peer->in.header.total <= READ_AHEAD_BYTES || tcp->armed)
        return false;

    int64_t now = tutti_now();
    peer->in.held_since = peer->in.held_since ?: now;
    return now - peer->in.held_since < HOLD_TIME;
}

static bool takes(const tcp_t *tcp, tcp_peer_t *peer, intake_t intake)
{
    if (tutti_matcher_wants(tcp->matcher, peer->index, false)) {
        peer->in.held_since = 0;
        return true;
    }
    return intake != TAKE_AWAITED &&
           (intake == TAKE_ALL || tutti_matcher_wants(tcp->matcher, peer->index, true)) &&
           !is_held(tcp, peer);
}

/* It stops after a frame's worth, so that a fast sender cannot keep it here. The peer stays READY
 * until a stream has been found empty. */
bool receive_advance(tcp_t *tcp, tcp_peer_t *peer, intake_t intake)
{
    size_t taken = 0;

    if (!peer->streams[0] || peer->in.error) {
        set_listed(tcp, peer, READY, false);
        return false;
    }
    /* A caller that receives from this peer is about to post its next receive. */
    if (intake == TAKE_SOME && tutti_matcher_wants(tcp->matcher, peer->index, false))
        intake = TAKE_AWAITED;
    while (taken < FRAME_BYTES && takes(tcp, peer, intake)) {
        size_t step = peer->in.in_frame ? take_piece(tcp, peer) : take_header(peer);

        if (step == 0) {
            bool fails = errno != EAGAIN;

            if (fails)
                failure_of_peer(tcp, peer, errno);
            set_listed(tcp, peer, READY, false);
            return fails || taken > 0;
        }
        taken += step;
    }
    if (taken > 0)
        set_listed(tcp, peer, READY, true);
    return taken > 0;
}
