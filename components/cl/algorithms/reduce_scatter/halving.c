/* Halving: a rank answers for a run of blocks from its own on, and hands the far half to the rank
 * where that half starts, which works for any team size. log2(size) rounds, size-1 blocks in all.
 */
#include <tutti/algorithm.h>

static void build(tutti_plan_t *plan, int rank, int size)
{
    for (int held = size; held > 1; held -= held / 2) {
        int given = held / 2, kept = held - given;
        tutti_blocks_t (*sums)(int) = held == size ? src : tmp;
        tutti_blocks_t into = kept == 1 ? dst(0) : run(tmp(rank), given);

        plan_send(plan, peer(rank + kept), run(sums(rank + kept), given));
        if (held == size && kept > given)
            plan_copy(plan, src(rank + given), tmp(rank + given));
        plan_reduce(plan, peer(rank - kept), into, run(sums(rank), given), kept == 1);
        plan_next_round(plan);
    }
}

TUTTI_ALGORITHM(REDUCE_SCATTER, halving, "a run of sums halves in each round", .build = build,
                .aliases = "knomial");
