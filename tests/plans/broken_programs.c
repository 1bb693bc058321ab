/* The checker's second pass: lowered programs, each broken in one way, and right but awkward plans
 * that lowering must get through unharmed. */
#include <tutti/algorithm.h>

#include "lower/lower.h"
#include "plans/stock.h"

/* Applied to each operation of every program, which is `damaged` meanwhile. */
static void (*damage)(op_t *op);
static program_t *damaged;
static int damaged_rank;

/* Takes the place of the runtime's own, which it calls. */
tutti_status_t lower(const tutti_plan_t *plan, const plan_outline_t *outline,
                     const lowering_target_t *target, const lowering_call_t *call,
                     program_t *program)
{
    __typeof__(lower) *real = dlsym(RTLD_NEXT, "lower");
    tutti_status_t status = real(plan, outline, target, call, program);

    damaged = program;
    damaged_rank = plan->rank;
    for (size_t i = 0; damage && i < program->ops.count; i++)
        damage(&program->ops.items[i]);
    return status;
}

static void expect_caught(tutti_collective_t collective, const char *name, void (*how)(op_t *op),
                          const char *diagnosis)
{
    tutti_candidate_t candidate = stock_candidate(collective, name);

    damage = NULL;
    EXPECT_OK(check_on(&candidate, 5));
    damage = how;
    EXPECT_ERROR(check_on(&candidate, 5), TUTTI_ERR_INVALID, diagnosis);
}

static uint64_t codes_seen;
static unsigned flags_seen;

static void record(op_t *op)
{
    codes_seen |= UINT64_C(1) << op->code;
    flags_seen |= op->flags;
}

/* The rank then folds its input as it is, and its peers fold it compressed. Only the bits differ.
 */
static void spare_own_input(op_t *op)
{
    if (op->code == OP_FOLD && (op->flags & OP_COMPRESSED) && op->count > 1 &&
        damaged->memory.type == 0) {
        op->flags |= OP_UNCOMPRESSED_INPUT;
        op->from.offset = damaged_rank;
        damaged->inputs.items[op->first + damaged_rank] = (location_t){BASE_SRC, 0};
    }
}

TEST(checker, finds_ranks_that_compress_a_sum_in_different_places)
{
    expect_caught(TUTTI_ALLREDUCE, "one_shot", spare_own_input, "of DST is wrong");
    EXPECT_CONTAINS(tutti_last_error(), ", compressed)");
}

TEST(checker, has_scenarios_for_every_opcode_and_flag)
{
    tutti_candidate_t candidates[] = {stock_candidate(TUTTI_ALLREDUCE, "two_shot"),
                                      stock_candidate(TUTTI_ALLTOALLV, "direct")};

    damage = record;
    for (size_t i = 0; i < COUNT_OF(candidates); i++)
        for (int size = 2; size <= 5; size++)
            EXPECT_OK(check_on(&candidates[i], size));
    EXPECT_EQUAL(codes_seen, (UINT64_C(2) << OP_UNSTAGE) - 1);
    EXPECT_EQUAL(flags_seen, 2 * OP_UNCOMPRESSED_OUTPUT - 1);
}

static void cancel(op_t *op)
{
    *op = (op_t){.code = OP_MOVE};
}

static void never_publish(op_t *op)
{
    if (op->code == OP_PUBLISH || op->code == OP_LEND)
        cancel(op);
}

TEST(checker, catches_a_deadlock)
{
    expect_caught(TUTTI_ALLGATHER, "ring", never_publish, "round 0: deadlock, waiting for rank");
}

static void never_release(op_t *op)
{
    if (op->code == OP_RELEASE && damaged->memory.type == 0)
        cancel(op);
}

TEST(checker, catches_a_slot_that_is_never_released)
{
    expect_caught(TUTTI_BARRIER, "direct", never_release, "a message is left over");
}

static void reserve_too_much(op_t *op)
{
    if (op->code == OP_RESERVE)
        op->bytes = op->limit = 4096;
}

TEST(checker, catches_a_message_that_outgrows_a_slot)
{
    expect_caught(TUTTI_BCAST, "direct", reserve_too_much, "larger than a slot");
}

static void never_scale(op_t *op)
{
    op->flags &= ~OP_FINAL;
}

TEST(checker, catches_an_average_that_is_not_scaled)
{
    expect_caught(TUTTI_ALLREDUCE, "ring", never_scale, "element 0 of block 0 of DST is wrong");
}

static void receive_straight_into_dst(op_t *op)
{
    if (op->code == OP_RECV && op->peer == 4)
        op->from = op->to = (location_t){BASE_DST, 0};
}

TEST(checker, catches_a_receive_over_live_data)
{
    expect_caught(TUTTI_REDUCE, "direct", receive_straight_into_dst, "of DST is wrong");
}

static void fold_into_src(op_t *op)
{
    if (op->code == OP_FOLD)
        op->to.base = BASE_SRC;
}

TEST(checker, catches_a_write_to_the_source)
{
    expect_caught(TUTTI_ALLREDUCE, "one_shot", fold_into_src, "memory outside DST is written");
}

