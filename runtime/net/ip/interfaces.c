/* Lists and ranks this host's addresses. */
#include "net/ip/interfaces.h"

#include <errno.h>
#include <ifaddrs.h>
#include <stdio.h>
#include <sys/param.h>
#include <tutti/tl.h>

#include "base/limits.h"
#include "base/prefix_list.h"
#include "base/report.h"

/* How far an address is likely to reach. */
enum { REACH_LOOPBACK = 1, REACH_LINK, REACH_BRIDGE, REACH_STOPPED, REACH_RUNNING };

/* Above any merit that an address has of itself. */
enum { ON_DEFAULT_ROUTE = 0x10, MET_BY = 0x20, NAMED_IN_FULL = 0x40 };

typedef struct {
    char text[IF_NAMESIZE];
} interface_name_t;

/* A second address may have a label, as in "eth0:1". */
static interface_name_t without_label(const char *label)
{
    interface_name_t name;

    snprintf(name.text, sizeof name.text, "%.*s", (int)strcspn(label, ":"), label);
    return name;
}

static listing_t find_interface(const char *filter, const char *label)
{
    listing_t by_label = prefix_list_find(filter, label),
              by_name = prefix_list_find(filter, without_label(label).text);

    return MAX(by_label, by_name);
}

bool tutti_interface_allows(const char *filter, const char *name)
{
    return (find_interface(filter, name) != LISTED_NOT) != prefix_list_leaves_out(filter);
}

static int reach_of(const struct ifaddrs *interface, const address_t *address)
{
    static const char private_bridges[] =
        "docker,virbr,br-,cni,podman,lxcbr,lxdbr,incusbr,vboxnet,vmnet,kube-,nodelocaldns";

    if (address_is_loopback(address))
        return REACH_LOOPBACK;
    if (address_is_link_local(address))
        return REACH_LINK;
    if (interface->ifa_flags & IFF_LOOPBACK ||
        prefix_list_find(private_bridges, interface->ifa_name))
        return REACH_BRIDGE;
    return interface->ifa_flags & IFF_RUNNING ? REACH_RUNNING : REACH_STOPPED;
}

static bool describe(const char *filter, const struct ifaddrs *interface, host_address_t *own)
{
    if (!interface->ifa_addr || !(interface->ifa_flags & IFF_UP) ||
        !tutti_interface_allows(filter, interface->ifa_name))
        return false;
    *own = (host_address_t){.address = address_from_system(interface->ifa_addr, 0)};
    if (own->address.kind == ADDRESS_NONE)
        return false;
    if (interface->ifa_netmask)
        memcpy(own->mask, address_from_system(interface->ifa_netmask, 0).bytes, sizeof own->mask);
    memcpy(own->interface, without_label(interface->ifa_name).text, sizeof own->interface);

    int reach = reach_of(interface, &own->address);
    own->is_shared = reach >= REACH_STOPPED;
    own->preference = 2 * reach + (own->address.kind == ADDRESS_IPV4);
    if (reach > REACH_LOOPBACK && own->address.scope == 0 &&
        find_interface(filter, interface->ifa_name) == LISTED_BY_NAME)
        own->preference |= NAMED_IN_FULL;
    return true;
}

int tutti_interface_merit(const char *filter, const struct ifaddrs *interface)
{
    host_address_t own;

    return describe(filter, interface, &own) && own.address.scope == 0 ? own.preference : 0;
}

bool subnet_has(const host_address_t *own, const address_t *address)
{
    for (size_t i = 0; i < sizeof own->mask; i++)
        if ((own->address.bytes[i] ^ address->bytes[i]) & own->mask[i])
            return false;
    return own->address.kind == address->kind;
}

/* The kernel lists the route with the lowest metric first. A default route has a mask or prefix
 * length of 0, and a router's whole table is not searched for one. */
static interface_name_t default_interface(address_kind_t kind)
{
    enum { MOST_ROUTES = 4096 };
    FILE *table = fopen(kind == ADDRESS_IPV4 ? "/proc/thread-self/net/route"
                                             : "/proc/thread-self/net/ipv6_route",
                        "re");
    interface_name_t name = {""};
    char line[256], length[9];
    bool found = false;

    for (int i = 0; table && !found && i < MOST_ROUTES && fgets(line, sizeof line, table); i++) {
        int read =
            kind == ADDRESS_IPV4
                ? sscanf(line, "%15s %*s %*s %*s %*s %*s %*s %8s", name.text, length)
                : sscanf(line, "%*s %2s %*s %*s %*s %*s %*s %*s %*s %15s", length, name.text);

        found = read == 2 && length[strspn(length, "0")] == '\0' && strcmp(name.text, "lo") != 0;
    }
    if (table)
        fclose(table);
    return found ? name : (interface_name_t){""};
}

