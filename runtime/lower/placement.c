/* Places a plan's blocks in the caller's buffers and in scratch. */
#include "lower/placement.h"

#include <limits.h>
#include <sys/param.h>

/* The block of DST that is a block of SRC in an in-place call, or -1. */
static int alias_of(const tutti_plan_t *plan, int source)
{
    const tutti_collective_info_t *info = &collective_info[plan->collective];

    if (plan_buffer_blocks(plan, TUTTI_BUFFER_DST) == 0)
        return -1;
    if (info->src == TUTTI_LAYOUT_OWN)
        return plan->rank;
    if (info->dst == TUTTI_LAYOUT_OWN)
        return source == plan->rank ? 0 : -1;
    return source;
}

block_t *placement_block(const placement_t *placement, tutti_blocks_t blocks, int i)
{
    return &placement->blocks[blocks.buffer][plan_block(placement->plan, blocks, i)];
}

block_t *placement_memory(const placement_t *placement, tutti_blocks_t blocks, int i)
{
    int index = plan_block(placement->plan, blocks, i);
    block_t *block = &placement->blocks[blocks.buffer][index];

    if (blocks.buffer == TUTTI_BUFFER_SRC && block->aliased)
        return &placement->blocks[TUTTI_BUFFER_DST][alias_of(placement->plan, index)];
    return block;
}

bool placement_copy_is_idle(const placement_t *placement, const tutti_step_t *step, int i)
{
    return step->kind == TUTTI_STEP_COPY &&
           placement_memory(placement, step->from, i) == placement_block(placement, step->to, i);
}

static void lay_out(placement_t *placement, const tiling_t *tiling, tutti_buffer_t buffer)
{
    static const int bases[] = {BASE_SRC, BASE_DST, BASE_SCRATCH, BASE_SCRATCH, BASE_SCRATCH};
    const lowering_call_t *call = tiling->call;
    bool end_to_end = buffer == TUTTI_BUFFER_SRC && call->src_counts && !call->src_offsets;
    size_t end = 0;

    for (int i = 0; i < plan_buffer_blocks(placement->plan, buffer); i++) {
        extent_t extent = tiling_extent(tiling, buffer, i);

        placement->blocks[buffer][i] =
            (block_t){.location = {bases[buffer], end_to_end ? end : extent.offset},
                      .bytes = extent.bytes,
                      .limit = extent.limit,
                      .last_read = -1,
                      .first_write = INT_MAX,
                      .read_in = -1,
                      .written_in = -1};
        end += extent.limit;
        if (call->compression.format) {
            block_t *compressed = &placement->blocks[buffer + PLAN_BUFFERS][i];

            extent = tiling_compressed_extent(tiling, extent);
            *compressed = placement->blocks[buffer][i];
            compressed->bytes = extent.bytes;
            compressed->limit = extent.limit;
        }
    }
}

static void find_lifetimes(const placement_t *placement)
{
    const tutti_plan_t *plan = placement->plan;

    for (const plan_step_t *at = plan->steps.items; at != plan->steps.items + plan->steps.count;
         at++) {
        for (int i = 0; i < at->step.from.count; i++)
            placement_block(placement, at->step.from, i)->last_read = at->round;
        for (int i = 0; i < at->step.to.count; i++) {
            block_t *block = placement_block(placement, at->step.to, i);

            if (!placement_copy_is_idle(placement, &at->step, i))
                block->first_write = MIN(block->first_write, at->round);
        }
    }
}

static location_t lasting_scratch(placement_t *placement, size_t bytes)
{
    placement->lasting_bytes += bytes;
    return (location_t){BASE_SCRATCH, placement->lasting_bytes - bytes};
}

static void place_temporaries(placement_t *placement, tutti_buffer_t buffer)
{
    for (int i = 0; i < plan_buffer_blocks(placement->plan, buffer % PLAN_BUFFERS); i++) {
        block_t *block = &placement->blocks[buffer][i];

        block->location =
            lasting_scratch(placement, block->first_write != INT_MAX ? block->bytes : 0);
    }
}

