/* The cgroups whose limits bind this process. */
#ifndef TUTTI_CGROUP_H
#define TUTTI_CGROUP_H

#ifdef __cplusplus
extern "C" {
#endif

/* `version` is 1 or 2. In a container the inner folders may be missing. */
typedef void (*tutti_cgroup_fn)(void *context, const char *folder, int version);

/* Visits the folder of the process's cgroup for `controller` ("cpu", "memory"), and each one above
 * it up to the mount. /proc and /sys are looked for under `root`, which is "" outside tests. */
void tutti_cgroup_walk(const char *root, const char *controller, tutti_cgroup_fn visit,
                       void *context);

#ifdef __cplusplus
}
#endif

#endif
