/* Rabenseifner: reduce-scatter by halving, then allgather by doubling. A rank answers for a run of
 * blocks from its own on, and hands the far half to the rank where that half starts, which works
 * for any team size. 2 log2(size) rounds, which move the data twice in all. */
#include <tutti/algorithm.h>

static void build(tutti_plan_t *plan, int rank, int size)
{
    plan_split(plan, size);
    for (int held = size; held > 1; held -= held / 2) {
        int given = held / 2, kept = held - given;
        tutti_blocks_t (*sums)(int) = held == size ? src : dst;

        plan_send(plan, peer(rank + kept), run(sums(rank + kept), given));
        if (held == size && kept > given)
            plan_copy(plan, src(rank + given), dst(rank + given));
        plan_reduce(plan, peer(rank - kept), run(dst(rank), given), run(sums(rank), given),
                    kept == 1);
        plan_next_round(plan);
    }
    for (int held = 1; held < size; held *= 2) {
        int count = smaller(held, size - held);

        plan_send(plan, peer(rank - held), run(dst(rank), count));
        plan_recv(plan, peer(rank + held), run(dst(rank + held), count));
        plan_next_round(plan);
    }
}

TUTTI_ALGORITHM(ALLREDUCE, rabenseifner, "reduce-scatter by halving, allgather by doubling",
                .build = build, .claims = TUTTI_SAME_ORDER, .aliases = "sra_knomial");
