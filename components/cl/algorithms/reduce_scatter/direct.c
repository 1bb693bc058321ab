/* Direct: send each rank its block, and fold all that arrives. One round, size-1 messages of one
 * block. */
#include <tutti/algorithm.h>

static void build(tutti_plan_t *plan, int rank, int size)
{
    plan_spread(plan, others(rank, size), run(src(rank + 1), size - 1));
    plan_reduce(plan, others(rank, size), dst(0), src(rank), true);
}

TUTTI_ALGORITHM(REDUCE_SCATTER, direct, "each rank folds its block of everyone's data",
                .build = build, .claims = TUTTI_SINGLE_FOLD);
