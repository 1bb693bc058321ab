/* Divides the hosts into sockets, and those into caches. */
#include "plan/levels.h"

#include <stdlib.h>

#include "base/report.h"

/* The groups of one parent make a list. Its links are a group's number plus 1, and 0 ends it. */
typedef struct {
    int newest;
    bool whole; /* one of its ranks has no place, so it is not divided */
} parent_t;

typedef struct {
    int id, next;
} group_t;

/* Returns the count of groups. */
static int number_groups(int ranks, const int *parent_of, const place_t *places, int level,
                         parent_t *parents, group_t *groups, int *group_of)
{
    int count = 0;

    for (int rank = 0; rank < ranks; rank++)
        parents[parent_of[rank]].whole |= places[rank].ids[level] == PLACE_NONE;
    for (int rank = 0; rank < ranks; rank++) {
        parent_t *parent = &parents[parent_of[rank]];
        int id = parent->whole ? PLACE_NONE : places[rank].ids[level], link = parent->newest;

        while (link > 0 && groups[link - 1].id != id)
            link = groups[link - 1].next;
        if (link == 0) {
            groups[count++] = (group_t){id, parent->newest};
            link = parent->newest = count;
        }
        group_of[rank] = link - 1;
    }
    return count;
}

tutti_status_t levels_find(tutti_shape_t *shape, const place_t *places)
{
    tutti_level_t above = {shape->hosts, shape->host_of};

    for (int level = 0; places && level < TUTTI_LEVELS; level++) {
        parent_t *parents = calloc(shape->ranks, sizeof *parents);
        group_t *groups = calloc(shape->ranks, sizeof *groups);
        int *group_of = calloc(shape->ranks, sizeof *group_of);
        bool allocated = parents && groups && group_of;
        int count = allocated ? number_groups(shape->ranks, above.group_of, places, level, parents,
                                              groups, group_of)
                              : 0;

        free(parents);
        free(groups);
        if (count > above.groups && count < shape->ranks)
            above = shape->levels[level] = (tutti_level_t){count, group_of};
        else
            free(group_of);
        if (!allocated)
            return out_of_memory();
    }
    return TUTTI_OK;
}

void levels_free(tutti_shape_t *shape)
{
    for (int level = 0; level < TUTTI_LEVELS; level++) {
        free((void *)shape->levels[level].group_of);
        shape->levels[level] = (tutti_level_t){0};
    }
}
