/* Writes the files into a tmpfs that hides the real ones. */
#include "rdma_sysfs.h"

#include <sched.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

static bool hide_sysfs(void)
{
    return unshare(CLONE_NEWNS) == 0 &&
           mount("none", "/", "none", MS_REC | MS_PRIVATE, NULL) == 0 &&
           mount("none", "/sys", "tmpfs", 0, NULL) == 0;
}

void require_sysfs(void)
{
    pid_t child = fork();
    int status = -1;

    if (child == 0)
        _exit(!hide_sysfs());
    waitpid(child, &status, 0);
    if (status != 0)
        test_skip("this process may not make a mount namespace");
}

void sysfs_enter(void)
{
    EXPECT(hide_sysfs());
}

static char *with_folders(const char *path)
{
    char *whole = scratch_text("/sys/%s", path);

    for (char *slash = whole; (slash = strchr(slash + 1, '/'));) {
        *slash = '\0';
        mkdir(whole, 0755);
        *slash = '/';
    }
    return whole;
}

void sysfs_write(const char *path, const char *text)
{
    FILE *file = fopen(with_folders(path), "we");

    EXPECT(file && fprintf(file, "%s\n", text) > 0 && fclose(file) == 0);
}

static void add_link(const char *path, const char *target)
{
    unlink(with_folders(path));
    EXPECT_EQUAL(symlink(with_folders(target), with_folders(path)), 0);
}

void sysfs_add_function(const char *pci, int node)
{
    const char *folder = scratch_text("devices/%s", pci);

    sysfs_write(scratch_text("%s/numa_node", folder), scratch_text("%d", node));
    add_link(scratch_text("bus/pci/devices/%s", basename(pci)), folder);
    add_link(scratch_text("%s/subsystem", folder), "bus/pci");
}

void sysfs_add_made_up(made_up_port_t port)
{
    const char *parent = scratch_text("devices/%s", port.pci ?: "virtual"),
               *device = scratch_text("%s/infiniband/%s", parent, port.device),
               *folder = scratch_text("%s/ports/%d", device, port.number ?: 1);

    sysfs_write(scratch_text("%s/state", folder), port.state ?: "4: ACTIVE");
    sysfs_write(scratch_text("%s/rate", folder), port.rate ?: "100 Gb/sec (4X EDR)");
    sysfs_write(scratch_text("%s/link_layer", folder), port.roce ? "Ethernet" : "InfiniBand");
    add_link(scratch_text("class/infiniband/%s", port.device), device);
    if (port.roce)
        sysfs_write(scratch_text("%s/gid_attrs/ndevs/0", folder), port.roce);
    if (port.ipoib)
        sysfs_write(scratch_text("%s/net/%s/dev_port", parent, port.ipoib),
                    scratch_text("%d", (port.number ?: 1) - 1));
    if (port.pci) {
        sysfs_add_function(port.pci, port.node);
        add_link(scratch_text("%s/device", device), parent);
    }
}

void sysfs_add_nodes(int node)
{
    static const struct {
        int number;
        const char *distances;
    } nodes[] = {{0, "10 32 32"}, {2, "32 10 12"}, {8, "32 12 10"}};

    sysfs_write("devices/system/node/online", "0,2,8");
    for (size_t i = 0; i < sizeof nodes / sizeof *nodes; i++) {
        const char *folder = scratch_text("devices/system/node/node%d", nodes[i].number);

        sysfs_write(scratch_text("%s/distance", folder), nodes[i].distances);
        sysfs_write(scratch_text("%s/cpulist", folder),
                    nodes[i].number == node ? "0,1-1023" : "2000-2015");
    }
}