static bool writes_scratch_twice(const placement_t *placement)
{
    const tutti_plan_t *plan = placement->plan;

    for (const plan_step_t *at = plan->steps.items; at != plan->steps.items + plan->steps.count;
         at++)
        if (at->step.to.count > 0 && at->step.to.buffer == TUTTI_BUFFER_TMP &&
            placement_block(placement, at->step.to, 0)->first_write != at->round)
            return true;
    return false;
}

/* Gives TMP two places, for even rounds and odd. False where that is unsafe, or saves nothing. */
static bool place_by_turns(placement_t *placement)
{
    block_t *blocks = placement->blocks[TUTTI_BUFFER_TMP];
    int count = plan_buffer_blocks(placement->plan, TUTTI_BUFFER_TMP);
    size_t longest = 0, total = 0;

    for (int i = 0; i < count; i++) {
        size_t bytes = blocks[i].first_write != INT_MAX ? blocks[i].bytes : 0;

        longest = MAX(longest, bytes);
        total += bytes;
    }
    if (total <= 2 * longest || !plan_passes_scratch_on(placement->plan) ||
        writes_scratch_twice(placement))
        return false;

    location_t locations[2];
    for (int turn = 0; turn < 2; turn++)
        locations[turn] = lasting_scratch(placement, longest);
    for (int i = 0; i < count; i++)
        blocks[i].location = locations[blocks[i].first_write % 2];
    return true;
}

bool placement_make(placement_t *placement, const tiling_t *tiling,
                    void (*save)(void *context, const block_t *block, location_t to), void *context)
{
    const tutti_plan_t *plan = tiling->plan;
    size_t each = (size_t)plan->blocks + 1;
    tutti_buffer_t last = plan->embeds ? TUTTI_BUFFER_INNER_DST : TUTTI_BUFFER_TMP;
    bool compresses = tiling->call->compression.format;
    block_t *all = malloc((compresses ? LOWERED_BUFFERS : last + 1) * each * sizeof *all);

    *placement = (placement_t){plan, {all}, 0};
    if (!all)
        return false;
    for (tutti_buffer_t buffer = TUTTI_BUFFER_SRC; buffer <= last; buffer++) {
        placement->blocks[buffer] = all + buffer * each;
        placement->blocks[buffer + PLAN_BUFFERS] =
            compresses ? all + (buffer + PLAN_BUFFERS) * each : NULL;
        lay_out(placement, tiling, buffer);
    }

    block_t *sources = all, *outputs = all + each;
    int source_count = plan_buffer_blocks(plan, TUTTI_BUFFER_SRC);

    for (int i = 0; tiling->call->in_place && i < source_count; i++)
        if (alias_of(plan, i) >= 0)
            sources[i].aliased = outputs[alias_of(plan, i)].aliased = true;
    find_lifetimes(placement);

    for (tutti_buffer_t buffer = TUTTI_BUFFER_TMP; buffer <= last; buffer++)
        if (buffer != TUTTI_BUFFER_TMP || !place_by_turns(placement))
            place_temporaries(placement, buffer);
    for (int i = 0; i < source_count; i++) {
        if (sources[i].aliased && sources[i].last_read > outputs[alias_of(plan, i)].first_write) {
            location_t saved = lasting_scratch(placement, sources[i].bytes);

            save(context, &sources[i], saved);
            sources[i].location = saved;
            sources[i].aliased = false;
        }
    }
    for (tutti_buffer_t buffer = TUTTI_BUFFER_SRC; compresses && buffer <= last; buffer++)
        place_temporaries(placement, buffer + PLAN_BUFFERS);
    return true;
}

void placement_free(placement_t *placement)
{
    free(placement->blocks[TUTTI_BUFFER_SRC]);
}

void placement_enter_round(const placement_t *placement, const plan_step_t *steps,
                           const plan_step_t *end)
{
    for (const plan_step_t *at = steps; at != end; at++) {
        if (is_conversion(&at->step))
            continue;
        for (int i = 0; i < at->step.from.count; i++)
            if (!placement_copy_is_idle(placement, &at->step, i))
                placement_memory(placement, at->step.from, i)->read_in = at->round;
        for (int i = 0; i < at->step.to.count; i++) {
            block_t *block = placement_block(placement, at->step.to, i);

            if (placement_copy_is_idle(placement, &at->step, i))
                continue;
            block->written_in = at->round;
            block->by = at;
            block->position = i;
        }
    }
}
