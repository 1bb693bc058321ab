/* Rewrites a plan so that its rounds on the network move and fold compressed blocks.
 *
 * All ranks must still end with the same bits, and none sees another's plan. So a value is
 * compressed once, by the rank that made it, and is passed on as those bytes; and that rank folds
 * the same bytes as its peers. Two kinds of value are spared, since they exist on one rank alone:
 * an input that only one fold reads, and a result that only one rank gets. */
#include "lower/compressed_plan.h"

#include <limits.h>
#include <sys/param.h>

/* What the rounds on the network do with a block. Its input is the value that it has before. */
typedef struct {
    int first_write, last_read;
    int input_reads;
    bool compresses_input, ends_compressed, read_later;
} block_use_t;

typedef struct {
    const tutti_plan_t *plan;
    const plan_step_t *first, *end; /* the steps on the network */
    block_use_t *uses;
    tutti_plan_t *compressed;
    bool out_of_memory;
} rewriter_t;

#define FOR_EACH_USE(use, rewriter, blocks)                                                        \
    for (int i = 0; i < (blocks).count && ((use) = use_of(rewriter, blocks, i)); i++)

/* The window keeps the run's length, which the plan knows only for its own buffers. */
tutti_blocks_t blocks_as(const tutti_plan_t *plan, tutti_blocks_t blocks, bool compressed)
{
    tutti_buffer_t buffer = blocks.buffer % PLAN_BUFFERS;

    blocks.window.count = blocks.window.count ?: plan_buffer_blocks(plan, buffer);
    blocks.buffer = buffer + (compressed ? PLAN_BUFFERS : 0);
    return blocks;
}

static block_use_t *use_of(const rewriter_t *rewriter, tutti_blocks_t blocks, int i)
{
    const tutti_plan_t *plan = rewriter->plan;

    return &rewriter
                ->uses[(size_t)blocks.buffer * (size_t)plan->blocks + plan_block(plan, blocks, i)];
}

static void find_uses(const rewriter_t *rewriter)
{
    const tutti_plan_t *plan = rewriter->plan;
    block_use_t *use;

    for (size_t i = 0; i < PLAN_BUFFERS * (size_t)plan->blocks; i++)
        rewriter->uses[i] = (block_use_t){.first_write = INT_MAX, .last_read = -1};
    for (const plan_step_t *at = rewriter->first; at != rewriter->end; at++) {
        FOR_EACH_USE (use, rewriter, at->step.from) {
            use->input_reads += at->round <= use->first_write;
            use->last_read = at->round;
        }
        FOR_EACH_USE (use, rewriter, at->step.to)
            use->first_write = MIN(use->first_write, at->round);
    }
    for (const plan_step_t *at = rewriter->end; at != plan->steps.items + plan->steps.count; at++)
        FOR_EACH_USE (use, rewriter, at->step.from)
            use->read_later = true;
}

static bool spares_input(const rewriter_t *rewriter, const plan_step_t *at)
{
    bool spares = at->step.kind == TUTTI_STEP_REDUCE && at->step.peers.count > 0;
    const block_use_t *use;

    FOR_EACH_USE (use, rewriter, at->step.from)
        spares &= at->round <= use->first_write && use->input_reads == 1;
    return spares;
}

static bool spares_output(const rewriter_t *rewriter, const plan_step_t *at)
{
    bool spares = at->step.kind == TUTTI_STEP_REDUCE && (at->step.flags & TUTTI_STEP_FINAL) &&
                  !tutti_replicates_fold(&collective_info[rewriter->plan->collective]);
    const block_use_t *use;

    FOR_EACH_USE (use, rewriter, at->step.to)
        spares &= use->last_read <= at->round;
    return spares;
}

static void find_conversions(const rewriter_t *rewriter)
{
    block_use_t *use;

    for (const plan_step_t *at = rewriter->first; at != rewriter->end; at++) {
        bool compresses_input = !spares_input(rewriter, at);
        bool compresses_output = !spares_output(rewriter, at);

        FOR_EACH_USE (use, rewriter, at->step.from)
            use->compresses_input |= compresses_input && at->round <= use->first_write;
        FOR_EACH_USE (use, rewriter, at->step.to)
            use->ends_compressed = compresses_output;
    }
}

static void append(rewriter_t *rewriter, plan_step_t step)
{
    rewriter->out_of_memory |= !array_push(&rewriter->compressed->steps, step);
}

static void append_conversions(rewriter_t *rewriter, int round, bool compresses)
{
    const tutti_plan_t *plan = rewriter->plan;

    for (tutti_buffer_t buffer = TUTTI_BUFFER_SRC; (int)buffer < PLAN_BUFFERS; buffer++) {
        for (int index = 0; index < plan_buffer_blocks(plan, buffer); index++) {
            tutti_blocks_t block = {buffer, index, 1, 1, 1, {0}};
            const block_use_t *use = use_of(rewriter, block, 0);

            if (compresses
                    ? use->compresses_input
                    : use->ends_compressed && (buffer == TUTTI_BUFFER_DST || use->read_later))
                append(rewriter,
                       (plan_step_t){{TUTTI_STEP_COPY, .from = blocks_as(plan, block, !compresses),
                                      .to = blocks_as(plan, block, compresses)},
                                     .round = round});
        }
    }
}

static void append_steps(rewriter_t *rewriter)
{
    const tutti_plan_t *plan = rewriter->plan;
    const plan_step_t *at = plan->steps.items;

    for (; at != rewriter->first; at++)
        append(rewriter, *at);
    append_conversions(rewriter, plan->network_rounds.first, true);
    for (; at != rewriter->end; at++) {
        plan_step_t step = *at;

        step.step.from = blocks_as(plan, at->step.from, !spares_input(rewriter, at));
        step.step.to = blocks_as(plan, at->step.to, !spares_output(rewriter, at));
        append(rewriter, step);
    }
    append_conversions(rewriter, plan->network_rounds.end - 1, false);
    for (; at != plan->steps.items + plan->steps.count; at++)
        append(rewriter, *at);
}

bool compress_plan(const tutti_plan_t *plan, tutti_plan_t *compressed)
{
    rewriter_t rewriter = {plan, plan_first_step_of(plan, plan->network_rounds.first),
                           plan_first_step_of(plan, plan->network_rounds.end),
                           malloc(PLAN_BUFFERS * (size_t)plan->blocks * sizeof(block_use_t)),
                           .compressed = compressed};

    *compressed = *plan;
    compressed->steps = (__typeof__(compressed->steps)){0};
    if (!rewriter.uses)
        return false;
    find_uses(&rewriter);
    find_conversions(&rewriter);
    append_steps(&rewriter);
    free(rewriter.uses);
    return !rewriter.out_of_memory;
}
