/* Which network devices UCX may use: the runtime's choice, as far as UCX_NET_DEVICES allows it.
 * Left alone UCX takes them all, and listens on every interface beside its RDMA ports. */
#include "devices.h"

#include <fnmatch.h>
#include <ifaddrs.h>
#include <limits.h>
#include <net/if.h>
#include <netinet/in.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define BLANKS " \t\r\n"

enum { SOCKETS_DOMAIN = 1, RDMA_DOMAIN = 4 };

/* UCX_NET_DEVICES. With no such variable, or "all", it leaves nothing out. */
typedef struct {
    bool leaves_out;
    int count;
    char items[64][80]; /* UCX takes no more */
} device_list_t;

static void read_list(device_list_t *list)
{
    const char *text = getenv("UCX_NET_DEVICES") ?: "";

    text += strspn(text, BLANKS);
    list->leaves_out = *text == '^';
    list->count = 0;
    for (text += strspn(text, "^," BLANKS); *text && list->count < 64;) {
        int length = (int)strcspn(text, "," BLANKS);
        char *item = list->items[list->count++];

        snprintf(item, sizeof list->items[0], "%.*s", length, text);
        text += length + strspn(text + length, "," BLANKS);
        if (strcasecmp(item, "all") == 0 && !list->leaves_out) {
            list->count = 0;
            break;
        }
    }
    list->leaves_out |= list->count == 0;
}

/* Newer releases take ranges, as in "mlx5_[0-3]:1", and a device's name for all of its ports. */
static bool allows(const device_list_t *list, const char *name, const char *device)
{
    for (int i = 0; i < list->count; i++)
        if (fnmatch(list->items[i], name, FNM_CASEFOLD) == 0 ||
            fnmatch(list->items[i], device, FNM_CASEFOLD) == 0)
            return !list->leaves_out;
    return list->leaves_out;
}

static tutti_status_t refuse_list(const char *problem, const char *name)
{
    return tutti_fail(TUTTI_ERR_CONFIG, "UCX_NET_DEVICES=%.200s %s%s", getenv("UCX_NET_DEVICES"),
                      problem, name);
}

static void add_name(ucx_devices_t *devices, const char *name)
{
    size_t used = strlen(devices->names);

    if ((used == 0 || !tutti_filter_allows(devices->names, name)) &&
        used + strlen(name) + 1 < sizeof devices->names)
        snprintf(devices->names + used, sizeof devices->names - used, "%s%s", used ? "," : "",
                 name);
}

static bool sysfs_has(const char *class, const char *name, const char *file)
{
    char path[PATH_MAX];

    snprintf(path, sizeof path, "/sys/class/%s/%s/%s", class, name, file);
    return access(path, F_OK) == 0;
}

/* A list that has the port brings its other ports along. No interface has a colon in its name. */
static tutti_status_t choose_ports(const tutti_tl_params_t *params, const device_list_t *list,
                                   ucx_devices_t *devices)
{
    const tutti_rdma_port_t *port = params->rdma;

    if (!allows(list, port->name, port->device))
        return refuse_list("leaves out ", port->name);
    *devices = (ucx_devices_t){.rdma = true,
                               .soft_roce = sysfs_has("infiniband", port->device, "parent"),
                               .domain = RDMA_DOMAIN};
    add_name(devices, port->name);
    for (int i = 0; !params->device && !list->leaves_out && i < list->count; i++)
        if (strchr(list->items[i], ':'))
            add_name(devices, list->items[i]);
    return TUTTI_OK;
}

static tutti_status_t add_listed_interfaces(const device_list_t *list, ucx_devices_t *devices)
{
    for (int i = 0; i < list->count; i++)
        if (sysfs_has("net", list->items[i], ""))
            add_name(devices, list->items[i]);
    return devices->names[0] ? TUTTI_OK : refuse_list("lists no interface of this host", "");
}

bool address_is_loopback(const struct sockaddr_storage *address)
{
    if (address->ss_family == AF_INET6)
        return IN6_IS_ADDR_LOOPBACK(&((const struct sockaddr_in6 *)address)->sin6_addr);
    return ntohl(((const struct sockaddr_in *)address)->sin_addr.s_addr) >> IN_CLASSA_NSHIFT ==
           IN_LOOPBACKNET;
}

tutti_status_t devices_choose(const tutti_tl_params_t *params, ucx_devices_t *devices)
{
    const struct sockaddr_in6 *six = (const struct sockaddr_in6 *)&params->address;
    device_list_t list;

    read_list(&list);
    if (params->rdma)
        return choose_ports(params, &list, devices);
    *devices = (ucx_devices_t){.domain = SOCKETS_DOMAIN};
    if (!list.leaves_out && !params->device)
        return add_listed_interfaces(&list, devices);
    if (!allows(&list, params->interface, params->interface))
        return refuse_list("leaves out ", params->interface);
    if (six->sin6_family == AF_INET6 && IN6_IS_ADDR_LINKLOCAL(&six->sin6_addr))
        return tutti_fail(TUTTI_ERR_UNSUPPORTED,
                          "UCX cannot use the link-local IPv6 address of %s; give that interface "
                          "another, or let TUTTI_TLS allow tcp",
                          params->interface);
    add_name(devices, params->interface);
    if (address_is_loopback(&params->address))
        devices->domain = tutti_loopback_key() | 2;
    return TUTTI_OK;
}

static tutti_status_t add_best_interfaces(const char *filter, const device_list_t *list,
                                          ucx_devices_t *devices)
{
    struct ifaddrs *interfaces;
    int best = 0;

    if (getifaddrs(&interfaces) != 0)
        return tutti_fail_errno(errno, "cannot list the network devices");
    for (const struct ifaddrs *at = interfaces; at; at = at->ifa_next) {
        char name[IF_NAMESIZE]; /* without a second address's label */

        snprintf(name, sizeof name, "%.*s", (int)strcspn(at->ifa_name, ":"), at->ifa_name);

        int merit = allows(list, name, name) ? tutti_interface_merit(filter, at) : 0;
        if (merit > best) {
            best = merit;
            devices->names[0] = '\0';
        }
        if (merit == best && merit > 0)
            add_name(devices, name);
    }
    freeifaddrs(interfaces);
    if (best > 0)
        return TUTTI_OK;
    return tutti_fail(TUTTI_ERR_CONFIG,
                      "no network interface is up and has an address (TUTTI_IFACE is %s)",
                      filter ? filter : "unset");
}

tutti_status_t devices_list(const char *filter, char *names, size_t bytes)
{
    ucx_devices_t devices = {0};
    device_list_t list;

    read_list(&list);

    tutti_status_t status = list.leaves_out ? add_best_interfaces(filter, &list, &devices)
                                            : add_listed_interfaces(&list, &devices);
    snprintf(names, bytes, "%s", devices.names);
    return status;
}
