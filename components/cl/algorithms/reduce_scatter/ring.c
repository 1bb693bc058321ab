/* Ring: a block starts just right of its owner, and collects its sum on the way around. size-1
 * rounds, one block each. */
#include <tutti/algorithm.h>

static void build(tutti_plan_t *plan, int rank, int size)
{
    for (int round = 0; round < size - 1; round++) {
        int block = rank - round - 1;
        bool last = round == size - 2;

        plan_send(plan, peer(rank + 1), round == 0 ? src(block) : tmp(block));
        plan_reduce(plan, peer(rank - 1), last ? dst(0) : tmp(block - 1), src(block - 1), last);
        plan_next_round(plan);
    }
}

TUTTI_ALGORITHM(REDUCE_SCATTER, ring, "sums travel around a ring", .build = build);
