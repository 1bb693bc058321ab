/* tl/tcp's descriptor, the life of a context, and its receives. */
#include "tcp.h"

#include <stdlib.h>
#include <sys/epoll.h>
#include <unistd.h>

#define ASK_EVERY MICROSECONDS(10000)

static const char *const stripings[] = {"auto", "always", NULL};

static const tutti_setting_t settings[] = {
    {"slot_size", TUTTI_SETTING_SIZE, TUTTI_SETTING_TEAM_WIDE, offsetof(tcp_settings_t, slot_size),
     "2M", .minimum = 4 << 10, .maximum = 64 << 20, .help = "The most that a rank sends at once."},
    {"stripes", TUTTI_SETTING_INT, 0, offsetof(tcp_settings_t, stripes), "8", .minimum = 1,
     .maximum = TUTTI_STRIPES_MAX, .help = "The most sockets over which a long message is sent."},
    {"striping", TUTTI_SETTING_CHOICE, 0, offsetof(tcp_settings_t, striping), "auto",
     .choices = stripings,
     .help = "When to use them. With auto, once the network proves to hold one socket back."},
    {0},
};

/* ---- Receives ---- */

static void tcp_recv(void *context, tutti_transfer_t *transfer)
{
    tcp_t *tcp = context;
    tcp_peer_t *peer = tcp->peers[transfer->peer];
    int error = tcp->failure ?: peer ? peer->in.error : 0;

    tutti_matcher_recv(tcp->matcher, transfer);
    if (error != 0)
        fail_receives(tcp, transfer->peer, error);
    if (peer)
        peer_note_busy(tcp, peer);
}

static bool tcp_cancel(void *context, tutti_transfer_t *transfer)
{
    tcp_t *tcp = context;
    bool cancelled = tutti_matcher_cancel(tcp->matcher, transfer);

    if (tcp->peers[transfer->peer])
        peer_note_busy(tcp, tcp->peers[transfer->peer]);
    return cancelled;
}

/* The message that is sought may lie in any stream, behind any amount of others. */
static int tcp_probe(void *context, uint64_t tag)
{
    tcp_t *tcp = context;
    int peer = tutti_matcher_probe(tcp->matcher, tag);

    if (peer < 0 && tcp->failure)
        return tcp->last_probed = (tcp->last_probed + 1) % tcp->peer_count;
    tcp->probed |= peer < 0;
    return peer;
}

/* ---- Closing ---- */

/* What comes meanwhile is dropped, lest two ends that close wait for each other to read. A peer
 * that has ended its stream wants nothing more, and one that is out of reach gets nothing more. */
static bool is_delivered(tutti_stream_t *stream)
{
    char dropped[16 << 10];
    ssize_t got = 1;

    for (size_t done = 0; got > 0 && done < FRAME_BYTES; done += (size_t)got)
        got = tutti_stream_read(stream, dropped, sizeof dropped);
    if (got < 0 && errno != EAGAIN && errno != ESHUTDOWN)
        return true;

    tutti_stream_flow_t flow = tutti_stream_flow(stream);
    return flow.backlog <= 1 || flow.is_unanswered;
}

static bool has_undelivered(tcp_peer_t *peer)
{
    bool any = false;

    for (int stripe = 0; stripe < peer->open_stripes && !peer->out.error; stripe++)
        any |= !is_delivered(peer->streams[stripe]);
    return any;
}

/* A kernel that gets bytes for a closed socket drops what it has yet to deliver from it, so a close
 * waits until the peers' kernels have it all. No event tells of that. */
static void deliver(tcp_t *tcp, int64_t deadline)
{
    int64_t asked_at = tutti_now();
    int descriptor = progress_arm(tcp);

    FOR_EACH_PEER (peer, tcp, KNOWN) {
        for (int stripe = 0; stripe < peer->open_stripes; stripe++)
            tutti_stream_shutdown(peer->streams[stripe]);
        set_listed(tcp, peer, BUSY, true);
    }
    for (int64_t now; tcp->lists[BUSY].count > 0 && (now = tutti_now()) < deadline;) {
        bool asks = tcp->is_futile && now - asked_at >= ASK_EVERY;
        struct epoll_event events[16];

        asked_at = asks ? now : asked_at;
        FOR_EACH_PEER (peer, tcp, BUSY)
            set_listed(tcp, peer, BUSY,
                       has_undelivered(peer) && !(asks && tcp->is_futile(tcp->owner, peer->index)));
        if (tcp->lists[BUSY].count > 0)
            epoll_wait(descriptor, events, sizeof events / sizeof *events, 1);
    }
}