/* A failure has errno. */
static bool collect(const char *filter, host_addresses_t *list)
{
    struct ifaddrs *interfaces;
    bool whole = true;

    *list = (host_addresses_t){0};
    if (getifaddrs(&interfaces) != 0)
        return false;
    for (const struct ifaddrs *at = interfaces; at && whole; at = at->ifa_next) {
        host_address_t own;

        whole = !describe(filter, at, &own) || array_push(list, own);
    }
    freeifaddrs(interfaces);
    if (!whole) {
        free(list->items);
        *list = (host_addresses_t){0};
        errno = ENOMEM;
    }
    return whole;
}

host_addresses_t interfaces_peek(void)
{
    host_addresses_t list;

    collect(NULL, &list);
    return list;
}

address_t interface_address(const char *name)
{
    host_addresses_t all = interfaces_peek();
    host_address_t best = {0};

    for (size_t i = 0; i < all.count; i++)
        if (strcmp(all.items[i].interface, name) == 0 && all.items[i].preference > best.preference)
            best = all.items[i];
    free(all.items);
    return best.address;
}

static tutti_status_t reject_filter(const char *iface)
{
    host_addresses_t all = interfaces_peek();
    char names[1024] = " ", name[IF_NAMESIZE + 3];

    for (size_t i = 0; i < all.count; i++) {
        size_t used = strlen(names);

        snprintf(name, sizeof name, " %s ", all.items[i].interface);
        if (!strstr(names, name))
            snprintf(names + used, sizeof names - used, "%s", name + 1);
    }
    free(all.items);
    return tutti_fail(TUTTI_ERR_CONFIG,
                      "TUTTI_IFACE=%s allows no interface of this host that is up and has an "
                      "address; those are:%.*s",
                      iface, (int)strlen(names) - 1, names);
}

/* Equals keep the kernel's order. */
static void sort_by_preference(host_addresses_t *list)
{
    for (size_t i = 1; i < list->count; i++) {
        host_address_t moved = list->items[i];
        size_t place = i;

        for (; place > 0 && list->items[place - 1].preference < moved.preference; place--)
            list->items[place] = list->items[place - 1];
        list->items[place] = moved;
    }
}

typedef struct {
    const char *iface;
    const address_t *met;
    host_addresses_t *list;
} listing_request_t;

static tutti_status_t list_in_order(void *argument)
{
    static const host_address_t loopback = {
        {ADDRESS_IPV4, .bytes = {127, 0, 0, 1}}, {255}, .interface = "lo"};
    const listing_request_t *request = argument;
    host_addresses_t *list = request->list;

    if (!collect(request->iface, list))
        return tutti_fail_errno(errno, "cannot list the network interfaces");
    if (list->count == 0 && request->iface)
        return reject_filter(request->iface);
    if (list->count == 0 && !array_push(list, loopback))
        return out_of_memory();

    interface_name_t four = default_interface(ADDRESS_IPV4), six = default_interface(ADDRESS_IPV6);
    for (host_address_t *own = list->items; own < list->items + list->count; own++) {
        const address_t *address = &own->address;

        if (!address_is_link_local(address) &&
            strcmp(own->interface, address->kind == ADDRESS_IPV4 ? four.text : six.text) == 0)
            own->preference |= ON_DEFAULT_ROUTE;
        if (request->met && !address_is_loopback(address) && address_same_ip(address, request->met))
            own->preference |= MET_BY;
    }
    sort_by_preference(list);
    return TUTTI_OK;
}

tutti_status_t interfaces_list(const char *iface, const address_t *met, host_addresses_t *list)
{
    return with_free_descriptors(list_in_order, &(listing_request_t){iface, met, list}, NULL, 0);
}

tutti_status_t tutti_interface_names(const char *filter, char *names, size_t bytes)
{
    host_addresses_t list;
    size_t used = 0;

    TRY(interfaces_list(filter, NULL, &list));
    for (const host_address_t *own = list.items; own < list.items + list.count; own++) {
        bool is_listed = ((own->preference ^ list.items->preference) & ~ON_DEFAULT_ROUTE) == 0 &&
                         used + sizeof own->interface < bytes;

        for (const host_address_t *earlier = list.items; is_listed && earlier < own; earlier++)
            is_listed = strcmp(earlier->interface, own->interface) != 0;
        if (is_listed)
            used += (size_t)sprintf(names + used, "%s%s", used ? "," : "", own->interface);
    }
    free(list.items);
    return TUTTI_OK;
}

tutti_status_t interfaces_check(const char *iface)
{
    host_addresses_t list = {0};
    tutti_status_t status = iface ? interfaces_list(iface, NULL, &list) : TUTTI_OK;

    free(list.items);
    return status;
}
