/* Direct: send the own block to everyone. One round, size-1 messages of one block. */
#include <tutti/algorithm.h>

static void build(tutti_plan_t *plan, int rank, int size)
{
    plan_copy(plan, src(0), dst(rank));
    plan_send(plan, others(rank, size), src(0));
    plan_recv(plan, others(rank, size), run(dst(rank + 1), size - 1));
}

TUTTI_ALGORITHM(ALLGATHER, direct, "every rank sends its block to every other", .build = build,
                .aliases = "linear,batched");
