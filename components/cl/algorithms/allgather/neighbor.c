/* Neighbor exchange: ranks pair up and swap their blocks, and then swap the newest pair of blocks
 * with the left and the right neighbor in turn. size/2 rounds, two blocks each. */
#include <tutti/algorithm.h>

static void build(tutti_plan_t *plan, int rank, int size)
{
    int own_pair = rank - rank % 2, newest = own_pair;
    int side = rank % 2 == 0 ? 1 : -1;

    plan_copy(plan, src(0), dst(rank));
    plan_send(plan, peer(rank + side), src(0));
    plan_recv(plan, peer(rank + side), dst(rank + side));
    plan_next_round(plan);

    for (int round = 1; round < size / 2; round++) {
        side = -side;
        plan_send(plan, peer(rank + side), run(dst(newest), 2));
        newest = own_pair + side * 2 * ((round + 1) / 2);
        plan_recv(plan, peer(rank + side), run(dst(newest), 2));
        plan_next_round(plan);
    }
}

TUTTI_ALGORITHM(ALLGATHER, neighbor, "pairs of blocks go left and right in turn", .build = build,
                .restrictions = TUTTI_ONLY_EVEN_SIZES);
