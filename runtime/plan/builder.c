/* The plan builder: it takes an algorithm's steps, and refuses those that are malformed. */
#include <stdarg.h>
#include <stdio.h>
#include <sys/param.h>

#include "base/report.h"
#include "plan/plan.h"

const char *plan_buffer_name(tutti_buffer_t buffer)
{
    static const char *const names[] = {"SRC", "DST", "TMP", "INNER_SRC", "INNER_DST"};

    return names[buffer];
}

bool plan_fail(tutti_plan_t *plan, const char *format, ...)
{
    va_list arguments;

    if (plan->status == TUTTI_OK) {
        plan->status = TUTTI_ERR_INVALID;
        va_start(arguments, format);
        vsnprintf(plan->mistake, sizeof plan->mistake, format, arguments);
        va_end(arguments);
    }
    return false;
}

int plan_buffer_blocks(const tutti_plan_t *plan, tutti_buffer_t buffer)
{
    const tutti_collective_info_t *info = &collective_info[plan->collective];

    if (buffer > TUTTI_BUFFER_TMP)
        return plan->embeds ? plan->blocks : 0;
    if (buffer == TUTTI_BUFFER_TMP)
        return info->pairwise_counts ? 0 : plan->blocks;

    tutti_layout_t layout = buffer == TUTTI_BUFFER_SRC ? info->src : info->dst;
    bool root_only = buffer == TUTTI_BUFFER_SRC ? info->src_at_root_only : info->dst_at_root_only;

    if (layout == TUTTI_LAYOUT_NONE || (root_only && plan->rank != plan->root) ||
        (buffer == TUTTI_BUFFER_DST && info->exclusive && plan->rank == 0))
        return 0;
    return layout == TUTTI_LAYOUT_OWN ? 1 : plan->blocks;
}

static bool accept_blocks(tutti_plan_t *plan, tutti_blocks_t *blocks)
{
    if (blocks->count == 0)
        return true;
    if ((unsigned)blocks->buffer >= PLAN_BUFFERS || blocks->count < 0 || blocks->group < 1)
        return plan_fail(plan, "a run of %d blocks in groups of %d", blocks->count, blocks->group);

    int available = plan_buffer_blocks(plan, blocks->buffer);
    if (blocks->count > available)
        return plan_fail(plan, "%d blocks from block %d of %s, which has %d on this rank",
                         blocks->count, blocks->start, plan_buffer_name(blocks->buffer), available);
    blocks->start = wrap_index(blocks->start, blocks->window.count ?: available);
    return true;
}

static bool accept_shape(tutti_plan_t *plan, const tutti_step_t *step)
{
    int peers = step->peers.count, from = step->from.count, to = step->to.count;

    if (peers < 0 || peers >= plan->size)
        return plan_fail(plan, "%d peers in a team of %d", peers, plan->size);
    if (to > 0 && step->to.buffer == TUTTI_BUFFER_SRC)
        return plan_fail(plan, "a write to block %d of SRC, which is read-only", step->to.start);
    switch (step->kind) {
    case TUTTI_STEP_SEND:
        return !(step->flags & TUTTI_STEP_SPREAD) || from % peers == 0 ||
               plan_fail(plan, "%d blocks do not spread evenly over %d peers", from, peers);
    case TUTTI_STEP_RECV:
        return to % peers == 0 ||
               plan_fail(plan, "%d blocks do not divide evenly among %d peers", to, peers);
    case TUTTI_STEP_REDUCE:
        if (!collective_info[plan->collective].reduces)
            return plan_fail(plan, "a REDUCE in a collective that has no op");
        return (to > 0 && (from == to || (from == 0 && peers > 0))) ||
               plan_fail(plan, "a REDUCE of %d own blocks and %d peers into %d", from, peers, to);
    case TUTTI_STEP_COPY:
        return from == to || plan_fail(plan, "a COPY of %d blocks into %d", from, to);
    }
    return plan_fail(plan, "a step of unknown kind %d", (int)step->kind);
}

static bool does_nothing(const tutti_step_t *step)
{
    if (step->kind == TUTTI_STEP_COPY)
        return step->from.count == 0 && step->to.count == 0;
    return step->kind != TUTTI_STEP_REDUCE && step->peers.count == 0;
}

