/* How much memory the process may still take. The kernel refuses a memfd nothing: it kills a
 * process once the pages of the host, or of a cgroup, have run out. */
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "sharing.h"

typedef struct {
    const char *mount, *limit, *usage, *active_cache, *inactive_cache;
} cgroup_names_t;

static const cgroup_names_t version_1 = {"/sys/fs/cgroup/memory", "memory.limit_in_bytes",
                                         "memory.usage_in_bytes", "total_active_file ",
                                         "total_inactive_file "};
static const cgroup_names_t version_2 = {"/sys/fs/cgroup", "memory.max", "memory.current",
                                         "active_file ", "inactive_file "};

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
static size_t room_in(const cgroup_names_t *names, const char *folder)
{
    size_t limit = read_number(folder, names->limit, "");

    if (limit == 0 || limit >= physical_bytes())
        return SIZE_MAX;

    size_t room = limit + read_number(folder, "memory.stat", names->active_cache) +
                  read_number(folder, "memory.stat", names->inactive_cache);
    size_t used = read_number(folder, names->usage, "");

    return room > used ? room - used : 0;
}

/* In a container the inner folders may be missing, and the mount itself is the cgroup. */
static size_t least_room_above(const cgroup_names_t *names, const char *cgroup)
{
    char folder[PATH_MAX];
    size_t least = SIZE_MAX;

    snprintf(folder, sizeof folder, "%s%s", names->mount, strcmp(cgroup, "/") == 0 ? "" : cgroup);
    for (; strlen(folder) >= strlen(names->mount); *strrchr(folder, '/') = '\0') {
        size_t room = room_in(names, folder);

        least = MIN(least, room);
    }
    return least;
}

/* A line is "0::/path" in version 2, and "4:memory:/path" in version 1. */
static size_t cgroup_room(void)
{
    FILE *file = fopen("/proc/self/cgroup", "re");
    char line[PATH_MAX];
    size_t least = SIZE_MAX;

    while (file && fgets(line, sizeof line, file)) {
        char *rest = line;

        strsep(&rest, ":");

        const char *controllers = strsep(&rest, ":"), *cgroup = strsep(&rest, "\n");
        if (cgroup && (!*controllers || strcmp(controllers, "memory") == 0)) {
            size_t room = least_room_above(*controllers ? &version_1 : &version_2, cgroup);

            least = MIN(least, room);
        }
    }
    if (file)
        fclose(file);
    return least;
}

size_t headroom_bytes(void)
{
    size_t host = read_number("/proc", "meminfo", "MemAvailable:") << 10, cgroup = cgroup_room();

    host = host > 0 ? host : physical_bytes();
    return MIN(host, cgroup) + (read_number("/proc", "meminfo", "SwapFree:") << 10);
}
