/* K-nomial tree: whoever has the data sends it to radix-1 more ranks, the farthest subtrees first.
 * log(size) rounds of all the data. */
#include <tutti/algorithm.h>

static void build(tutti_plan_t *plan, int rank, int size)
{
    int radix = plan_parameter(plan), node = distance_from(plan_root(plan), rank, size);

    for (int span = power_within(radix, size - 1); span > 0; span /= radix) {
        int children = smaller(radix - 1, (size - 1 - node) / span), offset = node % (span * radix);

        if (offset == 0)
            plan_send(plan, peers_by(rank + span, children, span), dst(0));
        else if (offset % span == 0)
            plan_recv(plan, peer(rank - offset), dst(0));
        plan_next_round(plan);
    }
}

TUTTI_ALGORITHM(BCAST, tree, "down a k-nomial tree", .build = build, .aliases = "knomial,dbt",
                .parameter = {"radix", 2, 16});
