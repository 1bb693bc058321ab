/* A made-up /sys with RDMA devices, laid out as the kernel's, for one rank alone. */
#pragma once

#include "harness/harness.h"

/* What a port leaves out is as on an active InfiniBand port of 100 Gbit/s, without an interface. */
typedef struct {
    const char *device;
    int number;
    const char *pci; /* as in "pci0000:00/0000:00:01.0"; NULL for a device in software */
    int node;
    const char *state, *rate;
    const char *ipoib, *roce; /* its interface, as either kind has it */
} made_up_port_t;

void require_sysfs(void); /* skips the test where its ranks may not mount one */

/* Inside a rank. The host starts with no device. */
void sysfs_enter(void);
void sysfs_write(const char *path, const char *text); /* below /sys */
void sysfs_add_function(const char *pci, int node);
void sysfs_add_made_up(made_up_port_t port);

#define sysfs_add_port(...) sysfs_add_made_up((made_up_port_t){.device = __VA_ARGS__})

/* Nodes 0, 2 and 8, of which 2 is nearer to 8 than 0 is. `node` has all cores that the rank uses.
 */
void sysfs_add_nodes(int node);
