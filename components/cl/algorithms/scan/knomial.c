/* K-nomial: a rank holds the fold of a run of ranks that ends with itself, and puts the radix-1
 * runs before that in front. At radix 2 this is Hillis and Steele's scan. log(size) rounds of all
 * the data. */
#include <tutti/algorithm.h>

static void build(tutti_plan_t *plan, int rank, int size)
{
    int radix = plan_parameter(plan);

    for (int span = 1; span < size; span *= radix) {
        int above = smaller(radix - 1, (size - 1 - rank) / span);
        int below = smaller(radix - 1, rank / span);
        tutti_blocks_t sum = span == 1 ? src(0) : dst(0);

        plan_send(plan, peers_by(rank + span, above, span), sum);
        if (below > 0 || span == 1)
            plan_reduce(plan, peers_by(rank - below * span, below, span), dst(0), sum, false);
        plan_next_round(plan);
    }
}

TUTTI_ALGORITHM(SCAN, knomial, "a run of folded ranks grows by the radix in each round",
                .build = build, .claims = TUTTI_RANK_ORDER, .parameter = {"radix", 2, 16});
