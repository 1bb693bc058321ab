/* Reduce-scatter and gather: each rank folds one block of everyone's data, and sends the result to
 * the root. Two rounds, in each of which a rank reads the data once at most. */
#include <tutti/algorithm.h>

static void build(tutti_plan_t *plan, int rank, int size)
{
    int root = plan_root(plan);
    tutti_blocks_t result = rank == root ? dst(rank) : tmp(rank);

    plan_split(plan, size);
    plan_spread(plan, others(rank, size), run(src(rank + 1), size - 1));
    plan_reduce(plan, others(rank, size), result, src(rank), true);
    plan_next_round(plan);

    if (rank == root)
        plan_recv(plan, others(rank, size), run(dst(rank + 1), size - 1));
    else
        plan_send(plan, peer(root), result);
}

TUTTI_ALGORITHM(REDUCE, scatter_gather, "each rank folds one block for the root", .build = build,
                .claims = TUTTI_SINGLE_FOLD, .aliases = "srg");
