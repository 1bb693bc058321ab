/* The checker's second pass: lowered programs, each broken in one way, and right but awkward plans
 * that lowering must get through unharmed. */
#include <tutti/algorithm.h>

#include "lower/lower.h"
#include "plans/stock.h"

/* Applied to each operation of every program. */
static void (*damage)(op_t *op);

/* Takes the place of the runtime's own, which it calls. */
tutti_status_t lower(const tutti_plan_t *plan, const plan_outline_t *outline,
                     const lowering_target_t *target, const lowering_call_t *call,
                     program_t *program)
{
    __typeof__(lower) *real = dlsym(RTLD_NEXT, "lower");
    tutti_status_t status = real(plan, outline, target, call, program);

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
    if (op->code == OP_RELEASE)
        cancel(op);
}

TEST(checker, catches_a_slot_that_is_never_released)
{
    expect_caught(TUTTI_BARRIER, "direct", never_release, "a message is left over");
}

static void never_reclaim(op_t *op)
{
    if (op->code == OP_RECLAIM)
        cancel(op);
}

TEST(checker, catches_a_buffer_that_is_written_while_it_is_lent)
{
    expect_caught(TUTTI_ALLREDUCE, "knomial", never_reclaim, "by reference");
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
        op->from = op->to = (place_t){BASE_DST, 0};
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
