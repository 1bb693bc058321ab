/* Direct: the root sends each rank its block. One round, size-1 messages of one block. */
#include <tutti/algorithm.h>

static void build(tutti_plan_t *plan, int rank, int size)
{
    if (rank == plan_root(plan)) {
        plan_spread(plan, others(rank, size), run(src(rank + 1), size - 1));
        plan_copy(plan, src(rank), dst(0));
    } else {
        plan_recv(plan, peer(plan_root(plan)), dst(0));
    }
}

TUTTI_ALGORITHM(SCATTER, direct, "the root sends to every rank", .build = build,
                .claims = TUTTI_SINGLE_HOP, .aliases = "linear");
