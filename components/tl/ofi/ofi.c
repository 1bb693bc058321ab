/* tl/ofi's descriptor, the life of a context, and the loop that reads its completions. */
#include "ofi.h"

#include <poll.h>
#include <rdma/fi_cm.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/random.h>

#include "choice.h"

enum { POSTED_HEADS = 16, COMPLETIONS_AT_ONCE = 32, NAME_MAX_BYTES = 256, CLOSING_POLL_MS = 10 };

typedef struct {
    size_t slot_size;
} ofi_settings_t;

static const tutti_setting_t settings[] = {
    {"slot_size", TUTTI_SETTING_SIZE, TUTTI_SETTING_TEAM_WIDE, offsetof(ofi_settings_t, slot_size),
     "1M", .minimum = 4 << 10, .maximum = 64 << 20, .help = "The most that a rank sends at once."},
    {0},
};

typedef struct {
    size_t eager_bytes;
    double latency_ns, message_ns, byte_ns;
} network_model_t;

/* The first is measured on loopback, where copying a head costs less than a second system call. The
 * second is typical of 100 Gbit/s. */
static const network_model_t tcp = {128 << 10, 3000, 4000, 0.25};
static const network_model_t hardware = {8 << 10, 2500, 300, 0.08};

/* Only as much of `name` travels as the provider has filled. */
typedef struct {
    uint64_t reach, key, eager_bytes, fragment_bytes;
    char name[NAME_MAX_BYTES];
} ofi_address_t;

static void dispatch(ofi_t *ofi, ofi_packet_t *packet, size_t length, int error)
{
    if (packet->role == HEAD_IN)
        receive_head(ofi, packet, length);
    else if (packet->role == FRAGMENT_IN)
        body_completed(ofi, packet, error);
    else
        send_completed(ofi, packet, error);
}

static bool read_failure(ofi_t *ofi)
{
    struct fi_cq_err_entry entry = {0};

    if (fi_cq_readerr(ofi->endpoint.queue, &entry, 0) != 1)
        return false;

    ofi_packet_t *packet = entry.op_context; /* NULL: it belongs to no operation of ours */
    ofi_peer_t *peer = !packet || packet->role == HEAD_IN ? NULL
                       : packet->role == FRAGMENT_IN      ? body_peer(ofi, packet)
                                                          : send_peer(ofi, packet);
    int error = failure_read(ofi, &entry, peer);

    if (packet)
        dispatch(ofi, packet, 0, error);
    return true;
}

static bool read_completions(ofi_t *ofi)
{
    struct fi_cq_msg_entry entries[COMPLETIONS_AT_ONCE];

    ignore_leaks(true);
    errno = 0;
    ssize_t count = fi_cq_read(ofi->endpoint.queue, entries, COMPLETIONS_AT_ONCE);
    ignore_leaks(false);
    if (count > 0)
        ofi->refusals.count = 0;

    int shortage = errno != 0 && errno != EAGAIN ? shortage_of(ofi) : 0;

    closed_connections_release();
    for (ssize_t i = 0; i < count; i++)
        dispatch(ofi, entries[i].op_context, entries[i].len, 0);
    if (shortage != 0)
        failure_of_all(ofi, shortage);
    return count == -FI_EAVAIL ? read_failure(ofi) : count > 0;
}

static bool ofi_progress(void *context, bool idle)
{
    ofi_t *ofi = context;
    bool moved = read_completions(ofi);

    ofi->must_poll = false;
    if (!TAILQ_EMPTY(&ofi->backlog))
        moved |= send_backlog(ofi);
    moved |= receive_advance(ofi, idle && !moved);
    return (ofi->last_polls > 0 && failure_advance(ofi)) || moved;
}

/* After a failure the descriptor may stay readable, for a connection that cannot be accepted. */
static int ofi_arm(void *context)
{
    const ofi_t *ofi = context;

    return ofi->must_poll || ofi->last_polls > 0 || ofi->failure ? -1
                                                                 : endpoint_arm(&ofi->endpoint);
}

static void abandon_dead_flushes(ofi_t *ofi)
{
    for (int i = 0; ofi->is_futile && i < ofi->peer_count; i++)
        if (ofi->peers[i].flushing && ofi->is_futile(ofi->owner, i))
            ofi->peers[i].flushing = false;
}

static void flush(ofi_t *ofi, int64_t deadline)
{
    int64_t asked = tutti_now();

    send_flushes(ofi);
    for (int i = 0; i < ofi->peer_count; i++) {
        for (int64_t now; ofi->peers[i].flushing && (now = tutti_now()) < deadline;) {
            if (now - asked >= CLOSING_POLL_MS * INT64_C(1000000)) {
                abandon_dead_flushes(ofi);
                asked = now;
            } else if (!ofi_progress(ofi, true)) {
                int descriptor = ofi_arm(ofi);

                poll(&(struct pollfd){descriptor, POLLIN, 0}, 1,
                     descriptor < 0 ? 1 : CLOSING_POLL_MS);
            }
        }
    }
}

