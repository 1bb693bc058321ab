/* Finds the process's cgroups, of either version. */
#include <limits.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <tutti/cgroup.h>

static bool has_controller(char *list, const char *controller)
{
    for (const char *name; (name = strsep(&list, ","));)
        if (strcmp(name, controller) == 0)
            return true;
    return false;
}

void tutti_cgroup_walk(const char *root, const char *controller, tutti_cgroup_fn visit,
                       void *context)
{
    char line[PATH_MAX], folder[PATH_MAX];

    snprintf(line, sizeof line, "%s/proc/self/cgroup", root);

    FILE *file = fopen(line, "re");
    if (!file)
        return;
    /* A line is "0::/path" in version 2, and "3:cpu,cpuacct:/path" in version 1. */
    while (fgets(line, sizeof line, file)) {
        char *rest = line;

        strsep(&rest, ":");

        char *controllers = strsep(&rest, ":");
        const char *cgroup = strsep(&rest, "\n");
        int version = cgroup && *controllers ? 1 : 2;

        if (!cgroup || (version == 1 && !has_controller(controllers, controller)))
            continue;
        snprintf(folder, sizeof folder, "%s/sys/fs/cgroup%s%s", root, version == 1 ? "/" : "",
                 version == 1 ? controller : "");

        size_t mount = strlen(folder);
        snprintf(folder + mount, sizeof folder - mount, "%s", strcmp(cgroup, "/") ? cgroup : "");
        for (; strlen(folder) >= mount; *strrchr(folder, '/') = '\0')
            visit(context, folder, version);
    }
    fclose(file);
}
