/* Tutti's defaults for UCX's settings, each with its reason. The user's variables win over them,
 * except where it says otherwise. */
#include "presets.h"

#include <stdio.h>
#include <stdlib.h>

#include "../locking.h"

typedef struct {
    const char *transport, *name;
    const char *value;   /* NULL: none in this case */
    const char *tied_to; /* another variable that, when set, also leaves this one to the user */
    bool overrides;      /* the user's variable */
} ucx_preset_t;

static bool is_older_than(unsigned minor_wanted)
{
    unsigned major, minor, release;

    ucp_get_version(&major, &minor, &release);
    return major == 1 && minor < minor_wanted;
}

/* Older releases know a transport's setting without its prefix, and newer ones only with it. */
static void apply(ucp_config_t *config, const ucx_preset_t *presets)
{
    for (const ucx_preset_t *preset = presets; preset->name; preset++) {
        char variable[64];
        int prefix = snprintf(variable, sizeof variable, "UCX_");

        snprintf(variable + prefix, sizeof variable - prefix, "%s%s", preset->transport,
                 preset->name);
        if (!preset->value || (getenv(variable) && !preset->overrides) ||
            (preset->tied_to && getenv(preset->tied_to)))
            continue;
        ucp_config_modify(config, variable + prefix, preset->value);
        if (*preset->transport)
            ucp_config_modify(config, preset->name, preset->value);
    }
}

/* Before 1.14, a UCX that was built with assertions aborts if an endpoint fails or closes while a
 * wire-up request or reply is queued on a lane that needs no wire-up itself: TCP, UD or DC. */
static bool aborts_amid_wire_up(void)
{
    return is_older_than(14);
}

static void apply_for_tcp(ucp_config_t *config, const tutti_tl_params_t *params)
{
    bool six = params->address.ss_family == AF_INET6 && !address_is_loopback(&params->address);
    const ucx_preset_t presets[] = {
        {"TCP_", "AF_PRIO", .value = six ? "inet6,inet" : NULL},
        /* From 1.16 on UCX passes over a bridge, even one that it is given. */
        {"TCP_", "BRIDGE_ENABLE", .value = is_older_than(16) ? NULL : "y"},
        /* listener.c picks the port. */
        {"TCP_", "PORT_RANGE", .value = params->first_port ? "0" : NULL, .overrides = true},
        /* Otherwise a send to a host that does not answer blocks, past any deadline. */
        {"TCP_", "CONN_NB", .value = "y"},
        /* Each segment costs a system call, and the default is 8 KiB. Four of these hold a slot. */
        {"TCP_", "TX_SEG_SIZE", .value = "264k", .tied_to = "UCX_TCP_RX_SEG_SIZE"},
        {"TCP_", "RX_SEG_SIZE", .value = "264k", .tied_to = "UCX_TCP_TX_SEG_SIZE"},
        /* Copying a message behind its header measures faster than gathering the two. */
        {"TCP_", "SENDV_THRESH", .value = "inf"},
        /* UCX aborts if one socket's event closes a socket whose event is in the same batch. */
        {"TCP_", "MAX_POLL", .value = "1"},
        /* A rendezvous adds a round trip and saves no copy, but a huge message is not buffered.
         * It wires its endpoint up. Without it the runtime still bounds what is unreceived. */
        {"", "RNDV_THRESH", .value = aborts_amid_wire_up() ? "inf" : "8m"},
        /* UCX completes a zero-copy send twice, and aborts, if the peer dies part-way through. */
        {"", "ZCOPY_THRESH", .value = "inf"},
        /* A kernel that gets bytes for a closed socket drops what it has yet to send from there.
         * And keepalive wires each endpoint up; see control.c. */
        {"", "KEEPALIVE_INTERVAL", .value = "inf"},
        {0},
    };

    apply(config, presets);
}

static void apply_for_rdma(ucp_config_t *config, const ucx_devices_t *devices)
{
    rlim_t limit = locking_limit();
    char cache_bytes[24];

    snprintf(cache_bytes, sizeof cache_bytes, "%ju", (uintmax_t)limit / 8);

    const ucx_preset_t presets[] = {
        /* UCX keeps every buffer pinned that it has seen, and a send fails at `ulimit -l`. */
        {"", "RCACHE_MAX_SIZE", .value = limit == RLIM_INFINITY ? NULL : cache_bytes,
         .tied_to = "UCX_IB_RCACHE_MAX_SIZE"},
        /* With RC lanes alone, a wire-up goes through a proxy that frees what is queued. Keepalive
         * would add a UD lane, and the wire-up would take that. The runtime sees a peer's end. */
        {"", "TLS", .value = aborts_amid_wire_up() ? "rc,cuda_copy,gdr_copy" : NULL},
        {"", "KEEPALIVE_INTERVAL", .value = aborts_amid_wire_up() ? "inf" : NULL,
         .overrides = true},
        /* Before 1.19 UCX reads a datagram's IP version where only Mellanox's cards put it, and so
         * drops all of IPv4 as meant for another. Soft-RoCE has made that check in the kernel. */
        {"", "UD_ETH_DGID_CHECK", .value = devices->soft_roce && is_older_than(19) ? "n" : NULL,
         .tied_to = "UCX_UD_VERBS_ETH_DGID_CHECK"},
        /* Soft-RoCE takes the default, 7, for no limit. A flush to a closed end would never end. */
        {"", "RC_RETRY_COUNT", .value = devices->soft_roce ? "6" : NULL,
         .tied_to = "UCX_RC_VERBS_RETRY_COUNT"},
        {0},
    };

    apply(config, presets);
}

void presets_apply(ucp_config_t *config, const tutti_tl_params_t *params,
                   const ucx_devices_t *devices)
{
    const ucx_preset_t presets[] = {
        /* devices.c has taken the user's list into account. */
        {"", "NET_DEVICES", .value = devices->names, .overrides = true},
        /* Shared memory is tl/shm's job, and UCX cannot tell which ends count as one host. */
        {"", "SHM_DEVICES", .value = ""},
        /* With this one UCX would start though it has no network, and reach nobody. */
        {"", "SELF_DEVICES", .value = ""},
        /* By default an early message of 1 KiB or more takes a buffer of a whole segment. */
        {"", "RX_MPOOL_SIZES", .value = "64,1k,8k,64k"},
        {0},
    };

    apply(config, presets);
    if (devices->rdma)
        apply_for_rdma(config, devices);
    else
        apply_for_tcp(config, params);
}