/* Operations end before their regions do, except that a provider may refuse to close an endpoint
 * while regions are bound to it. No memory is freed until the endpoint has gone. */
static void ofi_close(void *context, int64_t deadline)
{
    ofi_t *ofi = context;

    if (deadline != 0)
        flush(ofi, deadline);
    for (ofi_peer_t *peer = TAILQ_FIRST(&ofi->backlog); peer; peer = TAILQ_NEXT(peer, backlog_link))
        connect_check_end(&peer->check);
    endpoint_stop(&ofi->endpoint);
    packet_pool_deregister(&ofi->packets);
    endpoint_stop(&ofi->endpoint);
    endpoint_close(&ofi->endpoint);
    receive_discard(ofi);
    packet_pool_free(&ofi->packets);
    buffer_pool_free(&ofi->buffers);
    for (int i = 0; ofi->peers && i < ofi->peer_count; i++)
        free(ofi->peers[i].detail);
    free(ofi->names);
    free(ofi->peers);
    free(ofi);
}

/* Heads take at most half of the receive queue, and fragments never take their slots. */
static int post_head_buffers(ofi_t *ofi)
{
    size_t count = MIN(POSTED_HEADS, ofi->endpoint.info->rx_attr->size / 2);
    ofi_packet_t *packets[POSTED_HEADS];

    for (size_t i = 0; i < count; i++) {
        int result = packet_take(&ofi->packets, HEAD_IN, NULL, &packets[i]);

        if (result != 0)
            return result;
    }
    ofi->receive_slots = ofi->endpoint.info->rx_attr->size - count;
    while (count > 0)
        packet_return(&ofi->packets, packets[--count]);
    receive_advance(ofi, false);
    return ofi->failure;
}

/* The scope of a link-local address is the number of an interface on the host that uses it. */
static void take_name(ofi_t *ofi, const ofi_peer_t *peer, const char *name)
{
    const struct sockaddr *own = offer_address(ofi->endpoint.info);
    char *kept = memcpy(name_of(ofi, peer), name, ofi->name_bytes);

    if (own && own->sa_family == AF_INET6 && ofi->name_bytes >= sizeof(struct sockaddr_in6))
        memcpy(kept + offsetof(struct sockaddr_in6, sin6_scope_id),
               &((const struct sockaddr_in6 *)own)->sin6_scope_id, sizeof(uint32_t));
}

static tutti_status_t ofi_connect(void *context, const tutti_tl_address_t *addresses,
                                  int64_t deadline, uint64_t *domain)
{
    ofi_t *ofi = context;

    (void)deadline;
    for (int i = 0; i < ofi->peer_count; i++) {
        ofi_peer_t *peer = &ofi->peers[i];
        ofi_address_t address = {0};

        if (addresses[i].length > 0)
            memcpy(&address, addresses[i].bytes, MIN(addresses[i].length, sizeof address));
        peer->lost = address.reach == ofi->reach ? 0 : -FI_ENETUNREACH;
        peer->given_up = peer->lost != 0;
        if (peer->lost)
            continue;
        peer->key = address.key;
        take_name(ofi, peer, address.name);
        ofi->packets.eager_bytes = MIN(ofi->packets.eager_bytes, address.eager_bytes);
        ofi->fragment_bytes = MIN(ofi->fragment_bytes, address.fragment_bytes);
    }

    int result = post_head_buffers(ofi);
    if (result != 0)
        return tutti_fail_errno(-result,
                                "tl/ofi cannot allocate its buffers, or lock them (`ulimit -l`)");
    *domain = ofi->reach;
    return TUTTI_OK;
}

static size_t ofi_address(void *context, void *bytes)
{
    const ofi_t *ofi = context;
    ofi_address_t address = {ofi->reach, ofi->key, ofi->packets.eager_bytes, ofi->fragment_bytes,
                             ""};
    size_t length = offsetof(ofi_address_t, name) + ofi->name_bytes;

    memcpy(address.name, name_of(ofi, &ofi->peers[ofi->self]), ofi->name_bytes);
    memcpy(bytes, &address, length);
    return length;
}

