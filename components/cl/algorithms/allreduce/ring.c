/* Ring: each block goes around once to collect its sum, and once more to deliver it. 2(size-1)
 * rounds, one block each. */
#include <tutti/algorithm.h>

static void build(tutti_plan_t *plan, int rank, int size)
{
    plan_split(plan, size);
    for (int round = 0; round < size - 1; round++) {
        int block = rank - round - 1;

        plan_send(plan, peer(rank + 1), round == 0 ? src(block) : dst(block));
        plan_reduce(plan, peer(rank - 1), dst(block - 1), src(block - 1), round == size - 2);
        plan_next_round(plan);
    }
    for (int round = 0; round < size - 1; round++) {
        plan_send(plan, peer(rank + 1), dst(rank - round));
        plan_recv(plan, peer(rank - 1), dst(rank - round - 1));
        plan_next_round(plan);
    }
}

TUTTI_ALGORITHM(ALLREDUCE, ring, "blocks go around a ring twice", .build = build,
                .claims = TUTTI_SAME_ORDER);
