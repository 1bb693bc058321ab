/* K-nomial tree: a rank collects the blocks of radix-1 subtrees in each round, the smallest first,
 * and then sends them all up. log(size) rounds, in which the root receives size-1 blocks. */
#include <tutti/algorithm.h>

static void build(tutti_plan_t *plan, int rank, int size)
{
    int radix = plan_parameter(plan), node = distance_from(plan_root(plan), rank, size);
    int rest = size - node; /* ranks from this one to the tree's end */
    tutti_blocks_t (*store)(int) = node == 0 ? dst : tmp;
    bool leaf = node % radix != 0 || rest == 1;

    if (!leaf)
        plan_copy(plan, src(0), store(rank));
    for (int span = 1; span < size; span *= radix) {
        int offset = node % (span * radix);

        if (offset == 0) {
            for (int child = span; child < smaller(span * radix, rest); child += span)
                plan_recv(plan, peer(rank + child),
                          run(store(rank + child), smaller(span, rest - child)));
        } else if (offset % span == 0) {
            plan_send(plan, peer(rank - offset),
                      leaf ? src(0) : run(tmp(rank), smaller(span, rest)));
        }
        plan_next_round(plan);
    }
}

TUTTI_ALGORITHM(GATHER, tree, "up a k-nomial tree", .build = build, .aliases = "knomial",
                .parameter = {"radix", 2, 16});
