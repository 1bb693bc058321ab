/* Divides each host's ranks into lanes. A lane has a row of ranks on every host, and the first of a
 * row, its leader, does the row's work between the hosts. In a team on one host, the groups of the
 * outermost level stand for the hosts.
 *
 * A host is a tree. The nodes of tier 0 are ranks, those of each later tier are the groups of the
 * one before, and the last tier's groups are the hosts. Each tier cuts every share of the data that
 * it is given into `ways` parts, for the first nodes of a group. The last one's parts are lanes. */
#pragma once

#include <tutti/cl.h>

/* A level that has all of the largest team takes 6 tiers. */
enum { MOST_TIERS = 6 * (TUTTI_LEVELS + 1) };

typedef struct {
    int nodes, groups;
    int shares, ways;
    int widest;    /* of the groups, in nodes */
    int *group_of; /* by node */
    int *firsts;   /* each group's first node, and the end of the last */
    int *starts;   /* how many ranks come before each node, and the end of the last */
    int *holders;  /* by share and then by node: the rank that holds it there */
} tier_t;

/* Lane l's row on host h is row l * hosts + h. */
typedef struct {
    int count;
    int *members; /* all ranks, row by row, and within a row node by node */
    int *starts;  /* of each row in `members`, and the end of the last */
    int *leaders; /* by lane and then by host, twice over, so that a window may start at any */
    int widest;   /* of the rows */
    bool even;    /* they all are that wide */
    int *node_of; /* by rank, in tier 0 */
    int tier_count;
    tier_t tiers[MOST_TIERS];
} lanes_t;

typedef struct {
    int count;
    const int *host_of;
    bool inside;    /* they are a level of one host */
    lanes_t single; /* one lane, so a row is a host */
    lanes_t shared; /* each tier has as many ways as its smallest group has nodes */
} host_map_t;

/* A rank's part in a tier. The one past the last tier is between hosts, where a share is a lane. */
typedef struct {
    int group, position, size; /* its node's group, its place there, and that group's nodes */
    int share;
    bool holds; /* it holds that share for its node */
    bool alone; /* its node has no other rank */
} role_t;

/* The hosts, or on one host the outermost level if there is any. */
tutti_level_t host_map_top(const tutti_shape_t *shape);

/* `hosts` is zeroed, and needs freeing even after a failure. False: out of memory. */
bool host_map_make(host_map_t *hosts, const tutti_shape_t *shape);
void host_map_free(host_map_t *hosts);

void lanes_roles(const lanes_t *lanes, int rank, role_t roles[MOST_TIERS + 1]);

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

/* Those who hold a role's share, one in each node of its group. */
static inline tutti_window_t tier_holders(const tier_t *tier, const role_t *role)
{
    return (tutti_window_t){tier->holders, role->share * tier->nodes + tier->firsts[role->group],
                            role->size};
}
