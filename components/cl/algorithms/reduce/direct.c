/* Direct: everyone sends to the root, which folds it all. One round, in which the root reads the
 * data size times. */
#include <tutti/algorithm.h>

static void build(tutti_plan_t *plan, int rank, int size)
{
    if (rank == plan_root(plan))
        plan_reduce(plan, others(rank, size), dst(0), src(0), true);
    else
        plan_send(plan, peer(plan_root(plan)), src(0));
}

TUTTI_ALGORITHM(REDUCE, direct, "the root folds all of the data", .build = build,
                .claims = TUTTI_SINGLE_FOLD);
