/* Lays out, fills and verifies a simulated rank's buffers. */
#include "check/buffers.h"

#include <stdio.h>

enum { BLOCK_POSITION_BITS = 12 };

/* Which block of the ranks' data a block of the buffer holds. */
static int data_block(const check_scenario_t *scenario, const sim_buffer_t *buffer, int rank,
                      int block, bool source)
{
    bool exchanged = !source && tutti_is_all_to_all(scenario->team->info);

    return buffer->layout == TUTTI_LAYOUT_OWN || exchanged ? rank : block;
}

/* Blocks that have offsets of their own lie in reverse, with gaps. */
static bool lay_out(const check_scenario_t *scenario, int rank, tutti_buffer_t which,
                    sim_buffer_t *buffer)
{
    const tutti_collective_info_t *info = scenario->team->info;
    bool source = which == TUTTI_BUFFER_SRC, scattered = info->uneven && !info->reduces;

    if (plan_buffer_blocks(&scenario->team->plans[rank], which) == 0)
        return true;
    buffer->layout = source ? info->src : info->dst;
    buffer->blocks = buffer->layout == TUTTI_LAYOUT_PER_RANK ? scenario->team->size : 1;
    if (!(buffer->counts = calloc(2 * (size_t)buffer->blocks, sizeof(size_t))))
        return false;
    buffer->offsets = buffer->counts + buffer->blocks;
    for (int i = 0; i < buffer->blocks; i++) {
        int block = scattered ? buffer->blocks - 1 - i : i;
        int origin = source ? rank : block;

        buffer->counts[block] =
            scenario_count(scenario, origin, data_block(scenario, buffer, rank, block, source));
        buffer->offsets[block] = buffer->length;
        buffer->length += buffer->counts[block] + scattered;
    }
    return true;
}

/* Puts the buffers between guards, or the one inside the other. */
static void place_buffers(sim_buffers_t *buffers, int rank)
{
    sim_buffer_t *outer = buffers->src.layout == TUTTI_LAYOUT_OWN ? &buffers->dst : &buffers->src;
    sim_buffer_t *inner = outer == &buffers->dst ? &buffers->src : &buffers->dst;

    outer->start = 1;
    buffers->length = outer->length + 2;
    if (buffers->in_place) {
        inner->start =
            outer->start + (inner->layout == TUTTI_LAYOUT_OWN ? outer->offsets[rank] : 0);
    } else {
        inner->start = buffers->length;
        buffers->length += inner->length + 1;
    }
}

static void fill(element_t *memory, const sim_buffer_t *buffer, int block, int data,
                 symbol_t symbol)
{
    for (size_t i = 0; i < buffer->counts[block]; i++)
        memory[buffer->start + buffer->offsets[block] + i] =
            element_of(symbol, ((size_t)data << BLOCK_POSITION_BITS) + i);
}

bool sim_buffers_make(sim_buffers_t *buffers, const check_scenario_t *scenario, int rank)
{
    const sim_team_t *team = scenario->team;

    if (!lay_out(scenario, rank, TUTTI_BUFFER_SRC, &buffers->src) ||
        !lay_out(scenario, rank, TUTTI_BUFFER_DST, &buffers->dst))
        return false;
    buffers->in_place =
        buffers->src.blocks > 0 && buffers->dst.blocks > 0 &&
        (scenario->in_place == EVERY_RANK || (scenario->in_place == ODD_RANKS && rank % 2 == 1));
    place_buffers(buffers, rank);
    if (!(buffers->memory = calloc(2 * buffers->length, sizeof(element_t))))
        return false;
    buffers->wanted = buffers->memory + buffers->length;

    bool broadcasts = tutti_root_dst_is_source(team->info) && rank == team->root;
    const sim_buffer_t *source = broadcasts ? &buffers->dst : &buffers->src;

    for (int block = 0; block < source->blocks; block++)
        fill(buffers->memory, source, block, data_block(scenario, source, rank, block, true),
             symbol_of_rank(rank));
    memcpy(buffers->wanted, buffers->memory, buffers->length * sizeof(element_t));
    for (int block = 0; block < buffers->dst.blocks; block++)
        fill(buffers->wanted, &buffers->dst, block,
             data_block(scenario, &buffers->dst, rank, block, false),
             team->results[(size_t)rank * team->blocks + block]);
    return true;
}

