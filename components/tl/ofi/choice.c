/* Chooses among what libfabric offers: a provider, and one of its devices or interfaces. */
#include <ifaddrs.h>
#include <netinet/in.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <tutti/guard.h>

#include "packet.h"

#define API_VERSION FI_VERSION(1, 9)
#define LEAST_TAG_MASK ((UINT64_C(1) << (SOURCE_BITS + 16)) - 1)

enum { ONLY_IF_ASKED = 1, TCP_LAYERED, TCP, HARDWARE };

typedef struct {
    const char *prefix;
    int priority;
    sharing_t sharing; /* the most that it may */
    bool one_host;
    uint32_t before; /* the first release to which the row does not apply, or 0 */
} known_provider_t;

/* By the start of a provider's name; the first match counts. provider.h has the rule of sharing. */
static const known_provider_t known_providers[] = {
    /* In 1.17, reading one endpoint's events drives every domain of the fabric. */
    {"net;", TCP_LAYERED, SHARES_CHOICE, false, 0},
    {"tcp;", TCP_LAYERED, SHARES_CHOICE, false, 0},
    /* A domain has one lock and one epoll set, so any team's poll would drive and wake all others.
     * And a socket that leaked_sockets.h tells of would there lead to a freed endpoint. */
    {"net", TCP, SHARES_FABRIC, false, 0},
    {"tcp", TCP, SHARES_FABRIC, false, 0},
    {"sockets", ONLY_IF_ASKED, SHARES_FABRIC, false, 0}, /* one progress engine */
    {"shm", ONLY_IF_ASKED, SHARES_DOMAIN, true, 0},
    {"sm2", ONLY_IF_ASKED, SHARES_DOMAIN, true, 0},
    {"udp", ONLY_IF_ASKED, SHARES_DOMAIN, false, 0},
    /* It offers itself on any Ethernet, over sockets. Both drop locks for FI_THREAD_DOMAIN alone.
     */
    {"psm3", ONLY_IF_ASKED, SHARES_FABRIC, false, 0},
    {"psm", HARDWARE, SHARES_FABRIC, false, 0},
    {"verbs", HARDWARE, SHARES_DOMAIN, false, FI_VERSION(1, 19)},
    {"verbs", HARDWARE, SHARES_FABRIC, false, 0}, /* one lock for all of a domain's transfers */
    {"efa", HARDWARE, SHARES_FABRIC, false, 0},   /* likewise */
    {"cxi", HARDWARE, SHARES_FABRIC, false, 0},   /* a lock at each look-up of an address */
    {"lnx", HARDWARE, SHARES_FABRIC, false, 0},   /* it is made of those above */
    {"ucx", HARDWARE, SHARES_FABRIC, false, 0},   /* a domain's UCP context is not thread-safe */
    {"", HARDWARE, SHARES_DOMAIN, false, 0},
};

static const known_provider_t *row_of(const struct fi_info *info)
{
    const known_provider_t *row = known_providers;

    while (strncmp(info->fabric_attr->prov_name, row->prefix, strlen(row->prefix)) != 0 ||
           (row->before && fi_version() >= row->before))
        row++;
    return row;
}

/* libfabric reads its variables once for the process, so these must be harmless to an MPI in it. */
static const struct {
    const char *name, *value;
    uint32_t since;
} presets[] = {
    /* Else a send may complete with its last bytes still in that buffer, where they stay, and the
     * peer waits, until the sender is next polled. */
    {"FI_NET_STAGING_SBUF_SIZE", "0", 0},
    {"FI_TCP_STAGING_SBUF_SIZE", "0", 0},
    /* Each domain keeps 1,024 buffers of this size, by default 16 KiB, for unexpected messages. */
    {"FI_TCP_MAX_RX_SIZE", "512", FI_VERSION(1, 20)},
};

static int list_infos(enum fi_threading threading, struct fi_info **list)
{
    for (size_t i = 0; i < sizeof presets / sizeof *presets; i++)
        if (fi_version() >= presets[i].since &&
            !tutti_guard_preset(presets[i].name, presets[i].value))
            return -FI_ENOMEM;

    struct fi_info *hints = fi_allocinfo();
    if (!hints)
        return -FI_ENOMEM;
    hints->caps = FI_MSG | FI_TAGGED;
    hints->mode = FI_CONTEXT | FI_CONTEXT2;
    hints->ep_attr->type = FI_EP_RDM;
    hints->tx_attr->msg_order = hints->rx_attr->msg_order = FI_ORDER_SAS;
    hints->domain_attr->threading = threading;
    hints->domain_attr->control_progress = hints->domain_attr->data_progress = FI_PROGRESS_MANUAL;
    hints->domain_attr->resource_mgmt = FI_RM_ENABLED;
    hints->domain_attr->mr_mode =
        FI_MR_LOCAL | FI_MR_ENDPOINT | FI_MR_PROV_KEY | FI_MR_VIRT_ADDR | FI_MR_ALLOCATED;

    int result = fi_getinfo(API_VERSION, NULL, NULL, 0, hints, list);
    fi_freeinfo(hints);
    return result;
}

