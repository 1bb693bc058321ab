/* Direct: the root sends to everyone. One round, size-1 messages from the root. */
#include <tutti/algorithm.h>

static void build(tutti_plan_t *plan, int rank, int size)
{
    if (rank == plan_root(plan))
        plan_send(plan, others(rank, size), dst(0));
    else
        plan_recv(plan, peer(plan_root(plan)), dst(0));
}

TUTTI_ALGORITHM(BCAST, direct, "the root sends to every rank", .build = build);
