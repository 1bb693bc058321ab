/* tl/ucx's descriptor, the life of a context, and the registration of memory. */
#include <poll.h>
#include <stdlib.h>
#include <string.h>

#include "ucx.h"

enum { CLOSING_POLL_MS = 10 };

typedef struct {
    size_t slot_size;
} ucx_settings_t;

static const tutti_setting_t settings[] = {
    {"slot_size", TUTTI_SETTING_SIZE, TUTTI_SETTING_TEAM_WIDE, offsetof(ucx_settings_t, slot_size),
     "1m", .minimum = 4 << 10, .maximum = 64 << 20, .help = "The most that a rank sends at once."},
    {0},
};

static tutti_status_t out_of_memory(void)
{
    return tutti_fail_errno(ENOMEM, "tl/ucx cannot keep track of its peers");
}

/* UCX refuses while it has work, which the caller's next progress then finds. */
static int ucx_arm(void *context)
{
    ucx_t *ucx = context;

    if (ucx->shortage || ucx->losses)
        return -1;
    inside_ucx = &ucx->shortage;

    ucs_status_t status = ucp_worker_arm(ucx->worker);

    inside_ucx = NULL;
    return status == UCS_OK ? ucx->descriptor : -1;
}

static bool awaits_delivery(const ucx_t *ucx, int index)
{
    const ucx_peer_t *peer = &ucx->peers[index];

    if (!peer->endpoint || peer->lost || peer->drained || index == ucx->self)
        return false;
    return !ucx->rdma ||
           (UCS_PTR_IS_PTR(peer->flush) && ucp_request_check_status(peer->flush) == UCS_INPROGRESS);
}

static void await_events(ucx_t *ucx)
{
    if (!ucp_worker_progress(ucx->worker) && ucp_worker_arm(ucx->worker) == UCS_OK)
        poll(&(struct pollfd){ucx->descriptor, POLLIN, 0}, 1, CLOSING_POLL_MS);
    control_receive(ucx);
}

/* Waits until each peer has what it was sent, UCX's own replies included, or wants no more. A peer
 * says the latter in a disconnect, since its sockets stay open for as long as a child that it
 * forked holds them. Over TCP the answer to the disconnect stands in for a flush, in which UCX may
 * abort if the peer closes meanwhile. */
static void deliver(ucx_t *ucx, int64_t deadline)
{
    const ucp_request_param_t plain = {0};

    for (ucx_peer_t *peer = ucx->peers; peer < ucx->peers + ucx->peer_count; peer++) {
        if (!peer->endpoint || peer->lost || peer == &ucx->peers[ucx->self])
            continue;
        if (!peer->disconnect_sent)
            control_send_disconnect(peer);
        if (ucx->rdma)
            peer->flush = ucp_ep_flush_nbx(peer->endpoint, &plain);
    }
    for (int index = 0; index < ucx->peer_count; index++) {
        while (awaits_delivery(ucx, index) && tutti_now() < deadline && !ucx->shortage) {
            await_events(ucx);
            if (awaits_delivery(ucx, index) && ucx->is_futile && ucx->is_futile(ucx->owner, index))
                break;
        }
        release_request(ucx->peers[index].flush);
    }
}

static void close_endpoints(ucx_t *ucx, int64_t deadline)
{
    const ucp_request_param_t force = {.op_attr_mask = UCP_OP_ATTR_FIELD_FLAGS,
                                       .flags = UCP_EP_CLOSE_FLAG_FORCE};

    transfers_abandon(ucx);
    if (deadline != 0 && !ucx->shortage)
        deliver(ucx, deadline);
    control_cancel(ucx);
    for (int index = 0; index < ucx->peer_count; index++)
        if (ucx->peers[index].endpoint)
            release_request(ucp_ep_close_nbx(ucx->peers[index].endpoint, &force));
    if (ucx->own.address)
        ucp_worker_release_address(ucx->worker, ucx->own.address);
}

