/* K-nomial tree: a rank folds in the sums of radix-1 subtrees in each round, the smallest first,
 * and then sends its own up. log(size) rounds of all the data. */
#include <tutti/algorithm.h>

static void build(tutti_plan_t *plan, int rank, int size)
{
    int radix = plan_parameter(plan), node = distance_from(plan_root(plan), rank, size);
    tutti_blocks_t sum = src(0), into = node == 0 ? dst(0) : tmp(0);

    for (int span = 1; span < size; span *= radix) {
        int children = smaller(radix - 1, (size - 1 - node) / span), offset = node % (span * radix);

        if (offset == 0 && children > 0) {
            plan_reduce(plan, peers_by(rank + span, children, span), into, sum,
                        span * radix >= size);
            sum = into;
        } else if (offset > 0 && offset % span == 0) {
            plan_send(plan, peer(rank - offset), sum);
        }
        plan_next_round(plan);
    }
}

TUTTI_ALGORITHM(REDUCE, tree, "up a k-nomial tree", .build = build, .aliases = "knomial,dbt",
                .parameter = {"radix", 2, 16});
