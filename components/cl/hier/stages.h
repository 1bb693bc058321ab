/* The hierarchical plans. Each embeds one algorithm between the hosts, once for each lane, and
 * one-round algorithms in each tier of a host before and after it. */
#pragma once

#include <tutti/collectives.h>

#include "lanes.h"

typedef struct {
    tutti_collective_t collective; /* never a v form */
    const host_map_t *hosts;
    const lanes_t *lanes;
    int most_rounds; /* over which a stage within a host is spread */
    const tutti_algorithm_t *between;
    const tutti_algorithm_t *const *direct; /* by collective */
} hier_scheme_t;

/* A bcast may have an allgather between its hosts: the root's host deals a share to each of the
 * others, which then gather among themselves. No link carries the data more than once. */
static inline bool scheme_deals(const hier_scheme_t *scheme)
{
    return scheme->between->collective != scheme->collective;
}

/* How many hosts run `between`. */
static inline int scheme_inter_size(const hier_scheme_t *scheme)
{
    return scheme->hosts->count - scheme_deals(scheme);
}

/* A candidate's `build`, whose state is a scheme. */
void stages_build(tutti_plan_t *plan, int rank, int size, const void *state);
