/* Finds the peers that have work. A few that transfers wait for are read and written directly,
 * which spares a system call for each message. For all else there is an edge-triggered epoll set.
 */
#include <stdlib.h>
#include <sys/epoll.h>

#include "tcp.h"

#define CHECK_EVERY MICROSECONDS(1000000)

enum { MOST_POLLED_DIRECTLY = 3, TURNS_BEFORE_UNWATCHING = 256, EVENTS_AT_ONCE = 64 };

tcp_peer_t *peer_get(tcp_t *tcp, int index)
{
    tcp_peer_t *peer = tcp->peers[index];

    if (peer || tcp->failure)
        return tcp->failure ? NULL : peer;
    peer = tcp->peers[index] = calloc(1, sizeof *peer);
    if (!peer) {
        failure_of_all(tcp, ENOMEM, "");
        return NULL;
    }
    peer->index = index;
    peer->text = "";
    STAILQ_INIT(&peer->out.queue);
    set_listed(tcp, peer, KNOWN, true);
    return peer;
}

void peer_note_busy(tcp_t *tcp, tcp_peer_t *peer)
{
    set_listed(tcp, peer, BUSY,
               peer->streams[0] && (!STAILQ_EMPTY(&peer->out.queue) ||
                                    tutti_matcher_wants(tcp->matcher, peer->index, false)));
}

static void watch(tcp_t *tcp, tcp_peer_t *peer, const tutti_stream_t *stream)
{
    struct epoll_event event = {EPOLLIN | EPOLLOUT | EPOLLET, {.ptr = peer}};

    if (epoll_ctl(tcp->epoll, EPOLL_CTL_ADD, tutti_stream_descriptor(stream), &event) != 0)
        failure_of_all(tcp, ENOMEM, "");
}

/* The kernel tells the epoll set of every packet, which slows a short message by a few per cent. So
 * a stream that is polled directly for long leaves the set until that is next needed. */
static void note_direct_turn(tcp_t *tcp, tcp_peer_t *peer)
{
    if (peer->direct_turns == TURNS_BEFORE_UNWATCHING ||
        ++peer->direct_turns < TURNS_BEFORE_UNWATCHING)
        return;
    epoll_ctl(tcp->epoll, EPOLL_CTL_DEL, tutti_stream_descriptor(peer->streams[0]), NULL);
    set_listed(tcp, peer, UNWATCHED, true);
}

static void watch_all(tcp_t *tcp)
{
    FOR_EACH_PEER (peer, tcp, UNWATCHED) {
        watch(tcp, peer, peer->streams[0]);
        peer->direct_turns = 0;
        set_listed(tcp, peer, UNWATCHED, false);
    }
}

static void add_stream(tcp_t *tcp, tcp_peer_t *peer, int stripe, tutti_stream_t *stream)
{
    watch(tcp, peer, stream);
    peer->streams[stripe] = stream;
    while (peer->open_stripes < TUTTI_STRIPES_MAX && peer->streams[peer->open_stripes])
        peer->open_stripes++;
}

static void handle_event(tcp_t *tcp, const tutti_endpoint_event_t *event)
{
    if (event->peer < 0) {
        failure_of_all(tcp, event->error, "");
        return;
    }

    tcp_peer_t *peer = peer_get(tcp, event->peer);
    if (!peer)
        return;
    if (event->stripe == 0)
        peer->text = event->text;
    if (event->stream)
        add_stream(tcp, peer, event->stripe, event->stream);
    else if (event->stripe > 0)
        peer->failed_stripes |= 1U << event->stripe;
    else
        failure_of_peer(tcp, peer, event->error);
    set_listed(tcp, peer, READY, true);
    peer_note_busy(tcp, peer);
}

static inline bool take_events(tcp_t *tcp)
{
    bool any = false;

    for (tutti_endpoint_event_t event; tutti_endpoint_event(tcp->endpoint, &event); any = true)
        handle_event(tcp, &event);
    return any;
}

/* The reading comes first where it takes the peer off READY, and the writing may put it back. */
static bool serve(tcp_t *tcp, tcp_peer_t *peer, intake_t intake)
{
    bool moved = receive_advance(tcp, peer, intake);

    if (!STAILQ_EMPTY(&peer->out.queue))
        moved |= send_advance(tcp, peer);
    peer_note_busy(tcp, peer);
    return moved;
}

static void collect_ready(tcp_t *tcp)
{
    struct epoll_event events[EVENTS_AT_ONCE];

    watch_all(tcp);
    for (int i = epoll_wait(tcp->epoll, events, EVENTS_AT_ONCE, 0); i-- > 0;)
        if (events[i].data.ptr)
            set_listed(tcp, events[i].data.ptr, READY, true);
}

/* The kernel's keepalive does not run while bytes are on their way, and it would try to deliver
 * them for a quarter of an hour. */
static bool fail_unanswered(tcp_t *tcp)
{
    int64_t now = tutti_now();
    bool any = false;

    if (now - tcp->checked_at < CHECK_EVERY)
        return false;
    tcp->checked_at = now;
    FOR_EACH_PEER (peer, tcp, BUSY) {
        for (int stripe = 0; stripe < peer->open_stripes && !peer->in.error; stripe++) {
            if (tutti_stream_flow(peer->streams[stripe]).is_unanswered) {
                failure_of_peer(tcp, peer, ETIMEDOUT);
                any = true;
            }
        }
        peer_note_busy(tcp, peer);
    }
    return any;
}

bool progress_run(void *context, bool idle)
{
    tcp_t *tcp = context;
    intake_t intake = tcp->probed ? TAKE_ALL : idle || tcp->armed ? TAKE_SOME : TAKE_AWAITED;
    bool moved = take_events(tcp);

    if (intake == TAKE_AWAITED && tcp->lists[BUSY].count <= MOST_POLLED_DIRECTLY) {
        FOR_EACH_PEER (peer, tcp, BUSY) {
            if (serve(tcp, peer, intake)) {
                note_direct_turn(tcp, peer);
                moved = true;
            }
        }
    } else {
        collect_ready(tcp);
        moved |= take_events(tcp); /* that may have taken the edge of a newer one */
        FOR_EACH_PEER (peer, tcp, READY)
            moved |= serve(tcp, peer, intake);
        moved |= idle && fail_unanswered(tcp);
    }
    tcp->armed = tcp->probed = false;
    if (tcp->lists[MEASURED].count > 0)
        stripes_sample(tcp);
    return moved;
}

int progress_arm(void *context)
{
    tcp_t *tcp = context;

    watch_all(tcp);
    tcp->armed = true;
    return tcp->epoll;
}
