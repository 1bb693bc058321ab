/* Bruck: a rank holds the blocks from its own on, and doubles them with those of the rank just past
 * their end. log2(size) rounds, size-1 blocks in all. */
#include <tutti/algorithm.h>

static void build(tutti_plan_t *plan, int rank, int size)
{
    plan_copy(plan, src(0), dst(rank));
    for (int held = 1; held < size; held *= 2) {
        int count = smaller(held, size - held);

        plan_send(plan, peer(rank - held), held == 1 ? src(0) : run(dst(rank), count));
        plan_recv(plan, peer(rank + held), run(dst(rank + held), count));
        plan_next_round(plan);
    }
}

TUTTI_ALGORITHM(ALLGATHER, bruck, "a run of blocks doubles in each round", .build = build);
