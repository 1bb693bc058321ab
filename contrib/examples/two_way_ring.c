/* Two-way ring: blocks travel both left and right, so none goes more than half way around. size/2
 * rounds, two blocks each. */
#include <tutti/algorithm.h>

static void build(tutti_plan_t *plan, int rank, int size)
{
    plan_copy(plan, src(0), dst(rank));
    for (int hop = 1; 2 * hop <= size; hop++) {
        plan_send(plan, peer(rank + 1), hop == 1 ? src(0) : dst(rank - hop + 1));
        plan_recv(plan, peer(rank - 1), dst(rank - hop));
        /* In an even team the farthest block is as far either way, and comes from the left. */
        if (2 * hop < size) {
            plan_send(plan, peer(rank - 1), hop == 1 ? src(0) : dst(rank + hop - 1));
            plan_recv(plan, peer(rank + 1), dst(rank + hop));
        }
        plan_next_round(plan);
    }
}

TUTTI_ALGORITHM(ALLGATHER, two_way_ring, "blocks go around a ring both ways", .build = build);
