/* A module whose ring is right in teams of up to 40 ranks, and forgets its last rounds beyond. */
#include <tutti/algorithm.h>

static void build(tutti_plan_t *plan, int rank, int size)
{
    plan_copy(plan, src(0), dst(rank));
    for (int round = 0; round < smaller(size, 40) - 1; round++) {
        plan_send(plan, peer(rank + 1), round == 0 ? src(0) : dst(rank - round));
        plan_recv(plan, peer(rank - 1), dst(rank - round - 1));
        plan_next_round(plan);
    }
}

TUTTI_ALGORITHM(ALLGATHER, careless, "a ring that stops early", .build = build);
