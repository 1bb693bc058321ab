/* Two shot: each rank folds one block of everyone's data, and sends the result to all. Two rounds,
 * in each of which a rank reads the data once. */
#include <tutti/algorithm.h>

static void build(tutti_plan_t *plan, int rank, int size)
{
    plan_split(plan, size);
    plan_spread(plan, others(rank, size), run(src(rank + 1), size - 1));
    plan_reduce(plan, others(rank, size), dst(rank), src(rank), true);
    plan_next_round(plan);

    plan_send(plan, others(rank, size), dst(rank));
    plan_recv(plan, others(rank, size), run(dst(rank + 1), size - 1));
}

TUTTI_ALGORITHM(ALLREDUCE, two_shot, "each rank folds one block and shares it", .build = build,
                .claims = TUTTI_SAME_ORDER | TUTTI_SINGLE_FOLD);
