/* Which network devices UCX may use. Left alone it takes them all, a container bridge that leads
 * nowhere included. */
#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <ifaddrs.h>
#include <limits.h>
#include <net/if.h>
#include <netinet/in.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "ucx.h"

#define RDMA_DEVICES "/sys/class/infiniband/"

typedef enum { UNUSABLE, LOOPBACK, PRIVATE_BRIDGE, NETWORK } reach_t;

static reach_t reach_of(const struct ifaddrs *interface)
{
    static const char *const bridges[] = {"docker", "virbr", "br-", "cni", "podman"};
    const struct sockaddr_in6 *address = (const struct sockaddr_in6 *)interface->ifa_addr;

    if (!address || !(interface->ifa_flags & IFF_RUNNING))
        return UNUSABLE;
    if (address->sin6_family != AF_INET &&
        (address->sin6_family != AF_INET6 || address->sin6_scope_id != 0))
        return UNUSABLE;
    for (size_t i = 0; i < sizeof bridges / sizeof *bridges; i++)
        if (strncmp(interface->ifa_name, bridges[i], strlen(bridges[i])) == 0)
            return PRIVATE_BRIDGE;
    return interface->ifa_flags & IFF_LOOPBACK ? LOOPBACK : NETWORK;
}

static void add_name(devices_t *devices, const char *name)
{
    size_t used = strlen(devices->names);

    if ((used == 0 || !tutti_filter_allows(devices->names, name)) &&
        used + strlen(name) + 1 < sizeof devices->names)
        snprintf(devices->names + used, sizeof devices->names - used, "%s%s", used ? "," : "",
                 name);
}

/* The interfaces that reach farthest, among those that the filter allows. */
static reach_t add_interfaces(const char *filter, devices_t *devices)
{
    struct ifaddrs *interfaces;
    reach_t best = UNUSABLE;

    if (getifaddrs(&interfaces) != 0)
        return UNUSABLE;
    for (const struct ifaddrs *at = interfaces; at; at = at->ifa_next) {
        reach_t reach = tutti_filter_allows(filter, at->ifa_name) ? reach_of(at) : UNUSABLE;

        if (reach > best) {
            best = reach;
            devices->names[0] = '\0';
        }
        if (reach == best && reach != UNUSABLE)
            add_name(devices, at->ifa_name);
    }
    freeifaddrs(interfaces);
    return best;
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

static void add_rdma_ports(const char *filter, devices_t *devices)
{
    glob_t found;

    if (glob(RDMA_DEVICES "*/ports/*", 0, NULL, &found) != 0)
        return;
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

/* Loopback joins the ends in one network namespace of one running kernel. */
static uint64_t loopback_domain(void)
{
    struct stat space = {0};
    uint64_t boot = 0;
    int file = open("/proc/sys/kernel/random/boot_id", O_RDONLY | O_CLOEXEC);

    if (file >= 0) {
        if (TEMP_FAILURE_RETRY(read(file, &boot, sizeof boot)) < 0)
            boot = 0;
        close(file);
    }
    stat("/proc/self/ns/net", &space);
    return (boot ^ space.st_ino) | UINT64_C(1) << 63;
}

tutti_status_t devices_choose(const char *filter, devices_t *devices)
{
    *devices = (devices_t){.domain = 1};
    if (getenv("UCX_NET_DEVICES")) {
        add_rdma_ports(NULL, devices);
        return TUTTI_OK;
    }

    reach_t reach = add_interfaces(filter, devices);

    add_rdma_ports(filter, devices);
    if (reach == LOOPBACK && !devices->rdma)
        devices->domain = loopback_domain();
    if (!devices->names[0])
        return tutti_fail(TUTTI_ERR_CONFIG,
                          "no network interface is running and has an address (TUTTI_IFACE is %s)",
                          filter ? filter : "unset");
    return TUTTI_OK;
}