/* ---- Devices ---- */

/* The scenario that the last diagnosis names. */
static void expect_scenario(const char *words)
{
    EXPECT_CONTAINS(tutti_last_error(), words);
}

/* A program that is not plain ends with OP_UNPIN, so each of these has an operation after it. */
static void lend_before_the_fence(op_t *op)
{
    if (op->code == OP_FENCE && op[1].code == OP_LEND)
        cancel(op);
}

static void end_before_the_fence(op_t *op)
{
    if (op->code == OP_FENCE && op[1].code == OP_UNPIN)
        cancel(op);
}

TEST(checker, catches_a_dropped_fence)
{
    expect_caught(TUTTI_ALLREDUCE, "ring", lend_before_the_fence, "of DST is wrong");
    expect_caught(TUTTI_ALLGATHER, "ring", end_before_the_fence, "work on the device's queue");
}

static void copy_on_the_host(op_t *op)
{
    if (op->code == OP_DEVICE_COPY_MC || op->code == OP_LOOPBACK)
        op->code = OP_MOVE;
}

static void never_upload(op_t *op)
{
    if (op->code == OP_UPLOAD)
        cancel(op);
}

TEST(checker, catches_work_on_memory_that_is_out_of_reach)
{
    expect_caught(TUTTI_ALLGATHER, "ring", copy_on_the_host, "the host is given device memory");
    expect_caught(TUTTI_ALLREDUCE, "one_shot", never_upload, "a device's EC is given host memory");
}

static void send_before_the_copy(op_t *op)
{
    if (op->code == OP_STAGE && op[1].code == OP_SEND_STAGED) {
        op->code = OP_SEND_STAGED;
        op[1].code = OP_STAGE;
    }
}

static void stage_over_a_transfer(op_t *op)
{
    if ((op->code == OP_STAGE || op->code == OP_SEND_STAGED) && op->peer != damaged_rank)
        op->to.offset = 0;
}

TEST(checker, catches_a_staging_buffer_that_is_used_too_early)
{
    expect_caught(TUTTI_ALLREDUCE, "ring", send_before_the_copy, "of DST is wrong");
    expect_caught(TUTTI_SCATTER, "direct", stage_over_a_transfer, "of DST is wrong");
}

/* ---- Lent buffers ---- */

static void reclaim_only_at_the_end(op_t *op)
{
    const op_t *end = damaged->ops.items + damaged->ops.count;

    for (const op_t *later = op + 1; op->code == OP_RECLAIM && later != end; later++)
        if (later->code == OP_RECLAIM)
            cancel(op);
}

/* The plan passes TMP on through two places, by turns. */
TEST(checker, catches_a_lent_buffer_that_is_overwritten_before_its_release)
{
    expect_caught(TUTTI_REDUCE_SCATTER, "ring", reclaim_only_at_the_end, "of DST is wrong");
}

static void expect_the_write_back_elsewhere(op_t *op)
{
    if (op->flags & OP_WRITTEN_TO)
        op->from.offset = 0;
}

static void claim_a_write_back(op_t *op)
{
    if (op->code == OP_FOLD && op != damaged->ops.items && op[-1].code == OP_TARGET)
        op->flags &= ~OP_FORWARD;
}

static void let_readers_write_anywhere(op_t *op)
{
    if (op->code == OP_LEND && damaged->writable)
        op->flags |= OP_WRITABLE;
}

TEST(checker, catches_a_misplaced_write_back)
{
    expect_caught(TUTTI_ALLREDUCE, "two_shot", expect_the_write_back_elsewhere, "of DST is wrong");
    expect_scenario("with a unanimous vote");
    expect_caught(TUTTI_ALLREDUCE, "two_shot", claim_a_write_back, "of DST is wrong");
    expect_caught(TUTTI_ALLREDUCE, "two_shot", let_readers_write_anywhere, "a unanimous vote");
}

static void read_to_the_start(op_t *op)
{
    if (op->flags & OP_READ_TO && damaged->memory.mappable)
        op->from.offset = 0;
}

static void keep_own_timings(op_t *op)
{
    if (op->code == OP_FOLD) /* an allgather has no other */
        cancel(op);
}

TEST(checker, catches_a_misplaced_single_copy_and_a_trial_without_agreement)
{
    expect_caught(TUTTI_ALLGATHER, "direct", read_to_the_start, "of DST is wrong");
    expect_scenario("in a trial");
    expect_caught(TUTTI_ALLGATHER, "direct", keep_own_timings, "the team's timings");
}

/* Plain programs and those on devices that take tiles of a slot's size are left alone. */
static void stride_too_far(op_t *op)
{
    if (op == damaged->ops.items && damaged->by_reference && !damaged->memory.type)
        damaged->stride += sizeof(uint64_t);
}

static void pass_a_large_tile_through_a_slot(op_t *op)
{
    if (op->code == OP_LEND && damaged->memory.type == 0 && !damaged->memory.mappable)
        op->code = OP_RESERVE;
}

