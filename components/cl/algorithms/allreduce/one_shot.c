/* One shot: everyone sends everything to everyone, and folds it all. One round, in which a rank
 * reads the data size times. */
#include <tutti/algorithm.h>

static void build(tutti_plan_t *plan, int rank, int size)
{
    plan_send(plan, others(rank, size), src(0));
    plan_reduce(plan, others(rank, size), dst(0), src(0), true);
}

TUTTI_ALGORITHM(ALLREDUCE, one_shot, "every rank folds all of the data", .build = build,
                .claims = TUTTI_SAME_ORDER | TUTTI_SINGLE_FOLD);
