/* Scatter and allgather: a binomial tree deals out one block to each rank, and Bruck's allgather
 * completes them. 2 log2(size) rounds, in which a rank sends the data twice at most. */
#include <tutti/algorithm.h>

static void build(tutti_plan_t *plan, int rank, int size)
{
    int root = plan_root(plan), node = distance_from(root, rank, size);

    plan_split(plan, size);
    for (int span = power_within(2, size - 1); span > 0; span /= 2) {
        if (node % (2 * span) == 0 && node + span < size)
            plan_send(plan, peer(rank + span),
                      run(dst(node + span), smaller(span, size - node - span)));
        else if (node % (2 * span) == span)
            plan_recv(plan, peer(rank - span), run(dst(node), smaller(span, size - node)));
        plan_next_round(plan);
    }
    for (int held = 1; held < size; held *= 2) {
        int count = smaller(held, size - held);

        /* The root has it all. */
        if (node != held)
            plan_send(plan, peer(rank - held), run(dst(node), count));
        if (node != 0)
            plan_recv(plan, peer(rank + held), run(dst(node + held), count));
        plan_next_round(plan);
    }
}

TUTTI_ALGORITHM(BCAST, scatter_allgather, "scatter the blocks, then allgather them", .build = build,
                .aliases = "sag_knomial");
