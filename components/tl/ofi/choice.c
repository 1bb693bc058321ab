/* Grades offers: on an RDMA port by their device, and elsewhere by their address. */
#include "choice.h"

#include <ifaddrs.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "library.h"
#include "packet.h"

#define LEAST_TAG_MASK ((UINT64_C(1) << (SOURCE_BITS + 16)) - 1)

/* An offer's merit is its provider's grade, and below that the merit of its place. 0 will not do.
 */
enum { GRADE_SHIFT = 24, SAME_ADDRESS = 1 << 22, SAME_FAMILY = 1 << 21 };

static bool same_host_address(const struct sockaddr *left, const struct sockaddr *right)
{
    if (!left || !right || left->sa_family != right->sa_family)
        return false;
    if (left->sa_family == AF_INET)
        return ((const struct sockaddr_in *)left)->sin_addr.s_addr ==
               ((const struct sockaddr_in *)right)->sin_addr.s_addr;

    const struct sockaddr_in6 *one = (const void *)left, *other = (const void *)right;
    return left->sa_family == AF_INET6 && IN6_ARE_ADDR_EQUAL(&one->sin6_addr, &other->sin6_addr) &&
           one->sin6_scope_id == other->sin6_scope_id;
}

static bool is_link_local(const struct sockaddr *address)
{
    if (address->sa_family == AF_INET6)
        return IN6_IS_ADDR_LINKLOCAL(&((const struct sockaddr_in6 *)address)->sin6_addr);
    return ntohl(((const struct sockaddr_in *)address)->sin_addr.s_addr) >> 16 == (169 << 8 | 254);
}

static const struct ifaddrs *interface_of(const struct fi_info *offer, const struct ifaddrs *all)
{
    while (all && !same_host_address(offer_address(offer), all->ifa_addr))
        all = all->ifa_next;
    return all;
}

/* verbs offers each IP address of a device, and each GID as FI_SOCKADDR_IB. Those open only on
 * InfiniBand, where they serve a port that has no IP address. */
static int merit_on_port(const struct fi_info *offer, const tutti_tl_params_t *params,
                         const struct ifaddrs *interface)
{
    const tutti_rdma_port_t *port = params->rdma;
    const struct sockaddr *address = offer_address(offer);
    const char *drives = known_provider(offer)->drives;

    if (address && interface && strcmp(offer->domain_attr->name, interface->ifa_name) == 0 &&
        known_provider(offer)->grade < RDMA_LAYERED)
        return 0; /* sockets, on an interface that a device in software is named after */
    if (strcmp(offer_device(offer), port->device) != 0 &&
        strcmp(offer->domain_attr->name, port->device) != 0)
        return drives && strncmp(port->device, drives, strlen(drives)) == 0;
    if (!address)
        return 2;
    return 3 + 8 * !is_link_local(address) +
           4 * same_host_address(address, (const struct sockaddr *)&params->address) +
           2 * (interface && strcmp(interface->ifa_name, port->interface) == 0) +
           (address->sa_family == params->address.ss_family);
}

/* The TCP providers list no address on loopback but the usual two, nor any of an interface that is
 * not running yet, but they open on whichever they are given. */
static bool takes_any_address(const struct fi_info *offer, const tutti_tl_params_t *params)
{
    const struct sockaddr *address = offer_address(offer);

    return is_over_tcp(offer) && address && address->sa_family == params->address.ss_family &&
           !offer_has_variable(offer, "IFACE");
}

/* TUTTI_IFACE has no say over a device without an IP address. */
static int merit_on_sockets(const struct fi_info *offer, const tutti_tl_params_t *params,
                            const struct ifaddrs *interface)
{
    const struct sockaddr *address = offer_address(offer);

    if (same_host_address(address, (const struct sockaddr *)&params->address))
        return SAME_ADDRESS;
    if (takes_any_address(offer, params))
        return SAME_ADDRESS - 1;
    if (params->device && strcmp(params->device, offer_device(offer)) != 0)
        return 0;
    if (!address)
        return 1;

    int merit = interface ? tutti_interface_merit(params->interfaces, interface) : 0;
    return merit && address->sa_family == params->address.ss_family && !is_link_local(address)
               ? SAME_FAMILY + merit
               : merit;
}

/* libfabric itself leaves out the providers that FI_PROVIDER does not name, but not its layers. */
static bool is_wanted(const known_provider_t *known)
{
    const char *asked = getenv("FI_PROVIDER");

    return !known->needs || (asked && *asked && *asked != '^' && strcasestr(asked, known->needs));
}

static int merit(const struct fi_info *offer, const tutti_tl_params_t *params,
                 const struct ifaddrs *interfaces)
{
    const known_provider_t *known = known_provider(offer);

    if (!is_wanted(known) || (!params->rdma && known->grade >= RDMA_LAYERED) ||
        offer_tag_mask(offer) < LEAST_TAG_MASK ||
        offer->ep_attr->max_msg_size <= sizeof(ofi_header_t) || offer->rx_attr->size < 2 ||
        offer->tx_attr->size < 2)
        return 0;

    int place = (params->rdma ? merit_on_port : merit_on_sockets)(offer, params,
                                                                  interface_of(offer, interfaces));
    return place ? (int)known->grade << GRADE_SHIFT | place : 0;
}

