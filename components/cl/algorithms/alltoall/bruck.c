/* Bruck: a block that must go d ranks to the left makes one hop for each bit of d. On the way it
 * lies d blocks after its holder's own, which is where it belongs at the end. log2(size) rounds,
 * half of the blocks each. */
#include <tutti/algorithm.h>

static void build(tutti_plan_t *plan, int rank, int size)
{
    int odd = size / 2, even = size - odd;

    plan_send(plan, peer(rank - 1), strided(src(rank - 1), odd, -2));
    plan_copy(plan, strided(src(rank), even, -2), strided(dst(rank), even, 2));
    plan_recv(plan, peer(rank + 1), strided(dst(rank + 1), odd, 2));
    plan_next_round(plan);

    for (int bit = 2; bit < size; bit *= 2) {
        int staying = size / (2 * bit) * bit + smaller(size % (2 * bit), bit);
        tutti_blocks_t hopping = grouped(dst(rank + bit), size - staying, 2 * bit, bit);

        plan_send(plan, peer(rank - bit), hopping);
        plan_recv(plan, peer(rank + bit), hopping);
        plan_next_round(plan);
    }
}

TUTTI_ALGORITHM(ALLTOALL, bruck, "blocks hop by the bits of their distance", .build = build,
                .restrictions = TUTTI_ONLY_EQUAL_BLOCKS);
