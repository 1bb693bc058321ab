/* Makes the tables that all of a team's hierarchical plans look through, in O(ranks). */
#include "lanes.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

/* On a host with levels a rank hears from no more nodes in a round, so that its work grows with
 * the logarithm of the ranks. */
enum { TIER_RADIX = 8 };

typedef struct {
    int ranks;
    const tutti_level_t *levels; /* innermost first; the last is the hosts */
    int level_count;
    int radix; /* the most nodes in a group */
    bool shared;
} layout_t;

/* A stable sort of ranks by their group. `starts` is zeroed, and gets each group's start. */
static void sort_ranks(const int *from, int ranks, tutti_level_t level, int *to, int *starts)
{
    for (int rank = 0; rank < ranks; rank++)
        starts[level.group_of[rank]]++;
    for (int group = 0; group < level.groups; group++)
        starts[group + 1] += starts[group];
    for (int i = ranks - 1; i >= 0; i--)
        to[--starts[level.group_of[from[i]]]] = from[i];
}

/* ---- Tiers ---- */

static bool open_tier(tier_t *tier, int nodes, int shares)
{
    *tier = (tier_t){.nodes = nodes,
                     .shares = shares,
                     .group_of = calloc(nodes, sizeof(int)),
                     .firsts = calloc(nodes + 1, sizeof(int)),
                     .starts = calloc(nodes + 1, sizeof(int)),
                     .holders = calloc((size_t)nodes * shares, sizeof(int))};
    return tier->group_of && tier->firsts && tier->starts && tier->holders;
}

/* The ranks, in an order in which every group of every level is a run. */
static bool open_first_tier(lanes_t *lanes, const layout_t *layout)
{
    tier_t *tier = &lanes->tiers[0];
    int ranks = layout->ranks;

    if (!open_tier(tier, ranks, 1))
        return false;
    for (int rank = 0; rank < ranks; rank++)
        tier->holders[rank] = rank;
    for (int i = 0; i < layout->level_count; i++) {
        memset(tier->starts, 0, (ranks + 1) * sizeof(int));
        memcpy(lanes->members, tier->holders, ranks * sizeof(int));
        sort_ranks(lanes->members, ranks, layout->levels[i], tier->holders, tier->starts);
    }
    for (int node = 0; node < ranks; node++) {
        lanes->node_of[tier->holders[node]] = node;
        tier->starts[node + 1] = node + 1;
    }
    return true;
}

/* How many nodes from `first` on lie in its group of a level. */
static int count_run(const tier_t *tier, const int *group_of, int first)
{
    int node = first + 1;

    while (node < tier->nodes && group_of[tier->holders[node]] == group_of[tier->holders[first]])
        node++;
    return node - first;
}

/* Where a run is longer than the radix, all are cut into as many groups, for later tiers to join.
 * That keeps the groups of both tiers alike, and so the ways many. */
static void group_nodes(tier_t *tier, const layout_t *layout, const int *group_of)
{
    int cuts = 1, smallest = tier->nodes;

    for (int first = 0, run; first < tier->nodes; first += run) {
        run = count_run(tier, group_of, first);
        cuts = MAX(cuts, (run - 1) / layout->radix + 1);
    }
    for (int node = 0; node < tier->nodes;) {
        int left = count_run(tier, group_of, node);

        for (int groups = MIN(cuts, left); groups > 0; groups--) {
            int size = howmany(left, groups);

            for (int i = 0; i < size; i++)
                tier->group_of[node++] = tier->groups;
            tier->firsts[++tier->groups] = node;
            tier->widest = MAX(tier->widest, size);
            smallest = MIN(smallest, size);
            left -= size;
        }
    }
    tier->ways = layout->shared ? smallest : 1;
}

/* Who holds a part of a share for a whole group. */
static int holder_above(const tier_t *tier, int part, int group)
{
    return tier->holders[part / tier->ways * tier->nodes + tier->firsts[group] + part % tier->ways];
}

static bool open_next_tier(tier_t *tier, const tier_t *below)
{
    if (!open_tier(tier, below->groups, below->shares * below->ways))
        return false;
    for (int node = 0; node <= tier->nodes; node++)
        tier->starts[node] = below->starts[below->firsts[node]];
    for (int i = 0; i < tier->shares * tier->nodes; i++)
        tier->holders[i] = holder_above(below, i / tier->nodes, i % tier->nodes);
    return true;
}

static bool make_tiers(lanes_t *lanes, const layout_t *layout)
{
    for (int i = 0; i < layout->level_count;) {
        tier_t *tier = &lanes->tiers[lanes->tier_count++];

        if (!(tier == lanes->tiers ? open_first_tier(lanes, layout)
                                   : open_next_tier(tier, tier - 1)))
            return false;
        group_nodes(tier, layout, layout->levels[i].group_of);
        lanes->count = tier->shares * tier->ways;
        i += tier->groups == layout->levels[i].groups;
    }
    return true;
}