static tutti_status_t make_peers(ofi_t *ofi)
{
    char name[NAME_MAX_BYTES] = "";
    size_t length = sizeof name;
    int result = fi_getname(&ofi->endpoint.ep->fid, name, &length);

    if (result != 0)
        return tutti_fail(TUTTI_ERR_SYSTEM, "libfabric gives no address for its endpoint: %s",
                          fi_strerror(-result));
    /* Only addresses that are text differ in length. */
    ofi->name_bytes = ofi->endpoint.info->addr_format == FI_ADDR_STR ? sizeof name : length;
    ofi->names = calloc((size_t)ofi->peer_count, ofi->name_bytes);
    ofi->peers = calloc((size_t)ofi->peer_count, sizeof *ofi->peers);
    if (!ofi->names || !ofi->peers)
        return tutti_fail_errno(ENOMEM, "tl/ofi cannot start");
    memcpy(name_of(ofi, &ofi->peers[ofi->self]), name, length);
    for (int i = 0; i < ofi->peer_count; i++) {
        ofi->peers[i].address = FI_ADDR_NOTAVAIL;
        STAILQ_INIT(&ofi->peers[i].sends);
        TAILQ_INIT(&ofi->peers[i].receives);
        STAILQ_INIT(&ofi->peers[i].unfetched);
    }
    return TUTTI_OK;
}

static void adopt_limits(ofi_t *ofi, const network_model_t *network)
{
    const struct fi_info *info = ofi->endpoint.info;

    ofi->fragment_bytes = offer_longest_fragment(info);
    packet_pool_init(&ofi->packets, &ofi->endpoint,
                     MIN(network->eager_bytes, ofi->fragment_bytes - sizeof(ofi_header_t)));
    /* With that flag ofi_rxd drops a send's context, which its completion then lacks. */
    ofi->inject_bytes =
        strstr(info->fabric_attr->prov_name, "ofi_rxd") ? 0 : info->tx_attr->inject_size;
    ofi->send_slots = info->tx_attr->size;
    ofi->tag_mask = offer_tag_mask(info);
}

static tutti_status_t ofi_open(const tutti_tl_params_t *params, tutti_tl_traits_t *traits,
                               void **context)
{
    provider_t *provider = params->shared;
    uint64_t key;

    if (params->peers > 1 << SOURCE_BITS)
        return tutti_fail(TUTTI_ERR_UNSUPPORTED, "tl/ofi joins %d ranks at most", 1 << SOURCE_BITS);
    if (getentropy(&key, sizeof key) != 0)
        return tutti_fail(TUTTI_ERR_SYSTEM, "the system gives no random bytes: %m");

    ofi_t *ofi = malloc(sizeof *ofi);
    if (!ofi)
        return tutti_fail_errno(ENOMEM, "tl/ofi cannot start");
    *ofi = (ofi_t){.over_tcp = provider->over_tcp,
                   .reach = offer_reach(provider->info, params->host),
                   .key = key | 1,
                   .self = params->self,
                   .peer_count = params->peers,
                   .is_futile = params->is_futile,
                   .owner = params->owner};
    TAILQ_INIT(&ofi->backlog);
    TAILQ_INIT(&ofi->incoming);
    TAILQ_INIT(&ofi->sources);
    STAILQ_INIT(&ofi->out_of_order);

    tutti_status_t status = endpoint_open(&ofi->endpoint, provider, params->peers);
    if (status == TUTTI_OK)
        status = make_peers(ofi);
    if (status != TUTTI_OK) {
        ofi_close(ofi, 0);
        return status;
    }

    const network_model_t *network = ofi->over_tcp ? &tcp : &hardware;
    adopt_limits(ofi, network);
    traits->slot_bytes = ((const ofi_settings_t *)params->settings)->slot_size;
    traits->depth = 2;
    traits->latency_ns = network->latency_ns;
    traits->message_ns = network->message_ns;
    traits->byte_ns = network->byte_ns;
    *context = ofi;
    return TUTTI_OK;
}

static tutti_status_t ofi_pin(void *context, void *buffer, size_t bytes, tutti_memory_t memory,
                              void **pin)
{
    (void)memory;
    return packet_pool_pin(&((ofi_t *)context)->packets, buffer, bytes, pin);
}

static const tutti_tl_t ofi_tl = {
    .component = {TUTTI_COMPONENT(tutti_tl_t, TUTTI_KIND_TL, "ofi", 50,
                                  "networks, through libfabric"),
                  .settings = settings, .settings_size = sizeof(ofi_settings_t)},
    .open_shared = provider_open,
    .close_shared = provider_close,
    .open = ofi_open,
    .address = ofi_address,
    .connect = ofi_connect,
    .close = ofi_close,
    .send = send_start,
    .recv = receive_start,
    .probe = receive_probe,
    .progress = ofi_progress,
    .arm = ofi_arm,
    .devices = choice_devices,
    .cancel = receive_cancel,
    .pin = ofi_pin,
    .unpin = packet_pool_unpin,
    .explain = transfer_explain,
    .drives_rdma = true,
};

TUTTI_RDMA_MODULE(&ofi_tl.component);