TEST(checker, catches_a_wrong_large_tile)
{
    expect_caught(TUTTI_ALLGATHER, "direct", stride_too_far, "in large tiles");
    expect_caught(TUTTI_BCAST, "direct", pass_a_large_tile_through_a_slot, "larger than a slot");
}

/* ---- What a call leaves behind. The results are right, until the caller goes on. ---- */

static void never_await_a_send(op_t *op)
{
    if (op->code == OP_AWAIT && op[-1].code == OP_SEND && damaged->tiles == 1)
        cancel(op);
}

static void empty_only_one_bank(op_t *op)
{
    if (op->code == OP_SWITCH_BANKS && op[1].code == OP_UNPIN)
        cancel(op);
}

TEST(checker, catches_a_transfer_that_outlives_its_call)
{
    expect_caught(TUTTI_GATHER, "direct", never_await_a_send, "a transfer under way");
    expect_caught(TUTTI_GATHER, "direct", empty_only_one_bank, "a transfer under way");
}

static void never_reclaim(op_t *op)
{
    if (op->code == OP_RECLAIM)
        cancel(op);
}

static void never_unpin(op_t *op)
{
    if (op->code == OP_UNPIN)
        cancel(op);
}

TEST(checker, catches_a_buffer_that_peers_reach_after_its_call)
{
    expect_caught(TUTTI_GATHER, "direct", never_reclaim, "still lent");
    expect_caught(TUTTI_ALLREDUCE, "two_shot", never_unpin, "a write-back still open");
}

/* ---- Schedules ---- */

static bool is_count_of_votes(const op_t *op)
{
    return op->code == OP_FOLD && op->bytes == 1;
}

static void follow_the_own_vote(op_t *op)
{
    if (is_count_of_votes(op))
        cancel(op);
}

/* Whichever rank votes against, there is one of these that does not hear of it. */
static void count_only_the_next_rank(op_t *op)
{
    if (is_count_of_votes(op)) {
        op->first += (damaged_rank + 1) % op->count;
        op->count = 1;
    }
}

TEST(checker, catches_a_schedule_that_ignores_the_vote_or_splits_on_it)
{
    expect_caught(TUTTI_ALLREDUCE, "ring", follow_the_own_vote, "though a rank has voted against");
    expect_caught(TUTTI_ALLREDUCE, "ring", count_only_the_next_rank, "a rank has voted against");
}

static void leave_the_barrier_at_once(op_t *op)
{
    if (damaged->stride == 1 && op->bytes == 0 && (op->code == OP_PEEK || op->code == OP_RELEASE))
        cancel(op);
}

TEST(checker, catches_a_barrier_that_holds_nobody)
{
    expect_caught(TUTTI_BCAST, "direct", leave_the_barrier_at_once, "have come to the barrier");
}

/* ---- An alltoall whose blocks are shuffled over all ranks, again and again, on their way ---- */

enum { MOST_RANKS = PLAN_MESSAGES_PER_PAIR, SHUFFLES = 4 };

typedef struct {
    int rank;
    tutti_blocks_t block;
} whereabouts_t;

static void shuffle(whereabouts_t *blocks, int count, uint64_t *seed)
{
    for (int i = 0; i < count; i++) {
        *seed = hash_mix(*seed, 0);

        int other = (int)(*seed % (uint64_t)(i + 1));
        whereabouts_t moved = blocks[i];

        moved.block.buffer = *seed >> 62 ? TUTTI_BUFFER_DST : TUTTI_BUFFER_TMP;
        blocks[i] = blocks[other];
        blocks[other] = moved;
    }
}

static void build_shuffled(tutti_plan_t *plan, int rank, int size, const void *state)
{
    whereabouts_t now[MOST_RANKS * MOST_RANKS] = {0}, next[COUNT_OF(now)] = {0};
    uint64_t seed = (uint64_t)plan_parameter(plan);

    (void)state;
    for (int i = 0; i < size * size; i++)
        now[i] = (whereabouts_t){i / size, src(i % size)};
    for (int round = 0; round <= SHUFFLES; round++) {
        for (int i = 0; i < size * size; i++)
            next[i] = (whereabouts_t){i % size, dst(i / size)};
        if (round < SHUFFLES)
            shuffle(next, size * size, &seed);
        for (int i = 0; i < size * size; i++) {
            if (now[i].rank == rank && next[i].rank == rank)
                plan_copy(plan, now[i].block, next[i].block);
            else if (now[i].rank == rank)
                plan_send(plan, peer(next[i].rank), now[i].block);
            else if (next[i].rank == rank)
                plan_recv(plan, peer(now[i].rank), next[i].block);
            now[i] = next[i];
        }
        plan_next_round(plan);
    }
}

TEST(lowering, protects_blocks_that_a_round_reads_and_overwrites)
{
    tutti_candidate_t candidate = {.name = "shuffled",
                                   .collective = TUTTI_ALLTOALL,
                                   .parameter_name = "seed",
                                   .build = build_shuffled};

    damage = NULL;
    for (candidate.parameter = 1; candidate.parameter <= 100; candidate.parameter++)
        for (int size = 2; size <= MOST_RANKS; size++)
            EXPECT_OK(check_on(&candidate, size));
}
