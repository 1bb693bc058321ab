/* K-nomial: groups of `radix` ranks swap all that they hold, then groups of such groups, and so on;
 * at radix 2 this is recursive doubling. Ranks past the last whole group are extras: each hands its
 * block to a proxy first, and gets the rest back last. log(size) rounds, and two for any extras. */
#include <tutti/algorithm.h>

/* A rank holds the blocks of `span` ranks in a row, and those of their extras. */
static void swap(tutti_plan_t *plan, int rank, int size, int core, int span)
{
    int members = smaller(plan_parameter(plan), core / span), place = rank / span % members;
    tutti_peers_t group = group_around(rank, place, members, span);
    int first = rank - rank % span;

    plan_send(plan, group, span == 1 ? src(0) : run(dst(first), span));
    if (core + first < size)
        plan_send(plan, group, run(dst(core + first), smaller(span, size - core - first)));

    for (int member = 0; member < members; member++) {
        int offset = (member - place) * span, extra = core + first + offset;

        if (member == place)
            continue;
        plan_recv(plan, peer(rank + offset), run(dst(first + offset), span));
        if (extra < size)
            plan_recv(plan, peer(rank + offset), run(dst(extra), smaller(span, size - extra)));
    }
}

static void build(tutti_plan_t *plan, int rank, int size)
{
    int radix = plan_parameter(plan);
    int core = size - size % power_within(radix, size);

    plan_copy(plan, src(0), dst(rank));
    if (core < size) {
        if (rank >= core)
            plan_send(plan, peer(rank - core), src(0));
        else if (rank + core < size)
            plan_recv(plan, peer(rank + core), dst(rank + core));
        plan_next_round(plan);
    }
    for (int span = 1; span < core; span *= radix) {
        if (rank < core)
            swap(plan, rank, size, core, span);
        plan_next_round(plan);
    }
    if (core < size) {
        if (rank >= core)
            plan_recv(plan, peer(rank - core), run(dst(rank + 1), size - 1));
        else if (rank + core < size)
            plan_send(plan, peer(rank + core), run(dst(rank + core + 1), size - 1));
        plan_next_round(plan);
    }
}

TUTTI_ALGORITHM(ALLGATHER, knomial, "ever larger groups swap what they hold", .build = build,
                .parameter = {"radix", 2, 16});
