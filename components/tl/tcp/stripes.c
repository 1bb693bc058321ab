/* Decides when a peer's long messages need several sockets: when bytes queue up in one, though the
 * peer has room for them, and leave more slowly than a core could write them. It is then the
 * network that holds the flow back, as where it caps each flow, and more flows may get more. */
#include "tcp.h"

#define SAMPLE_EVERY MICROSECONDS(250)
#define SHORTEST_PIECE ((size_t)16 << 10)
#define LONG_BYTES ((size_t)64 << 10)
#define BYTES_A_CORE_WRITES_IN_A_NANOSECOND 2

/* Samples that show it, less those that show the opposite. */
enum { ENOUGH_EVIDENCE = 8 };

static void begin_striping(tcp_t *tcp, tcp_peer_t *peer)
{
    peer->striping.on = true;
    set_listed(tcp, peer, MEASURED, false);
    tutti_log(TUTTI_LOG_DEBUG, "tl/tcp stripes long messages to %s over up to %d sockets",
              peer->text, tcp->settings->stripes);
    for (int stripe = 1; stripe < tcp->settings->stripes; stripe++)
        tutti_endpoint_dial(tcp->endpoint, peer->index, stripe);
}

static void sample(tcp_t *tcp, tcp_peer_t *peer, int64_t elapsed)
{
    tutti_stream_flow_t before = peer->striping.flow, now = tutti_stream_flow(peer->streams[0]);
    uint64_t delivered = now.acknowledged - before.acknowledged;
    /* With several peers at once there are several flows already. */
    bool is_alone = 2 * tcp->lists[MEASURED].count <= tcp->settings->stripes;

    peer->striping.flow = now;
    if (before.backlog >= LONG_BYTES && delivered > 0) {
        bool is_slow = delivered < before.backlog && before.window_is_open && now.window_is_open &&
                       delivered < (uint64_t)elapsed * BYTES_A_CORE_WRITES_IN_A_NANOSECOND;

        peer->striping.evidence = MAX(peer->striping.evidence + (is_slow && is_alone ? 1 : -1), 0);
    }
    if (peer->striping.evidence >= ENOUGH_EVIDENCE)
        begin_striping(tcp, peer);
    else if (peer->out.error || (now.backlog < LONG_BYTES && STAILQ_EMPTY(&peer->out.queue)))
        set_listed(tcp, peer, MEASURED, false);
}

void stripes_sample(tcp_t *tcp)
{
    int64_t now = tutti_now(), elapsed = now - tcp->sampled_at;

    if (elapsed < SAMPLE_EVERY)
        return;
    tcp->sampled_at = now;
    FOR_EACH_PEER (peer, tcp, MEASURED)
        sample(tcp, peer, elapsed);
}

int stripes_for_frame(tcp_t *tcp, tcp_peer_t *peer, size_t bytes)
{
    if (bytes < LONG_BYTES || tcp->settings->stripes == 1)
        return 1;
    if (!peer->striping.on && tcp->settings->striping == STRIPING_ALWAYS) {
        begin_striping(tcp, peer);
    } else if (!peer->striping.on) {
        set_listed(tcp, peer, MEASURED, true);
        stripes_sample(tcp); /* a caller whose sends all end at once makes no progress call */
    }
    return peer->striping.on
               ? MIN(MIN(peer->open_stripes, tcp->settings->stripes), (int)(bytes / SHORTEST_PIECE))
               : 1;
}