static void ucx_close(void *context, int64_t deadline)
{
    ucx_t *ucx = context;

    inside_ucx = &ucx->shortage;
    if (ucx->worker)
        close_endpoints(ucx, deadline);
    library_destroy_worker(ucx->library, ucx->ucp, ucx->worker);
    inside_ucx = NULL;
    free(ucx->addresses);
    free(ucx->peers);
    free(ucx);
}

static tutti_status_t query_worker(ucx_t *ucx)
{
    ucx->own.field_mask = UCP_WORKER_ATTR_FIELD_ADDRESS | UCP_WORKER_ATTR_FIELD_ADDRESS_FLAGS;
    ucx->own.address_flags = UCP_WORKER_ADDRESS_FLAG_NET_ONLY;
    inside_ucx = &ucx->shortage;

    ucs_status_t status = ucp_worker_get_efd(ucx->worker, &ucx->descriptor);
    if (status == UCS_OK)
        status = ucp_worker_query(ucx->worker, &ucx->own);
    inside_ucx = NULL;
    if (status == UCS_ERR_NO_MEMORY)
        ucx->shortage = ENOMEM;
    if (ucx->shortage)
        return tutti_fail_errno(ucx->shortage, "UCX cannot start");
    if (status != UCS_OK)
        return tutti_fail(
            TUTTI_ERR_SYSTEM,
            "UCX gives no address for its worker (%s); see why with TUTTI_LOG_LEVEL=info",
            ucs_status_string(status));
    if (ucx->own.address_length > TUTTI_TL_ADDRESS_MAX)
        return tutti_fail(TUTTI_ERR_CONFIG,
                          "UCX's address takes %zu bytes, and %d fit; name fewer devices in "
                          "UCX_NET_DEVICES",
                          ucx->own.address_length, TUTTI_TL_ADDRESS_MAX);
    return TUTTI_OK;
}

/* UCX starts on a device for which it has no transport, or only one for wiring up, as UCX_TLS may
 * have it. An endpoint to the worker's own address shows that there is a lane on the devices. */
static tutti_status_t check_lanes(ucx_t *ucx)
{
    bool reached = transfers_reach_self(ucx);

    if (ucx->shortage)
        return tutti_fail_errno(ucx->shortage, "UCX cannot start");
    if (!reached)
        return tutti_fail(TUTTI_ERR_CONFIG,
                          "UCX has no transport for messages on %s; check the UCX_* variables, and "
                          "see why with TUTTI_LOG_LEVEL=info",
                          ucx->library->devices.names);
    return TUTTI_OK;
}

/* UCX also lists CUDA's memory where it can only stage it, with copies that run on the device. */
static unsigned memory_reached(const ucx_t *ucx)
{
    ucp_context_attr_t attributes = {.field_mask = UCP_ATTR_FIELD_MEMORY_TYPES};

    if (!ucx->rdma || ucp_context_query(ucx->ucp, &attributes) != UCS_OK)
        return 0;
    return attributes.memory_types >> UCS_MEMORY_TYPE_CUDA & 1 ? 1U << TUTTI_MEMORY_CUDA : 0;
}

static tutti_status_t ucx_open(const tutti_tl_params_t *params, tutti_tl_traits_t *traits,
                               void **context)
{
    ucx_library_t *library = params->shared;

    if (params->peers > OWN_SOURCE)
        return tutti_fail(TUTTI_ERR_UNSUPPORTED, "it joins %d ranks at most", OWN_SOURCE);

    ucx_t *ucx = malloc(sizeof *ucx);
    if (!ucx)
        return out_of_memory();
    *ucx = (ucx_t){.library = library,
                   .self = params->self,
                   .peer_count = params->peers,
                   .peers = calloc((size_t)params->peers, sizeof(ucx_peer_t)),
                   .failed_accepts = failed_accepts,
                   .is_futile = params->is_futile,
                   .owner = params->owner,
                   .rdma = library->devices.rdma};

    tutti_status_t status =
        ucx->peers ? library_create_worker(library, params->peers, &ucx->ucp, &ucx->worker)
                   : out_of_memory();
    for (int index = 0; ucx->peers && index < params->peers; index++)
        ucx->peers[index].ucx = ucx;
    if (status == TUTTI_OK)
        status = query_worker(ucx) ?: check_lanes(ucx);
    if (status != TUTTI_OK) {
        ucx_close(ucx, 0);
        return status;
    }
    traits->slot_bytes = ((const ucx_settings_t *)params->settings)->slot_size;
    traits->depth = 2;
    /* TCP's figures are loopback's, and RDMA's those of a nominal 100 Gbit/s link. */
    traits->latency_ns = ucx->rdma ? 1500 : 4000;
    traits->message_ns = ucx->rdma ? 300 : 3500;
    traits->byte_ns = ucx->rdma ? 0.08 : 0.4;
    traits->memories = memory_reached(ucx);
    *context = ucx;
    return TUTTI_OK;
}