void plan_append(tutti_plan_t *plan, const tutti_step_t *step, int self)
{
    plan_step_t added = {*step, plan->rounds, self};

    if (plan->status != TUTTI_OK || does_nothing(step) || !accept_blocks(plan, &added.step.from) ||
        !accept_blocks(plan, &added.step.to) || !accept_shape(plan, &added.step))
        return;
    added.step.peers.start = wrap_index(step->peers.start, step->peers.window.count ?: plan->size);
    if (!array_push(&plan->steps, added))
        plan->status = TUTTI_ERR_NO_MEMORY;
}

static bool is_set(tutti_window_t window)
{
    return window.table || window.first || window.count;
}

void tutti_plan_add(tutti_plan_t *plan, const tutti_step_t *step)
{
    if (is_set(step->peers.window) || is_set(step->from.window) || is_set(step->to.window))
        plan_fail(plan, "a step with a window, which only embedding makes");
    plan_append(plan, step, plan->rank);
}

void tutti_plan_next_round(tutti_plan_t *plan)
{
    if (plan->status == TUTTI_OK)
        plan->rounds++;
}

void tutti_plan_split(tutti_plan_t *plan, int blocks)
{
    if (collective_info[plan->collective].dst != TUTTI_LAYOUT_VECTOR)
        plan_fail(plan, "a split of a collective whose blocks are fixed");
    else if (blocks < 1 || blocks > TUTTI_MAX_TEAM_SIZE || plan->steps.count > 0)
        plan_fail(plan, "a split into %d blocks, after %zu steps", blocks, plan->steps.count);
    else
        plan->blocks = blocks;
}

int tutti_plan_root(const tutti_plan_t *plan)
{
    return plan->root;
}

int tutti_plan_parameter(const tutti_plan_t *plan)
{
    return plan->parameter;
}

int tutti_plan_blocks(const tutti_plan_t *plan)
{
    return plan->blocks;
}

/* A lone rank folds rather than copies, since a fold also turns truth values into 0 or 1. */
static void build_alone(tutti_plan_t *plan)
{
    const tutti_collective_info_t *info = &collective_info[plan->collective];

    if (info->src != TUTTI_LAYOUT_NONE && !info->exclusive)
        tutti_plan_add(plan, &(tutti_step_t){
                                 .kind = info->reduces ? TUTTI_STEP_REDUCE : TUTTI_STEP_COPY,
                                 .flags = info->reduces ? TUTTI_STEP_FINAL : 0,
                                 .from = {TUTTI_BUFFER_SRC, 0, 1, 1, 1, {0}},
                                 .to = {TUTTI_BUFFER_DST, 0, 1, 1, 1, {0}},
                             });
}

static void free_lists(tutti_plan_t *plan)
{
    for (size_t i = 0; i < plan->lists.count; i++)
        free(plan->lists.items[i]);
    free(plan->lists.items);
}

void plan_write(tutti_plan_t *plan, const tutti_candidate_t *candidate, int rank, int size,
                int root)
{
    tutti_layout_t layout = collective_info[candidate->collective].dst;

    free_lists(plan);
    *plan = (tutti_plan_t){.collective = candidate->collective,
                           .rank = rank,
                           .size = size,
                           .root = root,
                           .parameter = candidate->parameter,
                           .blocks = layout == TUTTI_LAYOUT_NONE     ? 0
                                     : layout == TUTTI_LAYOUT_VECTOR ? 1
                                                                     : size,
                           .steps = {plan->steps.items, 0, plan->steps.capacity}};
    if (size == 1)
        build_alone(plan);
    else
        candidate->build(plan, rank, size, candidate->state);
    for (size_t i = 0; i < plan->inner.count; i++) {
        plan_free(plan->inner.items[i]);
        free(plan->inner.items[i]);
    }
    free(plan->inner.items);
    if (plan->status == TUTTI_OK && plan->steps.count > 0 &&
        plan->steps.items[plan->steps.count - 1].round == plan->rounds)
        plan->rounds++;
    if (!(candidate->claims & TUTTI_FINAL_STAGE_ON_NETWORK)) {
        plan->network_rounds.first = 0;
        plan->network_rounds.end = plan->rounds;
    }
}

tutti_status_t plan_build(tutti_plan_t *plan, const tutti_candidate_t *candidate, int rank,
                          int size, int root)
{
    plan_write(plan, candidate, rank, size, root);
    if (plan->status == TUTTI_ERR_NO_MEMORY)
        return out_of_memory();
    if (plan->status != TUTTI_OK)
        return tutti_fail(plan->status, "%s algorithm \"%s\", team size %d, rank %d, round %d: %s",
                          collective_info[plan->collective].name, candidate->name, size, rank,
                          plan->rounds, plan->mistake);
    return TUTTI_OK;
}

