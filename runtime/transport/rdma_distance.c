/* Sorts RDMA ports: by the PCI bridges that they share with a GPU, and else by NUMA distance. */
#include <dirent.h>
#include <limits.h>
#include <sched.h>
#include <stdio.h>
#include <sys/param.h>

#include "transport/rdma_ports.h"
#include "transport/sysfs.h"

#define NODES "/sys/devices/system/node"

enum { LOCAL = 10 /* from a node to itself, in the firmware's table */, SECOND_RATE = 1 << 20 };

/* Where the rank's data is. */
typedef struct {
    char *gpu_path;
    int gpu_node; /* -1: take the nodes of `cores` */
    cpu_set_t cores;
} origin_t;

static int node_of(const char *pci_path)
{
    return pci_path ? (int)sysfs_number(pci_path, "numa_node", -1) : -1;
}

/* The list is like "0-15,32-47". */
static bool has_any_of(const char *node, const cpu_set_t *cores)
{
    char file[NAME_MAX + 16], list[4096], *at = list;

    snprintf(file, sizeof file, "%s/cpulist", node);
    sysfs_text(NODES, file, list, sizeof list);
    while (*at >= '0' && *at <= '9') {
        long core = strtol(at, &at, 10), last = *at == '-' ? strtol(at + 1, &at, 10) : core;

        for (; core <= last && core < CPU_SETSIZE; core++)
            if (CPU_ISSET(core, cores))
                return true;
        at += *at == ',';
    }
    return false;
}

static int is_node(const struct dirent *entry)
{
    return strncmp(entry->d_name, "node", 4) == 0;
}

/* A node's row has a column for each node that exists, whose numbers may have gaps. */
static int numa_distance(const origin_t *origin, int node)
{
    char file[32], row[4096], *at = row;
    struct dirent **nodes = NULL;
    long least = LONG_MAX;

    snprintf(file, sizeof file, "node%d/distance", node);

    int count =
        sysfs_text(NODES, file, row, sizeof row) ? scandir(NODES, &nodes, is_node, versionsort) : 0;
    for (int i = 0; i < count; i++) {
        const char *name = nodes[i]->d_name;
        long distance = strtol(at, &at, 10);

        if (origin->gpu_node >= 0 ? strtol(name + 4, NULL, 10) == origin->gpu_node
                                  : has_any_of(name, &origin->cores))
            least = MIN(least, distance);
        free(nodes[i]);
    }
    free(nodes);
    return least == LONG_MAX ? LOCAL : (int)least;
}

/* Each folder of a path, from the host bridge "pci0000:00" on, is a bridge above the function. */
static int shared_bridges(const char *one, const char *other)
{
    const char *first = one && other ? strstr(one, "/pci") : NULL;
    int count = 0;

    for (size_t i = 0; first && one[i] && one[i] == other[i]; i++)
        count += one[i] == '/' && one + i > first;
    return count;
}

static int by_distance_and_name(const void *left, const void *right)
{
    const rdma_port_t *one = left, *other = right;

    return one->distance != other->distance ? one->distance - other->distance
                                            : strverscmp(one->names.name, other->names.name);
}

static size_t sort(rdma_ports_t *ports, const origin_t *origin)
{
    rdma_port_t *items = ports->usable.items;
    size_t count = ports->usable.count, equals = 0;
    const rdma_port_t *fastest = items;

    if (count < 2)
        return count;
    for (const rdma_port_t *port = items; port != items + count; port++)
        if (port->gigabits > fastest->gigabits ||
            (port->gigabits == fastest->gigabits &&
             strverscmp(port->names.name, fastest->names.name) < 0))
            fastest = port;
    for (rdma_port_t *port = items; port != items + count; port++) {
        int bridges = origin ? shared_bridges(origin->gpu_path, port->pci_path) : 0;

        port->distance =
            !origin || bridges ? -bridges : numa_distance(origin, node_of(port->pci_path));
        if (2 * port->gigabits < fastest->gigabits ||
            strcmp(port->link_layer, fastest->link_layer) != 0)
            port->distance += SECOND_RATE;
    }
    qsort(items, count, sizeof *items, by_distance_and_name);
    while (equals < count && items[equals].distance == items[0].distance)
        equals++;
    return equals;
}

size_t rdma_ports_sort_by_name(rdma_ports_t *ports)
{
    return sort(ports, NULL);
}

size_t rdma_ports_sort_by_distance(rdma_ports_t *ports, const char *gpu)
{
    char link[PATH_MAX];
    origin_t origin = {0};

    snprintf(link, sizeof link, "/sys/bus/pci/devices/%s", gpu);
    origin.gpu_path = *gpu ? realpath(link, NULL) : NULL;
    origin.gpu_node = node_of(origin.gpu_path);
    sched_getaffinity(0, sizeof origin.cores, &origin.cores); /* with none, all nodes are as near */

    size_t nearest = sort(ports, &origin);
    free(origin.gpu_path);
    return nearest;
}
