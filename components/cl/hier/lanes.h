/* Deals each host's ranks into lanes. A lane has a row of ranks on every host, and the first of a
 * row, its holder, does the row's work on the network. */
#pragma once

#include <tutti/cl.h>

/* Lane l's row on host h is row l * hosts + h. */
typedef struct {
    int count;
    int *members; /* all ranks, row by row */
    int *starts;  /* of each row in `members`, and the end of the last */
    int *holders; /* by lane and then by host, twice over, so that a window may start at any */
    int widest;   /* of the rows */
    bool even;    /* they all are that wide */
} lanes_t;

typedef struct {
    int count;
    const int *host_of;
    int *seat_of;   /* by rank: how many ranks of its host come before it */
    lanes_t leader; /* one lane, so a row is a host */
    lanes_t shared; /* as many as the smallest host has ranks; seat s is in lane s % count */
} hosts_t;

/* `hosts` is zeroed, and needs freeing even after a failure. False: out of memory. */
bool hosts_make(hosts_t *hosts, const tutti_shape_t *shape);
void hosts_free(hosts_t *hosts);

/* A lane's holders on `count` hosts, from `first` on and around the end. */
static inline tutti_window_t lanes_holders(const hosts_t *hosts, const lanes_t *lanes, int lane,
                                           int first, int count)
{
    return (tutti_window_t){lanes->holders, 2 * lane * hosts->count + first, count};
}

static inline tutti_window_t lanes_row(const lanes_t *lanes, int row)
{
    return (tutti_window_t){lanes->members, lanes->starts[row],
                            lanes->starts[row + 1] - lanes->starts[row]};
}