/* The format's leading zeros are bits that the provider does not match on. */
uint64_t provider_tag_mask(const struct fi_info *info)
{
    uint64_t format = info->ep_attr->mem_tag_format;

    return format ? UINT64_MAX >> __builtin_clzll(format) : UINT64_MAX;
}

/* NULL where the provider's addresses are of its own kind. */
static const struct sockaddr *ip_address(const struct fi_info *info)
{
    uint32_t format = info->addr_format;

    return format == FI_SOCKADDR || format == FI_SOCKADDR_IN || format == FI_SOCKADDR_IN6
               ? info->src_addr
               : NULL;
}

static bool same_host_address(const struct sockaddr *left, const struct sockaddr *right)
{
    if (!left || !right || left->sa_family != right->sa_family)
        return false;
    if (left->sa_family == AF_INET)
        return ((const struct sockaddr_in *)left)->sin_addr.s_addr ==
               ((const struct sockaddr_in *)right)->sin_addr.s_addr;
    return left->sa_family == AF_INET6 &&
           IN6_ARE_ADDR_EQUAL(&((const struct sockaddr_in6 *)left)->sin6_addr,
                              &((const struct sockaddr_in6 *)right)->sin6_addr);
}

/* Higher is better, and 0 will not do. TUTTI_IFACE has no say over a device without an IP address.
 */
static int merit(const struct fi_info *info, const struct ifaddrs *interfaces, const char *filter)
{
    const char *asked = getenv("FI_PROVIDER");
    const struct sockaddr *address = ip_address(info);
    int priority = row_of(info)->priority, best = address ? 0 : 1;

    if ((priority == ONLY_IF_ASKED && (!asked || !*asked || *asked == '^')) ||
        provider_tag_mask(info) < LEAST_TAG_MASK ||
        info->ep_attr->max_msg_size <= sizeof(ofi_header_t) || info->rx_attr->size < 2 ||
        info->tx_attr->size < 2)
        return 0;
    for (const struct ifaddrs *at = interfaces; at && best == 0; at = at->ifa_next)
        if (same_host_address(address, at->ifa_addr))
            best = tutti_interface_merit(filter, at);
    return best ? priority << 16 | best : 0;
}

static bool is_loopback(const struct sockaddr *address)
{
    if (address->sa_family == AF_INET6)
        return IN6_IS_ADDR_LOOPBACK(&((const struct sockaddr_in6 *)address)->sin6_addr);
    return ntohl(((const struct sockaddr_in *)address)->sin_addr.s_addr) >> 24 == IN_LOOPBACKNET;
}

static uint64_t mix(uint64_t hash, uint64_t value)
{
    return (hash ^ value) * UINT64_C(0x100000001B3);
}

uint64_t provider_reach(const provider_t *provider, uint64_t host)
{
    const struct fi_info *info = provider->info;
    const struct sockaddr *address = ip_address(info);
    uint64_t hash = mix(row_of(info)->one_host ? host : 1, info->addr_format);

    for (const char *letter = info->fabric_attr->prov_name; *letter; letter++)
        hash = mix(hash, (uint64_t)*letter);
    hash = mix(hash, address ? address->sa_family : 0);
    hash = mix(hash, address && is_loopback(address) ? tutti_loopback_key() : 0);
    hash = mix(hash, info->ep_attr->protocol);
    return mix(hash, provider_tag_mask(info)) | UINT64_C(1) << 63;
}

static tutti_status_t refuse(const char *filter)
{
    const char *asked = getenv("FI_PROVIDER");

    return tutti_fail(TUTTI_ERR_CONFIG,
                      "libfabric has no provider of reliable tagged messages here (FI_PROVIDER is "
                      "%s, TUTTI_IFACE is %s); FI_LOG_LEVEL=info shows why",
                      asked ? asked : "unset", filter ? filter : "unset");
}

/* The kernel's name, where the provider knows it. */
static const char *device_name(const struct fi_info *info)
{
    const struct fi_device_attr *device = info->nic ? info->nic->device_attr : NULL;

    return device && device->name ? device->name : info->domain_attr->name;
}

