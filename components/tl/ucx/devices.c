/* Which network devices UCX may use. Left alone it takes them all, a container bridge that leads
 * nowhere included. */
#include "devices.h"

#include <glob.h>
#include <ifaddrs.h>
#include <limits.h>
#include <net/if.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define RDMA_DEVICES "/sys/class/infiniband/"

static void add_name(ucx_devices_t *devices, const char *name)
{
    size_t used = strlen(devices->names);

    if ((used == 0 || !tutti_filter_allows(devices->names, name)) &&
        used + strlen(name) + 1 < sizeof devices->names)
        snprintf(devices->names + used, sizeof devices->names - used, "%s%s", used ? "," : "",
                 name);
}

/* Those with the most merit. Returns whether that is loopback. */
static bool add_interfaces(const char *filter, ucx_devices_t *devices)
{
    struct ifaddrs *interfaces;
    bool loopback = false;
    int best = 0;

    if (getifaddrs(&interfaces) != 0) {
        devices->error = errno;
        return false;
    }
    for (const struct ifaddrs *at = interfaces; at; at = at->ifa_next) {
        int merit = tutti_interface_merit(filter, at);

        if (merit > best) {
            best = merit;
            loopback = at->ifa_flags & IFF_LOOPBACK;
            devices->names[0] = '\0';
        }
        if (merit == best && merit > 0)
            add_name(devices, at->ifa_name);
    }
    freeifaddrs(interfaces);
    return loopback;
}

/* An RDMA device goes by the names of its interfaces, or by its own where it has none. */
static bool allows_rdma_device(const char *filter, const char *device)
{
    char pattern[PATH_MAX];
    glob_t found;
    bool allowed = false;

    snprintf(pattern, sizeof pattern, RDMA_DEVICES "%s/device/net/*", device);
    if (glob(pattern, 0, NULL, &found) != 0)
        return tutti_filter_allows(filter, device);
    for (size_t i = 0; i < found.gl_pathc; i++)
        allowed |= tutti_filter_allows(filter, basename(found.gl_pathv[i]));
    globfree(&found);
    return allowed;
}

static void add_rdma_ports(const char *filter, ucx_devices_t *devices)
{
    glob_t found;

    errno = 0;
    if (glob(RDMA_DEVICES "*/ports/*", 0, NULL, &found) != 0) {
        if (tutti_is_shortage(errno))
            devices->error = errno;
        return;
    }
    for (size_t i = 0; i < found.gl_pathc; i++) {
        char *rest = found.gl_pathv[i] + strlen(RDMA_DEVICES), name[2 * NAME_MAX];
        const char *device = strsep(&rest, "/");

        if (allows_rdma_device(filter, device)) {
            snprintf(name, sizeof name, "%s:%s", device, basename(rest));
            add_name(devices, name);
            devices->rdma = true;
        }
    }
    globfree(&found);
}

static tutti_status_t check_choice(const char *filter, const ucx_devices_t *devices)
{
    if (devices->error)
        return tutti_fail_errno(devices->error, "cannot list the network devices");
    if (devices->names[0])
        return TUTTI_OK;
    return tutti_fail(TUTTI_ERR_CONFIG,
                      "no network interface is up and has an address (TUTTI_IFACE is %s)",
                      filter ? filter : "unset");
}

/* A plain list in UCX_NET_DEVICES is taken as it is. Returns whether there is one. */
static bool add_listed(ucx_devices_t *devices)
{
    const char *list = getenv("UCX_NET_DEVICES");
    char path[PATH_MAX];

    if (!list || !*list || *list == '^' || strcasecmp(list, "all") == 0)
        return false;
    add_name(devices, list);
    for (const char *at = list; *at; at += strcspn(at, ","), at += strspn(at, ",")) {
        snprintf(path, sizeof path, RDMA_DEVICES "%.*s", (int)strcspn(at, ":,"), at);
        devices->rdma |= access(path, F_OK) == 0;
    }
    return true;
}

/* RDMA ports leave the interfaces out. */
tutti_status_t devices_list(const char *filter, char *names, size_t bytes)
{
    ucx_devices_t devices = {0};

    if (!add_listed(&devices))
        add_rdma_ports(filter, &devices);
    if (!devices.names[0])
        add_interfaces(filter, &devices);
    snprintf(names, bytes, "%s", devices.names);
    return check_choice(filter, &devices);
}

static void choose_one(const char *name, ucx_devices_t *devices)
{
    ucx_devices_t ports = {0};

    add_rdma_ports(NULL, &ports);
    devices->error = ports.error;
    devices->single = true;
    devices->rdma = ports.rdma && tutti_filter_allows(ports.names, name);
    if (!devices->rdma && add_interfaces(name, devices))
        devices->domain = tutti_loopback_key() | 2;
    add_name(devices, name);
}

tutti_status_t devices_choose(const char *filter, const char *only, ucx_devices_t *devices)
{
    *devices = (ucx_devices_t){.domain = 1};
    if (only) {
        choose_one(only, devices);
        return check_choice(filter, devices);
    }
    if (getenv("UCX_NET_DEVICES")) {
        if (!add_listed(devices))
            add_rdma_ports(NULL, devices);
        return TUTTI_OK;
    }

    bool loopback = add_interfaces(filter, devices);

    add_rdma_ports(filter, devices);
    if (loopback && !devices->rdma)
        devices->domain = tutti_loopback_key() | 2;
    return check_choice(filter, devices);
}