static void tcp_close(void *context, int64_t deadline)
{
    tcp_t *tcp = context;

    if (deadline != 0)
        deliver(tcp, deadline);
    if (tcp->epoll >= 0)
        close(tcp->epoll);
    tutti_endpoint_close(tcp->endpoint);
    tutti_matcher_destroy(tcp->matcher);
    FOR_EACH_PEER (peer, tcp, KNOWN)
        free(peer);
    free(tcp->peers);
    free(tcp);
}

/* ---- Opening ---- */

static tutti_status_t start(tcp_t *tcp, const tutti_tl_params_t *params)
{
    if (!tcp->peers || !tcp->matcher)
        return tutti_fail_errno(ENOMEM, "tl/tcp cannot start");

    tutti_status_t status = tutti_endpoint_open(params, &tcp->endpoint);
    if (status == TUTTI_OK &&
        ((tcp->epoll = epoll_create1(EPOLL_CLOEXEC)) < 0 ||
         epoll_ctl(tcp->epoll, EPOLL_CTL_ADD, tutti_endpoint_descriptor(tcp->endpoint),
                   &(struct epoll_event){.events = EPOLLIN | EPOLLET}) != 0))
        return tutti_fail_errno(errno, "tl/tcp cannot make an epoll set");
    return status;
}

static tutti_status_t tcp_open(const tutti_tl_params_t *params, tutti_tl_traits_t *traits,
                               void **context)
{
    tcp_t *tcp = malloc(sizeof *tcp);

    if (!tcp)
        return tutti_fail_errno(ENOMEM, "tl/tcp cannot start");
    *tcp = (tcp_t){.settings = params->settings,
                   .self = params->self,
                   .peer_count = params->peers,
                   .peers = calloc((size_t)params->peers, sizeof(tcp_peer_t *)),
                   .matcher = tutti_matcher_create(params->peers),
                   .epoll = -1,
                   .last_probed = -1,
                   .is_futile = params->is_futile,
                   .owner = params->owner};

    tutti_status_t status = start(tcp, params);
    if (status != TUTTI_OK) {
        tcp_close(tcp, 0);
        return status;
    }
    traits->slot_bytes = tcp->settings->slot_size;
    traits->depth = 2;
    traits->latency_ns = 3000;
    traits->message_ns = 4000;
    traits->byte_ns = 0.25;
    traits->core_byte_ns = params->encrypts ? 0.8 : 0;
    *context = tcp;
    return TUTTI_OK;
}

static size_t tcp_address(void *context, void *address)
{
    return tutti_endpoint_address(((tcp_t *)context)->endpoint, address);
}

static tutti_status_t tcp_connect(void *context, const tutti_tl_address_t *addresses,
                                  int64_t deadline, uint64_t *domain)
{
    (void)deadline;
    return tutti_endpoint_connect(((tcp_t *)context)->endpoint, addresses, domain);
}

static const tutti_tl_t tcp_tl = {
    .component = {TUTTI_COMPONENT(tutti_tl_t, TUTTI_KIND_TL, "tcp", 30,
                                  "TCP, authenticated and encrypted"),
                  .settings = settings, .settings_size = sizeof(tcp_settings_t)},
    .open_shared = tutti_connector_open,
    .close_shared = tutti_connector_close,
    .open = tcp_open,
    .address = tcp_address,
    .connect = tcp_connect,
    .close = tcp_close,
    .send = send_start,
    .recv = tcp_recv,
    .probe = tcp_probe,
    .progress = progress_run,
    .arm = progress_arm,
    .devices = tutti_interface_names,
    .cancel = tcp_cancel,
    .explain = transfer_explain,
};

TUTTI_MODULE(&tcp_tl.component);