static void add_name(const char *name, char *names, size_t bytes)
{
    size_t used = strlen(names);

    if ((used == 0 || !tutti_filter_allows(names, name)) && used + strlen(name) + 1 < bytes)
        snprintf(names + used, bytes - used, "%s%s", used ? "," : "", name);
}

/* Finds the first entry with the most merit, on the device `only` if that is given, and names the
 * devices of all that are as good. */
static tutti_status_t choose_info(const char *filter, const char *only, enum fi_threading threading,
                                  struct fi_info **copy, char *names, size_t bytes)
{
    struct fi_info *list, *chosen = NULL;
    struct ifaddrs *interfaces;
    tutti_status_t status = provider_check_limits(FABRIC_DESCRIPTORS + ENDPOINT_DESCRIPTORS);

    if (status != TUTTI_OK)
        return status;

    errno = 0;
    int result = list_infos(threading, &list), best = 0,
        shortage = result ? shortage_in_errno() : 0;
    if (shortage != 0)
        return tutti_fail_errno(-shortage, "libfabric cannot list its providers");
    if (result == -FI_ENODATA)
        return refuse(filter);
    if (result != 0)
        return tutti_fail(TUTTI_ERR_SYSTEM, "libfabric cannot list its providers: %s",
                          fi_strerror(-result));
    if (getifaddrs(&interfaces) != 0) {
        status = tutti_fail_errno(errno, "cannot list the network interfaces");
        fi_freeinfo(list);
        return status;
    }
    for (struct fi_info *info = list; info; info = info->next) {
        int value =
            only && strcmp(only, device_name(info)) != 0 ? 0 : merit(info, interfaces, filter);

        if (value > best) {
            best = value;
            chosen = info;
            names[0] = '\0';
        }
        if (value == best && value > 0)
            add_name(device_name(info), names, bytes);
    }
    *copy = chosen ? fi_dupinfo(chosen) : NULL;
    freeifaddrs(interfaces);
    fi_freeinfo(list);
    if (!*copy)
        return best ? tutti_fail_errno(ENOMEM, "tl/ofi cannot start") : refuse(filter);
    return TUTTI_OK;
}

tutti_status_t provider_devices(const char *filter, char *names, size_t bytes)
{
    struct fi_info *chosen = NULL;
    tutti_status_t status = choose_info(filter, NULL, FI_THREAD_DOMAIN, &chosen, names, bytes);

    fi_freeinfo(chosen);
    return status;
}

/* Takes the same provider and device with FI_THREAD_COMPLETION, if that is to be had. A provider
 * that answers with a stronger model locks more. */
static bool allow_threads(provider_t *provider, const char *filter)
{
    const struct fi_info *chosen = provider->info;
    struct fi_info *other = NULL;
    char no_names[1];
    bool granted = choose_info(filter, device_name(chosen), FI_THREAD_COMPLETION, &other, no_names,
                               sizeof no_names) == TUTTI_OK &&
                   other->domain_attr->threading == FI_THREAD_COMPLETION &&
                   strcmp(other->fabric_attr->prov_name, chosen->fabric_attr->prov_name) == 0 &&
                   strcmp(other->domain_attr->name, chosen->domain_attr->name) == 0;

    fi_freeinfo(granted ? provider->info : other);
    if (granted)
        provider->info = other;
    return granted;
}

/* Before 1.18 the TCP providers free a read twice if their connection ends in the middle of it, and
 * crash. ofi_rxm reads each message above its eager limit. Raising that is no cure, since it then
 * leaks the longer messages that have no receive when it closes. */
static size_t longest_fragment(const struct fi_info *info, int priority)
{
    enum { RXM_EAGER_BYTES = 16 << 10 };

    return priority == TCP_LAYERED && FI_VERSION_LT(fi_version(), FI_VERSION(1, 18))
               ? RXM_EAGER_BYTES
               : info->ep_attr->max_msg_size;
}

tutti_status_t provider_choose(provider_t *provider, const tutti_tl_params_t *params)
{
    char no_names[1];
    tutti_status_t status = choose_info(params->interfaces, params->device, FI_THREAD_DOMAIN,
                                        &provider->info, no_names, sizeof no_names);

    if (status != TUTTI_OK)
        return status;

    const known_provider_t *row = row_of(provider->info);
    provider->over_tcp = row->priority == TCP || row->priority == TCP_LAYERED;
    provider->longest_fragment = longest_fragment(provider->info, row->priority);
    provider->sharing = row->sharing;
    if (row->sharing == SHARES_DOMAIN && !allow_threads(provider, params->interfaces))
        provider->sharing = SHARES_FABRIC;
    return TUTTI_OK;
}
