/* Divides each host's ranks into lanes. A lane has a row of ranks on every host, and the first of a
 * row, its leader, does the row's work on the network. */
#pragma once

#include <tutti/cl.h>

/* Lane l's row on host h is row l * hosts + h. */
typedef struct {
    int count;
    int *members; /* all ranks, row by row */
    int *starts;  /* of each row in `members`, and the end of the last */
    int *leaders; /* by lane and then by host, twice over, so that a window may start at any */
    int widest;   /* of the rows */
    bool even;    /* they all are that wide */
} lanes_t;

typedef struct {
    int count;
    const int *host_of;
    int *local_rank_of; /* by rank: how many ranks of its host come before it */
    lanes_t single;     /* one lane, so a row is a host */
    lanes_t shared; /* as many as the smallest host has ranks; local rank s is in lane s % count */
} host_map_t;

/* `hosts` is zeroed, and needs freeing even after a failure. False: out of memory. */
bool host_map_make(host_map_t *hosts, const tutti_shape_t *shape);
void host_map_free(host_map_t *hosts);

/* A lane's leaders on `count` hosts, from `first` on and around the end. */
static inline tutti_window_t lanes_leaders(const host_map_t *hosts, const lanes_t *lanes, int lane,
                                           int first, int count)
{
    return (tutti_window_t){lanes->leaders, 2 * lane * hosts->count + first, count};
}

static inline tutti_window_t lanes_row(const lanes_t *lanes, int row)
{
    return (tutti_window_t){lanes->members, lanes->starts[row],
                            lanes->starts[row + 1] - lanes->starts[row]};
}
