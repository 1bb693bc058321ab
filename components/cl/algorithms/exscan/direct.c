/* Direct: as for a scan, but a rank leaves its own data out of its fold. One round. */
#include <tutti/algorithm.h>

static void build(tutti_plan_t *plan, int rank, int size)
{
    plan_send(plan, peers(rank + 1, size - 1 - rank), src(0));
    if (rank > 0)
        plan_reduce(plan, peers(0, rank), dst(0), nothing(), false);
}

TUTTI_ALGORITHM(EXSCAN, direct, "every rank folds the data of those before it", .build = build,
                .claims = TUTTI_SINGLE_FOLD);