static tutti_status_t refuse(const tutti_tl_params_t *params, const struct fi_info *others)
{
    const char *asked = getenv("FI_PROVIDER") ?: "unset";

    if (!params->rdma)
        return tutti_fail(TUTTI_ERR_CONFIG,
                          "libfabric has no provider of reliable tagged messages here (FI_PROVIDER "
                          "is %s, TUTTI_IFACE is %s); FI_LOG_LEVEL=info shows why",
                          asked, params->interfaces ?: "unset");
    for (; others; others = others->next)
        if (merit_on_port(others, params, NULL) &&
            strcmp(others->fabric_attr->prov_name, "verbs;ofi_rxd") == 0)
            return tutti_fail(
                TUTTI_ERR_CONFIG,
                "libfabric has only the unfinished verbs;ofi_rxd; verbs;ofi_rxm needs "
                "/dev/infiniband/rdma_cm, and on Ethernet an IP address");
    return tutti_fail(
        TUTTI_ERR_CONFIG,
        "libfabric has no provider for the port (FI_PROVIDER is %s); FI_LOG_LEVEL=info "
        "shows why",
        asked);
}

/* Unlinks the first of the best, if it has at least the merit `*least`, which it then sets. */
static struct fi_info *take_best(struct fi_info **list, const tutti_tl_params_t *params,
                                 const struct ifaddrs *interfaces, int *least)
{
    struct fi_info **best = NULL;

    for (struct fi_info **link = list; *link; link = &(*link)->next) {
        int value = merit(*link, params, interfaces);

        if (value > *least || (value == *least && !best)) {
            *least = value;
            best = link;
        }
    }
    if (!best)
        return NULL;

    struct fi_info *taken = *best;
    *best = taken->next;
    taken->next = NULL;
    return taken;
}

/* Off an RDMA port only the best count, since the peers would not reach a lesser one. */
tutti_status_t choice_list(const tutti_tl_params_t *params, struct fi_info **offers)
{
    struct fi_info *rest;
    struct ifaddrs *interfaces;
    int least = 1;
    tutti_status_t status = library_preset(params->peers);

    *offers = NULL;
    if (status != TUTTI_OK)
        return status;
    if (getifaddrs(&interfaces) != 0)
        return tutti_fail_errno(errno, "cannot list the network interfaces");
    status = library_offers(FI_THREAD_DOMAIN, true, &rest);
    for (struct fi_info **end = offers; (*end = take_best(&rest, params, interfaces, &least));
         end = &(*end)->next) {
        if (params->rdma)
            least = 1;
        else if (takes_any_address(*end, params))
            memcpy((*end)->src_addr, &params->address, (*end)->src_addrlen);
    }
    if (status == TUTTI_OK && !*offers)
        status = refuse(params, rest);
    freeifaddrs(interfaces);
    fi_freeinfo(rest);
    return status;
}

static bool same_place(const struct fi_info *one, const struct fi_info *other)
{
    if (strcmp(one->fabric_attr->prov_name, other->fabric_attr->prov_name) != 0 ||
        strcmp(one->fabric_attr->name, other->fabric_attr->name) != 0 ||
        strcmp(one->domain_attr->name, other->domain_attr->name) != 0 ||
        one->addr_format != other->addr_format || one->src_addrlen != other->src_addrlen)
        return false;
    if (offer_address(one))
        return same_host_address(offer_address(one), offer_address(other));
    return one->addr_format != FI_SOCKADDR_IB || one->src_addrlen == 0 ||
           memcmp(one->src_addr, other->src_addr, one->src_addrlen) == 0;
}

/* A provider that answers with a stronger threading model locks more. */
bool choice_change_terms(struct fi_info **offer, enum fi_threading threading, bool registers)
{
    struct fi_info *list, *granted = NULL;

    library_offers(threading, registers, &list);
    for (const struct fi_info *other = list; other && !granted; other = other->next)
        if (same_place(*offer, other) &&
            (threading == FI_THREAD_DOMAIN || other->domain_attr->threading == threading))
            granted = fi_dupinfo(other);
    fi_freeinfo(list);
    if (granted) {
        fi_freeinfo(*offer);
        *offer = granted;
    }
    return granted != NULL;
}

tutti_status_t choice_devices(const char *filter, char *names, size_t bytes)
{
    struct fi_info *offers;
    size_t used = 0;
    tutti_status_t status = choice_list(&(tutti_tl_params_t){.interfaces = filter}, &offers);

    for (const struct fi_info *offer = offers, *first; offer; offer = offer->next) {
        const char *name = offer_device(offer);

        for (first = offers; strcmp(offer_device(first), name) != 0;)
            first = first->next;
        if (first == offer && used + strlen(name) + 1 < bytes)
            used += (size_t)snprintf(names + used, bytes - used, "%s%s", used ? "," : "", name);
    }
    fi_freeinfo(offers);
    return status;
}