/* Lowering chooses which block an element of a vector is in, but must choose alike on all ranks.
 * So each element may be folded like any of the blocks, and the root's shows which. In a scan no
 * two ranks have the same results. */
static void adopt_blocks(const check_scenario_t *scenario, sim_buffers_t *buffers,
                         const sim_buffers_t *root, int root_rank)
{
    const sim_team_t *team = scenario->team;
    const symbol_t *results = &team->results[(size_t)root_rank * team->blocks];
    int block = 0;

    for (size_t i = 0; i < scenario->count; i++) {
        symbol_t found = element_symbol(root->memory[root->dst.start + i]);

        for (int tries = 0; tries < team->blocks && results[block] != found; tries++)
            block = (block + 1) % team->blocks;
        buffers->wanted[buffers->dst.start + i] = element_of(results[block], i);
    }
}

/* Where a sum is compressed is lowering's choice too, and all ranks that get it must agree. */
static void adopt_roundings(sim_buffers_t *buffers, const sim_buffers_t *model)
{
    for (size_t i = 0; i < buffers->dst.length; i++)
        buffers->wanted[buffers->dst.start + i] |=
            model->memory[model->dst.start + i] & ROUNDING_MASK;
}

tutti_status_t sim_buffers_verify(sim_buffers_t *buffers, const sim_buffers_t *root,
                                  const check_scenario_t *scenario, int rank)
{
    const sim_buffer_t *dst = &buffers->dst;
    char what[96] = "memory outside DST is written";
    size_t at = 0;

    if (dst->layout == TUTTI_LAYOUT_VECTOR && scenario->team->info->prefix)
        adopt_blocks(scenario, buffers, buffers, rank);
    else if (dst->layout == TUTTI_LAYOUT_VECTOR)
        adopt_blocks(scenario, buffers, root, scenario->team->root);
    if (scenario->compression.format)
        adopt_roundings(buffers, tutti_replicates_fold(scenario->team->info) ? root : buffers);
    while (at < buffers->length && buffers->memory[at] == buffers->wanted[at])
        at++;
    if (at == buffers->length)
        return TUTTI_OK;
    for (int block = 0; block < dst->blocks; block++) {
        size_t element = at - dst->start - dst->offsets[block];

        if (element < dst->counts[block])
            snprintf(what, sizeof what, "element %zu of block %d of DST is wrong", element, block);
    }
    return scenario_fail(scenario, rank, NOWHERE, what);
}

lowering_call_t sim_buffers_call(const sim_buffers_t *buffers, const check_scenario_t *scenario)
{
    const tutti_collective_info_t *info = scenario->team->info;
    lowering_call_t call = {.element_bytes = sizeof(element_t),
                            .count = info->uneven ? 0 : scenario->count,
                            .in_place = buffers->in_place,
                            .compression = scenario->compression};

    if (tutti_has_root_counts(info))
        call.count = *(info->src == TUTTI_LAYOUT_OWN ? buffers->src.counts : buffers->dst.counts);
    if (info->uneven && info->src == TUTTI_LAYOUT_PER_RANK) {
        call.src_counts = buffers->src.counts;
        call.src_offsets = info->reduces ? NULL : buffers->src.offsets;
    }
    if (info->uneven && info->dst == TUTTI_LAYOUT_PER_RANK) {
        call.dst_counts = buffers->dst.counts;
        call.dst_offsets = buffers->dst.offsets;
    }
    return call;
}

void sim_buffers_free(sim_buffers_t *buffers)
{
    free(buffers->src.counts);
    free(buffers->dst.counts);
    free(buffers->memory);
}
