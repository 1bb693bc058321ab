/* The checker's first pass: stock plans, each broken in one way, and the diagnosis of each. */
#include <tutti/algorithm.h>

#include "plans/stock.h"

enum { EVERY_RANK = -1 };

typedef struct {
    tutti_collective_t collective;
    const char *algorithm;
    int size, rank;
    void (*mutate)(tutti_plan_t *plan);
    const char *diagnosis;
    unsigned claims; /* toggled */
} breakage_t;

static tutti_step_t *step(tutti_plan_t *plan, int round, tutti_step_kind_t kind)
{
    for (size_t i = 0; i < plan->steps.count; i++)
        if (plan->steps.items[i].round == round && plan->steps.items[i].step.kind == kind)
            return &plan->steps.items[i].step;
    FAIL("round %d has no step of kind %d", round, kind);
}

static void drop(tutti_plan_t *plan, tutti_step_t *dropped)
{
    plan_step_t *at = (plan_step_t *)dropped, *end = plan->steps.items + --plan->steps.count;

    memmove(at, at + 1, (size_t)(end - at) * sizeof *at);
}

#define SEND(round) step(plan, round, TUTTI_STEP_SEND)
#define RECV(round) step(plan, round, TUTTI_STEP_RECV)
#define REDUCE(round) step(plan, round, TUTTI_STEP_REDUCE)
#define COPY(round) step(plan, round, TUTTI_STEP_COPY)

static void build_broken(tutti_plan_t *plan, int rank, int size, const void *state)
{
    const breakage_t *breakage = state;
    tutti_candidate_t stock = stock_candidate(breakage->collective, breakage->algorithm);

    stock.build(plan, rank, size, stock.state);
    if (breakage->rank == rank || breakage->rank == EVERY_RANK)
        breakage->mutate(plan);
}

static void is_diagnosed(const void *argument)
{
    const breakage_t *breakage = argument;
    tutti_candidate_t candidate = stock_candidate(breakage->collective, breakage->algorithm);

    candidate.build = build_broken;
    candidate.state = breakage;
    candidate.claims ^= breakage->claims;
    EXPECT_ERROR(check_on(&candidate, breakage->size), TUTTI_ERR_INVALID, breakage->diagnosis);
}

