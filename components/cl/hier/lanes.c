/* Makes the tables that all of a team's hierarchical plans look through, in O(ranks). */
#include "lanes.h"

#include <stdlib.h>
#include <sys/param.h>

static int row_of(const host_map_t *hosts, const lanes_t *lanes, int rank)
{
    return hosts->local_rank_of[rank] % lanes->count * hosts->count + hosts->host_of[rank];
}

static bool make_lanes(const host_map_t *hosts, int ranks, int count, lanes_t *lanes)
{
    int rows = count * hosts->count;

    *lanes = (lanes_t){.count = count,
                       .members = calloc(ranks, sizeof(int)),
                       .starts = calloc(rows + 1, sizeof(int)),
                       .leaders = calloc(rows, 2 * sizeof(int))};
    if (!lanes->members || !lanes->starts || !lanes->leaders)
        return false;
    for (int rank = 0; rank < ranks; rank++)
        lanes->starts[row_of(hosts, lanes, rank) + 1]++;
    for (int row = 0; row < rows; row++) {
        lanes->widest = MAX(lanes->widest, lanes->starts[row + 1]);
        lanes->starts[row + 1] += lanes->starts[row];
    }
    for (int rank = 0; rank < ranks; rank++)
        lanes->members[lanes->starts[row_of(hosts, lanes, rank)] +
                       hosts->local_rank_of[rank] / count] = rank;
    for (int i = 0; i < 2 * rows; i++) {
        int lane = i / (2 * hosts->count), host = i % hosts->count;

        lanes->leaders[i] = lanes->members[lanes->starts[lane * hosts->count + host]];
    }
    lanes->even = (int64_t)lanes->widest * rows == ranks;
    return true;
}

bool host_map_make(host_map_t *hosts, const tutti_shape_t *shape)
{
    int *sizes = calloc(shape->hosts, sizeof *sizes), smallest = shape->ranks;

    hosts->count = shape->hosts;
    hosts->host_of = shape->host_of;
    hosts->local_rank_of = calloc(shape->ranks, sizeof(int));
    if (!sizes || !hosts->local_rank_of) {
        free(sizes);
        return false;
    }
    for (int rank = 0; rank < shape->ranks; rank++)
        hosts->local_rank_of[rank] = sizes[shape->host_of[rank]]++;
    for (int host = 0; host < shape->hosts; host++)
        smallest = MIN(smallest, sizes[host]);
    free(sizes);
    return make_lanes(hosts, shape->ranks, 1, &hosts->single) &&
           make_lanes(hosts, shape->ranks, MAX(smallest, 1), &hosts->shared);
}

static void lanes_free(lanes_t *lanes)
{
    free(lanes->members);
    free(lanes->starts);
    free(lanes->leaders);
}

void host_map_free(host_map_t *hosts)
{
    free(hosts->local_rank_of);
    lanes_free(&hosts->single);
    lanes_free(&hosts->shared);
}
