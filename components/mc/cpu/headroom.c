/* How much memory the process may still take. The kernel refuses a memfd nothing: it kills a
 * process once the pages of the host, or of a cgroup, have run out. */
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <tutti/cgroup.h>
#include <unistd.h>

#include "sharing.h"

/* By the version of cgroups. */
static const struct {
    const char *limit, *usage, *active_cache, *inactive_cache;
} names[] = {
    [1] = {"memory.limit_in_bytes", "memory.usage_in_bytes", "total_active_file ",
           "total_inactive_file "},
    [2] = {"memory.max", "memory.current", "active_file ", "inactive_file "},
};

/* The number after `label` at the start of a line, or 0. */
static size_t read_number(const char *folder, const char *name, const char *label)
{
    char path[PATH_MAX + 64], line[128];
    size_t number = 0;

    snprintf(path, sizeof path, "%s/%s", folder, name);

    FILE *file = fopen(path, "re");
    if (!file)
        return 0;
    while (number == 0 && fgets(line, sizeof line, file))
        if (strncmp(line, label, strlen(label)) == 0)
            number = strtoull(line + strlen(label), NULL, 10);
    fclose(file);
    return number;
}

static size_t physical_bytes(void)
{
    return (size_t)sysconf(_SC_PHYS_PAGES) * (size_t)getpagesize();
}

/* Cached files count as used, but give way. */
static void tighten(void *context, const char *folder, int version)
{
    size_t *least = context, limit = read_number(folder, names[version].limit, "");

    if (limit == 0 || limit >= physical_bytes())
        return;

    size_t allowed = limit + read_number(folder, "memory.stat", names[version].active_cache) +
                     read_number(folder, "memory.stat", names[version].inactive_cache);
    size_t used = read_number(folder, names[version].usage, "");

    *least = MIN(*least, allowed > used ? allowed - used : 0);
}

size_t headroom_bytes(void)
{
    size_t least = read_number("/proc", "meminfo", "MemAvailable:") << 10 ?: physical_bytes();

    tutti_cgroup_walk("", "memory", tighten, &least);
    return least + (read_number("/proc", "meminfo", "SwapFree:") << 10);
}
