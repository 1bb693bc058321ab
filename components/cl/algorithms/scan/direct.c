/* Direct: everyone sends to all higher ranks, and folds what the lower ones send. One round, in
 * which the last rank reads the data size times. */
#include <tutti/algorithm.h>

static void build(tutti_plan_t *plan, int rank, int size)
{
    plan_send(plan, peers(rank + 1, size - 1 - rank), src(0));
    plan_reduce(plan, peers(0, rank), dst(0), src(0), false);
}

TUTTI_ALGORITHM(SCAN, direct, "every rank folds the data of those up to it", .build = build,
                .claims = TUTTI_SINGLE_FOLD);
