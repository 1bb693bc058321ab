/* Direct: send each rank its block, all at once. One round, size-1 messages of one block. */
#include <tutti/algorithm.h>

static void build(tutti_plan_t *plan, int rank, int size)
{
    plan_spread(plan, others(rank, size), run(src(rank + 1), size - 1));
    plan_copy(plan, src(rank), dst(rank));
    plan_recv(plan, others(rank, size), run(dst(rank + 1), size - 1));
}

TUTTI_ALGORITHM(ALLTOALL, direct, "every rank sends to every other at once", .build = build,
                .aliases = "onesided");
