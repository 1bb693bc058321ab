/* How a team's ranks share their machines. */
#pragma once

#include <sched.h>

#include "team/bootstrap_group.h"

typedef struct {
    bool here;       /* this rank has no core to itself */
    bool anywhere;   /* the same on every rank */
    int neighbours;  /* ranks on this machine, this one included */
    bool apart;      /* one of them has another mask than this rank */
    cpu_set_t cores; /* this rank's mask */
} crowding_t;

/* `known` says that another team has shown this process to be short of cores. */
tutti_status_t crowding_gather(const bootstrap_group_t *group, bool known, crowding_t *crowding);

/* The CPU quota, in cores or infinite, of the process's cgroups. `root` is tutti_cgroup_walk's. */
double crowding_quota(const char *root, uint64_t *owner);
