/* The table of providers, and the reading of an offer. */
#include "known_providers.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <tutti/tl.h>

/* The first match counts. Only those that are known to work are taken unasked. */
static const known_provider_t known_providers[] = {
    /* In 1.17, reading one endpoint's events drives every domain of the fabric. */
    {"net;", TCP_LAYERED, .sharing = SHARES_CHOICE},
    {"tcp;", TCP_LAYERED, .sharing = SHARES_CHOICE},
    /* A domain has one lock and one epoll set, so any team's poll would drive and wake all others.
     * And a socket that leaked_sockets.h tells of would there lead to a freed endpoint. */
    {"net", TCP, .sharing = SHARES_FABRIC},
    {"tcp", TCP, .sharing = SHARES_FABRIC},
    {"sockets", SLOW, SHARES_FABRIC, .needs = ""}, /* one progress engine */
    {"shm", SLOW, SHARES_DOMAIN, .needs = "", .one_host = true},
    {"sm2", SLOW, SHARES_DOMAIN, .needs = "", .one_host = true},
    {"udp", SLOW, SHARES_DOMAIN, .needs = ""},

    /* From 1.19 on it has one lock for all of a domain's transfers. */
    {"verbs;ofi_rxm", RDMA_LAYERED, SHARES_DOMAIN, .before = FI_VERSION(1, 19)},
    {"verbs;ofi_rxm", RDMA_LAYERED, .sharing = SHARES_FABRIC},
    /* fi_rxd(7) calls it unfinished. It is all that verbs offers without /dev/infiniband/rdma_cm.
     */
    {"verbs;", RDMA, SHARES_FABRIC, .needs = "ofi_rxd"},
    {"efa;", RDMA, SHARES_FABRIC, .needs = "ofi_rxd"},
    {"efa", RDMA, .sharing = SHARES_FABRIC}, /* one lock for a domain */
    {"cxi", RDMA, .sharing = SHARES_FABRIC}, /* a lock at each look-up of an address */
    {"opx", RDMA, SHARES_DOMAIN, .drives = "hfi1"},
    /* These three drop their locks for FI_THREAD_DOMAIN alone. The first also runs on sockets. */
    {"psm3", SLOW, SHARES_FABRIC, .needs = ""},
    {"psm2", RDMA, SHARES_FABRIC, .drives = "hfi1"},
    {"psm", RDMA, SHARES_FABRIC, .drives = "qib"},

    {"lnx", UNKNOWN, SHARES_FABRIC, .needs = ""}, /* it is made of any of those above */
    {"ucx", UNKNOWN, SHARES_FABRIC, .needs = ""}, /* a domain's UCP context is not thread-safe */
    {"", UNKNOWN, SHARES_DOMAIN, .needs = ""},
};

const known_provider_t *known_provider(const struct fi_info *offer)
{
    const known_provider_t *row = known_providers;

    while (strncmp(offer->fabric_attr->prov_name, row->prefix, strlen(row->prefix)) != 0 ||
           (row->before && fi_version() >= row->before))
        row++;
    return row;
}

bool offer_has_variable(const struct fi_info *offer, const char *suffix)
{
    const char *provider = offer->fabric_attr->prov_name;
    char name[128];

    snprintf(name, sizeof name, "FI_%.*s_%s", (int)strcspn(provider, ";"), provider, suffix);
    for (char *letter = name; *letter; letter++)
        *letter = (char)toupper((unsigned char)*letter);

    const char *value = getenv(name);
    return value && *value;
}

struct sockaddr *offer_address(const struct fi_info *offer)
{
    struct sockaddr *address = offer->src_addr;
    uint32_t format = offer->addr_format;

    return (format == FI_SOCKADDR || format == FI_SOCKADDR_IN || format == FI_SOCKADDR_IN6) &&
                   address && (address->sa_family == AF_INET || address->sa_family == AF_INET6)
               ? address
               : NULL;
}

const char *offer_device(const struct fi_info *offer)
{
    const struct fi_device_attr *device = offer->nic ? offer->nic->device_attr : NULL;

    return device && device->name ? device->name : offer->domain_attr->name;
}

/* The format's leading zeros are bits that the provider does not match on. */
uint64_t offer_tag_mask(const struct fi_info *offer)
{
    uint64_t format = offer->ep_attr->mem_tag_format;

    return format ? UINT64_MAX >> __builtin_clzll(format) : UINT64_MAX;
}

/* Before 1.18 the TCP providers free a read twice if their connection ends in the middle of it, and
 * crash. ofi_rxm reads each message above its eager limit. Raising that is no cure, since it then
 * leaks the longer messages that have no receive when it closes. */
size_t offer_longest_fragment(const struct fi_info *offer)
{
    enum { RXM_EAGER_BYTES = 16 << 10 };

    return known_provider(offer)->grade == TCP_LAYERED &&
                   FI_VERSION_LT(fi_version(), FI_VERSION(1, 18))
               ? RXM_EAGER_BYTES
               : offer->ep_attr->max_msg_size;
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

uint64_t offer_reach(const struct fi_info *offer, uint64_t host)
{
    const struct sockaddr *address = offer_address(offer);
    uint64_t hash = mix(known_provider(offer)->one_host ? host : 1, offer->addr_format);

    for (const char *letter = offer->fabric_attr->prov_name; *letter; letter++)
        hash = mix(hash, (uint64_t)*letter);
    hash = mix(hash, address ? address->sa_family : 0);
    hash = mix(hash, address && is_loopback(address) ? tutti_loopback_key() : 0);
    hash = mix(hash, offer->ep_attr->protocol);
    return mix(hash, offer_tag_mask(offer)) | UINT64_C(1) << 63;
}