void lanes_roles(const lanes_t *lanes, int rank, role_t roles[MOST_TIERS + 1])
{
    int node = lanes->node_of[rank];

    *roles = (role_t){.holds = true, .alone = true};
    for (const tier_t *tier = lanes->tiers; tier != lanes->tiers + lanes->tier_count; tier++) {
        role_t *role = roles++;

        role->group = tier->group_of[node];
        role->position = node - tier->firsts[role->group];
        role->size = tier->firsts[role->group + 1] - tier->firsts[role->group];
        *roles = (role_t){.share = role->share * tier->ways + role->position % tier->ways,
                          .holds = role->holds && role->position < tier->ways,
                          .alone = role->alone && role->size == 1};
        node = role->group;
    }
}

/* ---- Lanes ---- */

static bool make_rows(lanes_t *lanes, int ranks, tutti_level_t hosts)
{
    int rows = lanes->count * hosts.groups, *row_of = calloc(ranks, sizeof *row_of);
    role_t roles[MOST_TIERS + 1];

    lanes->starts = calloc(rows + 1, sizeof(int));
    lanes->leaders = calloc(rows, 2 * sizeof(int));
    if (!row_of || !lanes->starts || !lanes->leaders) {
        free(row_of);
        return false;
    }
    for (int rank = 0; rank < ranks; rank++) {
        lanes_roles(lanes, rank, roles);
        row_of[rank] = roles[lanes->tier_count].share * hosts.groups + hosts.group_of[rank];
    }
    sort_ranks(lanes->tiers[0].holders, ranks, (tutti_level_t){rows, row_of}, lanes->members,
               lanes->starts);
    free(row_of);
    for (int row = 0; row < rows; row++)
        lanes->widest = MAX(lanes->widest, lanes_row(lanes, row).count);
    for (int i = 0; i < 2 * rows; i++) {
        int lane = i / (2 * hosts.groups), host = i % hosts.groups;

        lanes->leaders[i] = lanes->members[lanes->starts[lane * hosts.groups + host]];
    }
    lanes->even = (int64_t)lanes->widest * rows == ranks;
    return true;
}

static bool make_lanes(lanes_t *lanes, const layout_t *layout)
{
    *lanes = (lanes_t){.members = calloc(layout->ranks, sizeof(int)),
                       .node_of = calloc(layout->ranks, sizeof(int))};
    return lanes->members && lanes->node_of && make_tiers(lanes, layout) &&
           make_rows(lanes, layout->ranks, layout->levels[layout->level_count - 1]);
}

static void lanes_free(lanes_t *lanes)
{
    for (tier_t *tier = lanes->tiers; tier != lanes->tiers + lanes->tier_count; tier++) {
        free(tier->group_of);
        free(tier->firsts);
        free(tier->starts);
        free(tier->holders);
    }
    free(lanes->members);
    free(lanes->starts);
    free(lanes->leaders);
    free(lanes->node_of);
}

/* One small group leaves its tier few ways, and so every host few lanes. Where that would idle most
 * ranks of even the smallest host, the lanes do without the innermost levels. */
static bool make_shared_lanes(host_map_t *hosts, layout_t layout)
{
    int smallest = layout.ranks;

    for (int host = 0; host < hosts->count; host++)
        smallest = MIN(smallest, lanes_row(&hosts->single, host).count);
    for (; make_lanes(&hosts->shared, &layout); layout.levels++, layout.level_count--) {
        if (layout.level_count == 1 || 2 * hosts->shared.count >= smallest)
            return true;
        lanes_free(&hosts->shared);
    }
    return false;
}

tutti_level_t host_map_top(const tutti_shape_t *shape)
{
    for (int level = 0; shape->hosts == 1 && level < TUTTI_LEVELS; level++)
        if (shape->levels[level].groups > 0)
            return shape->levels[level];
    return (tutti_level_t){shape->hosts, shape->host_of};
}

bool host_map_make(host_map_t *hosts, const tutti_shape_t *shape)
{
    tutti_level_t top = host_map_top(shape), levels[TUTTI_LEVELS + 1];
    int count = 0;

    for (int level = TUTTI_LEVELS - 1; level >= 0; level--)
        if (shape->levels[level].groups > top.groups)
            levels[count++] = shape->levels[level];
    levels[count++] = top;
    hosts->count = top.groups;
    hosts->host_of = top.group_of;
    hosts->inside = shape->hosts == 1;

    int radix = hosts->inside || count > 1 ? TIER_RADIX : INT_MAX;

    return make_lanes(&hosts->single, &(layout_t){shape->ranks, levels, count, radix, false}) &&
           make_shared_lanes(hosts, (layout_t){shape->ranks, levels, count, radix, true});
}

void host_map_free(host_map_t *hosts)
{
    lanes_free(&hosts->single);
    lanes_free(&hosts->shared);
}
