/* Direct: tell everyone, and hear from everyone. One round, size-1 messages. */
#include <tutti/algorithm.h>

static void build(tutti_plan_t *plan, int rank, int size)
{
    plan_send(plan, others(rank, size), nothing());
    plan_recv(plan, others(rank, size), nothing());
}

TUTTI_ALGORITHM(BARRIER, direct, "every rank signals every other", .build = build);
