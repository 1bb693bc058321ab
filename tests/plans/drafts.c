/* Algorithms from outside the tree, most of them wrong in one case only. Each has a score of 0, so
 * a test enables the one that it wants. */
#include <stdlib.h>
#include <tutti/algorithm.h>

static void ring_of(tutti_plan_t *plan, int rank, int rounds, int way)
{
    plan_copy(plan, src(0), dst(rank));
    for (int round = 0; round < rounds; round++) {
        plan_send(plan, peer(rank + way), round == 0 ? src(0) : dst(rank - way * round));
        plan_recv(plan, peer(rank - way), dst(rank - way * (round + 1)));
        plan_next_round(plan);
    }
}

static void sound(tutti_plan_t *plan, int rank, int size)
{
#ifdef REBUILT
    ring_of(plan, rank, size - 1, -1);
#else
    ring_of(plan, rank, size - 1, 1);
#endif
}

static void not_for_three(tutti_plan_t *plan, int rank, int size)
{
    ring_of(plan, rank, size == 3 ? 1 : size - 1, 1);
}

static void not_at_radix_three(tutti_plan_t *plan, int rank, int size)
{
    ring_of(plan, rank, plan_parameter(plan) == 3 ? 1 : size - 1, 1);
}

/* Right by each process's own lights, with a plan that depends on its environment. */
static void moody(tutti_plan_t *plan, int rank, int size)
{
    sound(plan, rank, size);
    if (getenv("DRAFT_MOOD"))
        plan_next_round(plan);
}

/* The block takes a detour through another's place, which only equal blocks allow. */
static void not_for_v(tutti_plan_t *plan, int rank, int size)
{
    plan_copy(plan, src(0), tmp(rank + 1));
    plan_next_round(plan);
    sound(plan, rank, size);
}

static void not_from_root_twenty(tutti_plan_t *plan, int rank, int size)
{
    if (plan_root(plan) != 20 && rank == plan_root(plan))
        plan_send(plan, others(rank, size), dst(0));
    else if (plan_root(plan) != 20)
        plan_recv(plan, peer(plan_root(plan)), dst(0));
    plan_next_round(plan);
}

/* Sums along a chain, and so folds many times. */
static void chain(tutti_plan_t *plan, int rank, int size)
{
    for (int link = 1; link < size; link++) {
        if (rank == link - 1)
            plan_send(plan, peer(link), rank == 0 ? src(0) : dst(0));
        if (rank == link)
            plan_reduce(plan, peer(link - 1), dst(0), src(0), link == size - 1);
        plan_next_round(plan);
    }
    if (rank == size - 1)
        plan_send(plan, others(rank, size), dst(0));
    else
        plan_recv(plan, peer(size - 1), dst(0));
}

static void idle(tutti_plan_t *plan, int rank, int size)
{
    (void)rank;
    (void)size;
    plan_next_round(plan);
}

#define DRAFT(collective_, name, ...)                                                              \
    &(const tutti_algorithm_t){                                                                    \
        .component = {TUTTI_COMPONENT(tutti_algorithm_t, TUTTI_KIND_ALGORITHM, #name, 0, "")},     \
        .collective = TUTTI_##collective_,                                                         \
        __VA_ARGS__}                                                                               \
         .component

TUTTI_MODULE(DRAFT(ALLGATHER, sound, .build = sound),
             DRAFT(ALLGATHER, not_for_three, .build = not_for_three),
             DRAFT(ALLGATHER, radixed, .build = not_at_radix_three, .parameter = {"radix", 2, 4}),
             DRAFT(ALLGATHER, moody, .build = moody),
             DRAFT(ALLGATHER, not_for_v, .build = not_for_v),
             DRAFT(BCAST, rooted, .build = not_from_root_twenty),
             DRAFT(ALLREDUCE, chain, .build = chain,
                   .claims = TUTTI_SAME_ORDER | TUTTI_SINGLE_FOLD),
             DRAFT(GATHER, direct, .build = idle));
