/* K-nomial: groups of `radix` ranks swap and fold their sums, then groups of such groups, and so
 * on; at radix 2 this is recursive doubling. Ranks past the last whole group are extras: each hands
 * its data to a proxy first, and gets the result last. log(size) rounds of all the data, and two
 * for any extras. */
#include <tutti/algorithm.h>

static void build(tutti_plan_t *plan, int rank, int size)
{
    int radix = plan_parameter(plan);
    int core = size - size % power_within(radix, size);
    bool extra = rank >= core, proxy = rank + core < size;

    if (core < size) {
        if (extra)
            plan_send(plan, peer(rank - core), src(0));
        else if (proxy)
            plan_reduce(plan, peer(rank + core), dst(0), src(0), false);
        plan_next_round(plan);
    }
    for (int span = 1; span < core; span *= radix) {
        int members = smaller(radix, core / span);
        tutti_peers_t group = group_around(rank, rank / span % members, members, span);
        tutti_blocks_t sum = span == 1 && !proxy ? src(0) : dst(0);

        if (!extra) {
            plan_send(plan, group, sum);
            plan_reduce(plan, group, dst(0), sum, span * members == core);
        }
        plan_next_round(plan);
    }
    if (core < size) {
        if (extra)
            plan_recv(plan, peer(rank - core), dst(0));
        else if (proxy)
            plan_send(plan, peer(rank + core), dst(0));
        plan_next_round(plan);
    }
}

TUTTI_ALGORITHM(ALLREDUCE, knomial, "ever larger groups swap and fold their sums", .build = build,
                .claims = TUTTI_SAME_ORDER, .parameter = {"radix", 2, 16});