void plan_free(tutti_plan_t *plan)
{
    free_lists(plan);
    free(plan->steps.items);
    *plan = (tutti_plan_t){0};
}

const plan_step_t *plan_first_step_of(const tutti_plan_t *plan, int round)
{
    size_t low = 0, high = plan->steps.count;

    while (low < high) {
        size_t middle = low + (high - low) / 2;

        if (plan->steps.items[middle].round < round)
            low = middle + 1;
        else
            high = middle;
    }
    return plan->steps.items + low;
}

bool plan_passes_scratch_on(const tutti_plan_t *plan)
{
    int round = -1, earlier = -1,
        written = -1; /* the blocks of the round before, and of this one */

    for (size_t i = 0; i < plan->steps.count; i++) {
        const plan_step_t *at = &plan->steps.items[i];
        tutti_blocks_t from = at->step.from, to = at->step.to;

        if (at->round != round) {
            earlier = at->round == round + 1 ? written : -1;
            written = -1;
            round = at->round;
        }
        if (from.count > 0 && from.buffer == TUTTI_BUFFER_TMP &&
            (from.count > 1 || plan_block(plan, from, 0) != earlier))
            return false;
        if (to.count == 0 || to.buffer != TUTTI_BUFFER_TMP)
            continue;
        if (to.count > 1 || written >= 0 || plan_block(plan, to, 0) == earlier)
            return false;
        written = plan_block(plan, to, 0);
    }
    return true;
}

void plan_outline_cover(plan_outline_t *outline, const tutti_plan_t *plan)
{
    int64_t sent = 0, received = 0, written[PLAN_BUFFERS] = {0};
    int scratch = 0;

    for (size_t i = 0; i < plan->steps.count; i++) {
        const tutti_step_t *step = &plan->steps.items[i].step;

        if (i > 0 && plan->steps.items[i].round != plan->steps.items[i - 1].round)
            sent = received = 0;
        if (step->kind == TUTTI_STEP_SEND)
            sent += step->from.count;
        else if (step->kind == TUTTI_STEP_RECV)
            received += step->to.count;
        else if (step->kind == TUTTI_STEP_REDUCE)
            received += (int64_t)step->to.count * step->peers.count;
        if (step->to.count > 0)
            written[step->to.buffer] += step->to.count;
        outline->sent = (int)MAX(outline->sent, MIN(sent, INT32_MAX));
        outline->received = (int)MAX(outline->received, MIN(received, INT32_MAX));
    }
    if (written[TUTTI_BUFFER_TMP] > 2 && plan_passes_scratch_on(plan))
        written[TUTTI_BUFFER_TMP] = 2;
    written[TUTTI_BUFFER_TMP] = MAX(written[TUTTI_BUFFER_TMP], plan->allowance.scratch);
    for (int buffer = TUTTI_BUFFER_INNER_SRC; buffer < PLAN_BUFFERS; buffer++)
        scratch += (int)MIN(written[buffer], plan->blocks);
    scratch =
        MAX(scratch, plan->inner_allowance) + (int)MIN(written[TUTTI_BUFFER_TMP], plan->blocks);
    outline->scratch = MAX(outline->scratch, scratch);
    outline->sent = MAX(outline->sent, plan->allowance.sent);
    outline->received = MAX(outline->received, plan->allowance.received);
}

const char *tutti_algorithm_refusal(const tutti_algorithm_t *algorithm,
                                    tutti_collective_t collective, int size)
{
    if (algorithm->collective != collective_info[collective].plain)
        return "is for another collective";
    if (size == 1)
        return NULL;
    if ((algorithm->restrictions & TUTTI_ONLY_EQUAL_BLOCKS) && collective_info[collective].uneven)
        return "needs blocks of one length";
    if (tutti_has_root_counts(&collective_info[collective]) &&
        !(algorithm->claims & TUTTI_SINGLE_HOP))
        return "may pass on blocks whose lengths only the root knows (no TUTTI_SINGLE_HOP)";
    if ((algorithm->restrictions & TUTTI_ONLY_EVEN_SIZES) && size % 2 != 0)
        return "needs an even team size";
    if ((algorithm->restrictions & TUTTI_ONLY_POWER_OF_TWO_SIZES) && (size & (size - 1)) != 0)
        return "needs a team size that is a power of two";
    if (algorithm->max_size > 0 && size > algorithm->max_size)
        return "needs a smaller team";
    return NULL;
}
