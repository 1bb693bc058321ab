/* Pairwise: in each round send to one rank and receive from one, a step further away each time, so
 * that no link carries two messages. size-1 rounds, one block each. */
#include <tutti/algorithm.h>

static void build(tutti_plan_t *plan, int rank, int size)
{
    plan_copy(plan, src(rank), dst(rank));
    for (int distance = 1; distance < size; distance++) {
        plan_send(plan, peer(rank + distance), src(rank + distance));
        plan_recv(plan, peer(rank - distance), dst(rank - distance));
        plan_next_round(plan);
    }
}

TUTTI_ALGORITHM(ALLTOALL, pairwise, "one partner each way in each round", .build = build);
