/* Direct: everyone sends to the root. One round, size-1 messages of one block. */
#include <tutti/algorithm.h>

static void build(tutti_plan_t *plan, int rank, int size)
{
    if (rank == plan_root(plan)) {
        plan_copy(plan, src(0), dst(rank));
        plan_recv(plan, others(rank, size), run(dst(rank + 1), size - 1));
    } else {
        plan_send(plan, peer(plan_root(plan)), src(0));
    }
}

TUTTI_ALGORITHM(GATHER, direct, "every rank sends to the root", .build = build,
                .claims = TUTTI_SINGLE_HOP, .aliases = "linear");