/* The body that follows breaks the plan of `rank`. */
#define BREAKAGE(name, collective, algorithm, size, rank, ...)                                     \
    static void name(tutti_plan_t *plan);                                                          \
    TEST_GENERATOR(add_##name)                                                                     \
    {                                                                                              \
        static const breakage_t breakage = {TUTTI_##collective,      #algorithm, size, rank, name, \
                                            .diagnosis = __VA_ARGS__};                             \
        test_add(is_diagnosed, &breakage, "checker.catches/" #name);                               \
    }                                                                                              \
    static void name(tutti_plan_t *plan __attribute__((unused)))

/* ---- Messages ---- */

BREAKAGE(a_missing_send, ALLGATHER, ring, 5, 2,
         "allgather algorithm \"ring\", team size 5, rank 3, round 1: waits for block 1 of DST "
         "from rank 2")
{
    drop(plan, SEND(1));
}

BREAKAGE(a_missing_receive, ALLGATHER, ring, 5, 2,
         "team size 5, rank 1, round 1: sends block 0 of DST to rank 2, which does not receive it")
{
    drop(plan, RECV(1));
}

BREAKAGE(a_message_of_another_shape, ALLGATHER, bruck, 4, 3,
         "rank 1, round 1: expects 2 blocks from block 3 of DST on, but rank 3 sends 1")
{
    SEND(1)->from.count = 1;
}

BREAKAGE(a_missing_signal, BARRIER, direct, 3, 1, "rank 0, round 0: waits for a signal from rank 1")
{
    drop(plan, SEND(0));
}

BREAKAGE(an_unheard_signal, BARRIER, direct, 3, 1,
         "rank 0, round 0: signals rank 1, which does not")
{
    drop(plan, RECV(0));
}

BREAKAGE(the_rank_itself_as_a_peer, ALLGATHER, direct, 4, 2,
         "rank 2, round 0: has itself for a peer")
{
    SEND(0)->peers.start = 2;
}

BREAKAGE(a_repeated_peer, ALLGATHER, direct, 4, 2, "rank 2, round 0: names rank 3 twice")
{
    SEND(0)->peers.stride = 0;
}

BREAKAGE(too_many_messages, BARRIER, direct, 3, 1,
         "rank 1, round 0: sends more than 4 messages to rank 2")
{
    for (int i = 0; i < PLAN_MESSAGES_PER_PAIR; i++)
        plan_send(plan, peer(2), nothing());
}

/* ---- The plan as a whole ---- */

BREAKAGE(unlike_rounds, BCAST, tree, 4, 3,
         "radix 2, team size 4, root 0, rank 3, round 2: has 3 rounds")
{
    plan_next_round(plan);
}

BREAKAGE(unlike_splits, ALLREDUCE, two_shot, 4, 1, "rank 1, round 0: splits the data into 5 blocks")
{
    plan->blocks++;
}

BREAKAGE(an_impure_build, BARRIER, direct, 3, 1, "rank 1: a second build gives another plan")
{
    static int builds;

    SEND(0)->peers.stride += 3 * builds++;
}

BREAKAGE(a_write_to_the_source, ALLGATHER, direct, 3, 1,
         "team size 3, rank 1, round 0: a write to block 0 of SRC")
{
    plan_copy(plan, dst(1), src(0));
}

BREAKAGE(a_destination_off_the_root, REDUCE, direct, 3, 1,
         "block 0 of DST, which has 0 on this rank")
{
    plan_copy(plan, src(0), dst(0));
}

BREAKAGE(a_fault_at_one_root_alone, BCAST, direct, 7, 2, "team size 7, root 5, rank 2, round 0")
{
    if (plan_root(plan) == 5)
        RECV(0)->peers.start = 4;
}

BREAKAGE(a_fault_in_a_large_team, ALLGATHER, bruck, 255, 200,
         "team size 255, rank 200, round 7: reads block 73 of DST")
{
    SEND(7)->from.start += 2;
}

BREAKAGE(a_root_that_outgrows_its_tiles, GATHER, direct, 3, EVERY_RANK,
         "root 1, rank 0: sends 1 and receives 0 blocks in a round and has 1 in TMP, but tiles")
{
    if (plan_root(plan) == 1)
        plan_copy(plan, src(0), tmp(plan->rank));
}

BREAKAGE(a_barrier_that_lets_a_rank_out_early, BARRIER, dissemination, 4, EVERY_RANK,
         "rank 0, round 1: leaves the barrier with no word of rank 1")
{
    drop(plan, SEND(1));
    drop(plan, RECV(1));
}

/* ---- Blocks ---- */

BREAKAGE(a_read_of_unwritten_data, ALLGATHER, ring, 5, 2,
         "rank 2, round 0: reads block 2 of DST, which no earlier round has written")
{
    SEND(0)->from = dst(2);
}

BREAKAGE(a_block_written_twice, ALLGATHER, ring, 5, 2,
         "rank 2, round 0: writes block 2 of DST twice")
{
    RECV(0)->to = dst(2);
}

BREAKAGE(a_block_never_written, ALLGATHER, ring, 5, 2,
         "rank 2, round 3: the plan ends, and block 2 of DST was never written")
{
    drop(plan, COPY(0));
}

BREAKAGE(
    a_block_in_the_wrong_place, ALLTOALL, direct, 3, 0,
    "rank 0, round 0: block 1 of DST ends with block 0 of rank 2, in place of block 0 of rank 1")
{
    RECV(0)->to = strided(dst(2), 2, -1);
}

BREAKAGE(a_move_to_another_length, ALLGATHERV, direct, 3, 0,
         "rank 0, round 0: puts the data of block 1 into block 2 of DST, whose length may differ")
{
    RECV(0)->to = strided(dst(2), 2, -1);
}

BREAKAGE(a_move_within_a_vector, ALLREDUCE, two_shot, 3, 1,
         "puts the data of block 1 into block 0 of DST")
{
    REDUCE(0)->to = dst(0);
}

BREAKAGE(a_detour_in_alltoallv, ALLTOALLV, bruck, 4, EVERY_RANK, "or say TUTTI_ONLY_EQUAL_BLOCKS")
{
}

BREAKAGE(a_write_to_the_roots_buffer, BCAST, direct, 3, 0,
         "root 0, rank 0, round 0: writes block 0 of DST, which is the root's source")
{
    plan_copy(plan, dst(0), dst(0));
}

/* ---- Folds ---- */

BREAKAGE(a_missing_contribution, ALLREDUCE, one_shot, 4, 2,
         "rank 2, round 0: block 0 of DST is marked final, but lacks the contribution of rank 2")
{
    REDUCE(0)->from = nothing();
}

BREAKAGE(a_result_that_was_never_folded, ALLREDUCE, one_shot, 2, 1,
         "rank 1, round 0: block 0 of DST is a result, but lacks the contribution of rank 1")
{
    drop(plan, REDUCE(0));
    plan_recv(plan, peer(0), dst(0));
}

BREAKAGE(a_doubled_contribution, ALLREDUCE, knomial, 4, EVERY_RANK,
         "rank 0, round 1: block 0 of DST holds the contribution of rank 1 twice")
{
    SEND(1)->peers = REDUCE(1)->peers = SEND(0)->peers;
}

BREAKAGE(a_fold_of_unlike_blocks, REDUCE_SCATTER, direct, 3, 1,
         "rank 1, round 0: folds the data of blocks 1 and 2 together")
{
    REDUCE(0)->from = src(2);
}

BREAKAGE(a_sum_on_the_wrong_rank, REDUCE_SCATTER, direct, 2, EVERY_RANK,
         "rank 0, round 0: block 0 of DST ends with the sum of block 1")
{
    SEND(0)->from = src(plan->rank);
    REDUCE(0)->from = src(1 - plan->rank);
}

BREAKAGE(final_never_marked, ALLREDUCE, ring, 4, 0,
         "rank 0, round 2: the last fold of block 0 of DST is never marked final")
{
    REDUCE(2)->flags = 0;
}

BREAKAGE(final_marked_too_early, ALLREDUCE, ring, 4, 0,
         "rank 0, round 1: block 1 of DST is marked final, but lacks the contribution of rank 1")
{
    REDUCE(1)->flags = TUTTI_STEP_FINAL;
}

BREAKAGE(final_marked_twice, ALLREDUCE, one_shot, 3, EVERY_RANK,
         "rank 0, round 1: folds into block 0 of DST a result that was already marked final")
{
    plan_next_round(plan);
    plan_reduce(plan, peers(0, 0), dst(0), dst(0), true);
}

/* ---- Claims ---- */

BREAKAGE(a_false_single_fold, REDUCE_SCATTER, ring, 3, EVERY_RANK,
         "rank 0, round 1: claims TUTTI_SINGLE_FOLD, but block 0 of DST is not one fold",
         .claims = TUTTI_SINGLE_FOLD)
{
}

BREAKAGE(
    a_false_rank_order, REDUCE, tree, 4, EVERY_RANK,
    "root 1, rank 1, round 1: claims TUTTI_RANK_ORDER, but block 0 of DST is folded in another",
    .claims = TUTTI_RANK_ORDER)
{
}

BREAKAGE(a_scan_that_skips_a_rank, SCAN, direct, 3, 2,
         "rank 2, round 0: block 0 of DST is a result, but lacks the contribution of rank 2")
{
    REDUCE(0)->from = nothing();
}

BREAKAGE(an_exscan_with_the_ranks_own_data, EXSCAN, direct, 3, 1,
         "rank 1, round 0: block 0 of DST holds the contribution of rank 1, which its scan leaves")
{
    REDUCE(0)->from = src(0);
}

BREAKAGE(an_exscan_that_writes_on_rank_0, EXSCAN, direct, 2, 0, "of DST, which has 0 on this rank")
{
    plan_copy(plan, src(0), dst(0));
}

BREAKAGE(a_scan_that_only_copies, SCAN, direct, 2, 0,
         "rank 0, round 0: block 0 of DST ends as a copy")
{
    drop(plan, REDUCE(0));
    plan_copy(plan, src(0), dst(0));
}

BREAKAGE(a_gatherv_that_passes_blocks_on, GATHERV, tree, 4, EVERY_RANK,
         "of TMP, which has 0 on this rank")
{
}

/* Each rank folds its own data with its right neighbour's, and then with the left one's. */
BREAKAGE(a_false_same_order, ALLREDUCE, one_shot, 3, EVERY_RANK,
         "rank 1, round 1: claims TUTTI_SAME_ORDER, but block 0 of DST is folded in another order",
         .claims = TUTTI_SINGLE_FOLD)
{
    plan->steps.count = 0;
    plan_send(plan, peer(plan->rank - 1), src(0));
    plan_reduce(plan, peer(plan->rank + 1), dst(0), src(0), false);
    plan_next_round(plan);
    plan_send(plan, peer(plan->rank + 1), src(0));
    plan_reduce(plan, peer(plan->rank - 1), dst(0), dst(0), true);
}

BREAKAGE(an_allreduce_without_same_order, ALLREDUCE, one_shot, 3, EVERY_RANK,
         "say so with .claims = TUTTI_SAME_ORDER", .claims = TUTTI_SAME_ORDER)
{
}
