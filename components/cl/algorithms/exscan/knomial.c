/* K-nomial: a rank folds the data of the radix-1 ranks before it, and then puts radix-1 such runs
 * in front in each round, as in a scan. Rank 0 has no run to give. log(size) rounds of all the
 * data, or one more. */
#include <tutti/algorithm.h>

static void build(tutti_plan_t *plan, int rank, int size)
{
    int radix = plan_parameter(plan), first = smaller(radix - 1, rank);

    plan_send(plan, peers(rank + 1, smaller(radix - 1, size - 1 - rank)), src(0));
    if (rank > 0)
        plan_reduce(plan, peers(rank - first, first), dst(0), nothing(), false);
    plan_next_round(plan);
    for (int span = radix - 1; span < size - 1; span *= radix) {
        int above = smaller(radix - 1, (size - 1 - rank) / span);
        int below = smaller(radix - 1, (rank - 1) / span);

        if (rank > 0)
            plan_send(plan, peers_by(rank + span, above, span), dst(0));
        if (below > 0)
            plan_reduce(plan, peers_by(rank - below * span, below, span), dst(0), dst(0), false);
        plan_next_round(plan);
    }
}

TUTTI_ALGORITHM(EXSCAN, knomial, "a run of folded ranks grows by the radix in each round",
                .build = build, .claims = TUTTI_RANK_ORDER, .parameter = {"radix", 2, 16});
