/* Sparbit: each block goes down a binomial tree of its own, with distances that halve as the data
 * doubles, so the largest messages go to the nearest ranks. log2(size) rounds, size-1 blocks in
 * all. */
#include <tutti/algorithm.h>

static void build(tutti_plan_t *plan, int rank, int size)
{
    plan_copy(plan, src(0), dst(rank));
    for (int distance = power_within(2, size - 1); distance > 0; distance /= 2) {
        /* Blocks are held at this spacing, and one stops when it has been around the team. */
        int spacing = 2 * distance;
        int count = (size - 1 + distance) / spacing;

        plan_send(plan, peer(rank + distance),
                  count == 1 ? src(0) : strided(dst(rank), count, -spacing));
        plan_recv(plan, peer(rank - distance), strided(dst(rank - distance), count, -spacing));
        plan_next_round(plan);
    }
}

TUTTI_ALGORITHM(ALLGATHER, sparbit, "distances halve as the data doubles", .build = build);
