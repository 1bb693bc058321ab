/* K-nomial tree: a rank gets the blocks of its whole subtree, and deals them out to radix-1 smaller
 * subtrees in each round. log(size) rounds, in which the root sends size-1 blocks. */
#include <tutti/algorithm.h>

static void build(tutti_plan_t *plan, int rank, int size)
{
    int radix = plan_parameter(plan), node = distance_from(plan_root(plan), rank, size);
    int rest = size - node; /* ranks from this one to the tree's end */
    tutti_blocks_t (*store)(int) = node == 0 ? src : tmp;
    bool leaf = node % radix != 0 || rest == 1;

    for (int span = power_within(radix, size - 1); span > 0; span /= radix) {
        int offset = node % (span * radix);

        if (offset == 0) {
            for (int child = span; child < smaller(span * radix, rest); child += span)
                plan_send(plan, peer(rank + child),
                          run(store(rank + child), smaller(span, rest - child)));
        } else if (offset % span == 0) {
            plan_recv(plan, peer(rank - offset),
                      leaf ? dst(0) : run(tmp(rank), smaller(span, rest)));
        }
        if (span == 1 && !leaf)
            plan_copy(plan, store(rank), dst(0));
        plan_next_round(plan);
    }
}

TUTTI_ALGORITHM(SCATTER, tree, "down a k-nomial tree", .build = build, .aliases = "knomial",
                .parameter = {"radix", 2, 16});
