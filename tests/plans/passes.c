/* What the checker's scenarios do not show of lowering's passes: no stock algorithm comes near the
 * cases that forbid a write-back, and no simulated rank fails. */
#include "lower/passes.h"
#include "harness/harness.h"

enum { BLOCK = 64, LIMIT = 4 * BLOCK, READER = 1 };

/* The operations at BEFORE and AFTER are spare, and do nothing. */
enum { BEFORE, LEND, AFTER, PEEK, MOVE, RELEASE, FOLD, LEND_RESULT, OPS };

#define EXTENT .bytes = BLOCK, .limit = LIMIT

typedef struct {
    op_t ops[OPS];
    bool in_place;
} draft_t;

static const location_t src = {BASE_SRC, 0}, dst = {BASE_DST, 0}, scratch = {BASE_SCRATCH, 0};
static const location_t other_block = {BASE_DST, BLOCK}, peeked = {BASE_PEEKED, 0};

/* A program that writes back. Each case makes one change to it. */
static draft_t draft(void)
{
    return (draft_t){{[BEFORE] = {OP_AWAIT},
                      [LEND] = {OP_LEND, .count = 1, .from = dst, EXTENT},
                      [AFTER] = {OP_AWAIT},
                      [PEEK] = {OP_PEEK, .round = 1, .peer = READER, .to = peeked, EXTENT},
                      [MOVE] = {OP_MOVE, .round = 1, .from = peeked, .to = dst, EXTENT},
                      [RELEASE] = {OP_RELEASE, .round = 1, .peer = READER},
                      [FOLD] = {OP_FOLD, .round = 2, .count = 1, .to = scratch, EXTENT},
                      [LEND_RESULT] = {OP_LEND, .round = 3, .count = 1, .from = scratch, EXTENT}},
                     .in_place = false};
}

/* Of all the rewritten operations. Every fold's one input is `src`. */
static unsigned flags_after(const draft_t *draft)
{
    program_t program = {0};
    unsigned flags = 0;

    for (int i = 0; i < OPS; i++)
        EXPECT(array_push(&program.ops, draft->ops[i]));
    EXPECT(array_push(&program.readers, READER) && array_push(&program.readers, READER + 1));
    EXPECT(array_push(&program.inputs, src));
    EXPECT(lower_write_back(&program, draft->in_place));
    for (size_t i = 0; i < program.ops.count; i++)
        flags |= program.ops.items[i].flags;
    program_free(&program);
    return flags;
}

enum { WRITES_BACK = OP_WRITABLE | OP_WRITTEN_TO, BOTH = WRITES_BACK | OP_FORWARD };

#define EXPECT_FLAGS(flags, ...)                                                                   \
    do {                                                                                           \
        draft_t changed = draft();                                                                 \
        op_t *ops = changed.ops;                                                                   \
                                                                                                   \
        __VA_ARGS__;                                                                               \
        EXPECT_EQUAL(flags_after(&changed), flags);                                                \
    } while (0)

static op_t copy(location_t from, location_t to)
{
    return (op_t){OP_COPY_MC, .from = from, .to = to, EXTENT};
}

TEST(write_back, needs_bytes_that_nothing_else_touches)
{
    EXPECT_FLAGS(BOTH, ops[AFTER] = copy(other_block, scratch));
    EXPECT_FLAGS(OP_FORWARD, ops[AFTER] = copy(dst, scratch));
    EXPECT_FLAGS(OP_FORWARD, ops[AFTER] = copy(scratch, (location_t){BASE_DST, BLOCK - 1}));
    EXPECT_FLAGS(OP_FORWARD, ops[AFTER] = (op_t){OP_FOLD, .count = 1, .to = dst, EXTENT});
    EXPECT_FLAGS(OP_FORWARD, ops[BEFORE] = (op_t){OP_SEND, .from = dst, EXTENT});
}

TEST(write_back, takes_src_for_dst_in_place)
{
    op_t fold = {OP_FOLD, .count = 1, .to = other_block, EXTENT};

    EXPECT_FLAGS(BOTH, ops[AFTER] = fold);
    EXPECT_FLAGS(OP_FORWARD, ops[AFTER] = fold, changed.in_place = true);
}

TEST(write_back, needs_one_reader_whose_next_message_replaces_the_bytes)
{
    EXPECT_FLAGS(OP_FORWARD, ops[LEND].count = 2);
    EXPECT_FLAGS(OP_FORWARD, ops[PEEK].peer = READER + 1);
    EXPECT_FLAGS(OP_FORWARD, ops[MOVE].to = other_block);
    EXPECT_FLAGS(OP_FORWARD, ops[PEEK].bytes = ops[MOVE].bytes = BLOCK / 2);
    EXPECT_FLAGS(OP_FORWARD, ops[PEEK].limit = ops[MOVE].limit = LIMIT - 1);
    EXPECT_FLAGS(OP_FORWARD, ops[PEEK].round = ops[MOVE].round = ops[RELEASE].round = 0);
    EXPECT_FLAGS(OP_FORWARD, ops[PEEK].round = ops[MOVE].round = ops[RELEASE].round = 2);
}

TEST(write_back, is_left_to_a_fold_only_if_just_its_result_is_lent)
{
    EXPECT_FLAGS(WRITES_BACK, ops[LEND_RESULT].from.offset = BLOCK);
    EXPECT_FLAGS(WRITES_BACK, ops[LEND_RESULT].bytes = 2 * (uint64_t)BLOCK);
}

/* Only a fence finds out whether the peer has withdrawn the buffer that was read. */
TEST(staging, passes_on_a_peers_bytes_only_after_a_fence)
{
    const op_t ops[] = {{OP_PEEK, .peer = READER, .to = peeked, EXTENT},
                        {OP_MOVE, .from = peeked, .to = dst, EXTENT},
                        {OP_RELEASE, .peer = READER},
                        {OP_SEND, .round = 1, .peer = READER + 1, .from = dst, EXTENT},
                        {OP_AWAIT, .round = 1}};
    program_t program = {.tiles = 1, .depth = 1, .memory = {TUTTI_MEMORY_CUDA, .queued = true}};
    int unfenced_reads = 0, stages = 0;

    for (size_t i = 0; i < COUNT_OF(ops); i++)
        EXPECT(array_push(&program.ops, ops[i]));
    EXPECT(lower_for_memory(&program));
    for (size_t i = 0; i < program.ops.count; i++) {
        const op_t *op = &program.ops.items[i];

        unfenced_reads += op->code == OP_RELEASE_LATER;
        if (op->code == OP_FENCE || (op->code == OP_FENCE_IF_HELD && op->peer == ANY_PEER))
            unfenced_reads = 0;
        stages += op->code == OP_STAGE;
        EXPECT(op->code != OP_STAGE || unfenced_reads == 0);
    }
    EXPECT_EQUAL(stages, 1);
    program_free(&program);
}