static size_t ucx_address(void *context, void *address)
{
    const ucx_t *ucx = context;

    memcpy(address, ucx->own.address, ucx->own.address_length);
    return ucx->own.address_length;
}

static tutti_status_t ucx_connect(void *context, const tutti_tl_address_t *addresses,
                                  int64_t deadline, uint64_t *domain)
{
    ucx_t *ucx = context;
    size_t total = 1;

    (void)deadline;
    for (int index = 0; index < ucx->peer_count; index++)
        total += addresses[index].length;

    char *next = ucx->addresses = malloc(total);
    if (!next)
        return out_of_memory();
    for (int index = 0; index < ucx->peer_count; index++) {
        if (addresses[index].length > 0)
            ucx->peers[index].address =
                memcpy(next, addresses[index].bytes, addresses[index].length);
        next += addresses[index].length;
    }
    *domain = ucx->library->devices.domain;
    return TUTTI_OK;
}

/* Transfers find the mapping in UCX's cache of registrations, and hold it there while they run. */
static tutti_status_t ucx_pin(void *context, void *buffer, size_t bytes, tutti_memory_t memory,
                              void **pin)
{
    ucx_t *ucx = context;
    ucp_mem_map_params_t params = {
        .field_mask = UCP_MEM_MAP_PARAM_FIELD_ADDRESS | UCP_MEM_MAP_PARAM_FIELD_LENGTH |
                      UCP_MEM_MAP_PARAM_FIELD_MEMORY_TYPE,
        .address = buffer,
        .length = bytes,
        .memory_type = memory == TUTTI_MEMORY_CUDA ? UCS_MEMORY_TYPE_CUDA : UCS_MEMORY_TYPE_HOST,
    };
    ucp_mem_h mapping;

    inside_ucx = &ucx->shortage;

    ucs_status_t status = ucp_mem_map(ucx->ucp, &params, &mapping);

    inside_ucx = NULL;
    if (status != UCS_OK)
        return tutti_fail(TUTTI_ERR_SYSTEM, "UCX cannot register %zu bytes: %s; see ulimit -l",
                          bytes, ucs_status_string(status));
    *pin = mapping;
    return TUTTI_OK;
}

static void ucx_unpin(void *context, void *pin)
{
    ucx_t *ucx = context;

    inside_ucx = &ucx->shortage;
    ucp_mem_unmap(ucx->ucp, pin);
    inside_ucx = NULL;
}

static const tutti_tl_t ucx_tl = {
    .component = {TUTTI_COMPONENT(tutti_tl_t, TUTTI_KIND_TL, "ucx", 40,
                                  "networks, through UCX: InfiniBand, RoCE and TCP"),
                  .settings = settings, .settings_size = sizeof(ucx_settings_t)},
    .open_shared = library_open,
    .close_shared = library_close,
    .open = ucx_open,
    .address = ucx_address,
    .connect = ucx_connect,
    .close = ucx_close,
    .send = transfers_send,
    .recv = transfers_recv,
    .probe = transfers_probe,
    .progress = transfers_progress,
    .arm = ucx_arm,
    .devices = devices_list,
    .cancel = transfers_cancel,
    .pin = ucx_pin,
    .unpin = ucx_unpin,
    .explain = transfers_explain,
    .drives_rdma = true,
};

TUTTI_RDMA_MODULE(&ucx_tl.component);
