/* Sizes the tiles from what every rank knows alike, so that all of them cut in the same places. */
#include "lower/tiling.h"

#include <sys/param.h>
#include <tutti/tl.h>

enum { CACHE_LINE = 64, ALIGNED_FROM = 1024 };

static size_t divide_up(size_t amount, size_t parts)
{
    return amount / parts + (amount % parts != 0);
}

/* An embedding plan uses a host's memory and its link in different rounds. Whatever suits either
 * transport alone, both are busy only while those rounds run side by side. */
int tiling_depth(const tutti_plan_t *plan, const lowering_target_t *target)
{
    return plan->embeds ? TUTTI_TL_MAX_DEPTH : target->depth;
}

/* TMP, messages being packed or awaited, snapshots of them, and the sources that an in-place call
 * overwrites too early, for all tiles in flight. Three buffers may be there compressed: what the
 * rounds on the network take, what they give, and TMP. */
size_t tiling_scratch_pieces(const tutti_plan_t *plan, const plan_outline_t *outline,
                             const lowering_target_t *target, const compression_t *compression)
{
    bool all_sources = tutti_is_all_to_all(&collective_info[plan->collective]);
    size_t compressed =
        compression->format
            ? divide_up(3 * (size_t)plan->blocks * compression->compressed_group_bytes,
                        compression->group_bytes)
            : 0;

    return (size_t)tiling_depth(plan, target) *
           ((size_t)outline->scratch + compressed + (all_sources ? (size_t)plan->blocks : 1) +
            2 * ((size_t)outline->sent + (size_t)outline->received));
}

/* The fewest whole cache lines that are whole elements too. */
static size_t whole_lines(size_t element_bytes)
{
    return element_bytes / MIN(element_bytes & -element_bytes, CACHE_LINE) * CACHE_LINE;
}

/* A round's sends must fit a slot. */
size_t tiling_largest_piece(const tutti_plan_t *plan, const plan_outline_t *outline,
                            const lowering_target_t *target, const lowering_call_t *call)
{
    size_t element_bytes = lowering_uncut_bytes(call);
    size_t piece = MIN(target->slot_bytes / (size_t)MAX(outline->sent, 1),
                       target->scratch_bytes /
                           tiling_scratch_pieces(plan, outline, target, &call->compression));
    size_t lines = whole_lines(element_bytes);

    return piece >= lines ? piece - piece % lines
                          : MAX(piece - piece % element_bytes, element_bytes);
}

/* Equal tiles leave no short one at the end, which would cost a full tile's latency. */
static size_t balanced_piece(size_t block_bytes, size_t largest, size_t element_bytes)
{
    if (block_bytes == 0)
        return element_bytes;

    size_t piece = divide_up(block_bytes, divide_up(block_bytes, largest));
    size_t lines = whole_lines(element_bytes);
    size_t unit = piece >= ALIGNED_FROM && largest >= lines ? lines : element_bytes;

    return divide_up(piece, unit) * unit;
}

static size_t longest(const size_t *counts, int size)
{
    size_t most = 0;

    for (int rank = 0; counts && rank < size; rank++)
        most = MAX(most, counts[rank]);
    return most;
}

static size_t output_elements(const tutti_plan_t *plan, const lowering_call_t *call)
{
    size_t total = 0;

    if (collective_info[plan->collective].dst != TUTTI_LAYOUT_PER_RANK)
        return call->src_counts ? call->src_counts[plan->rank] : call->count;
    for (int rank = 0; rank < plan->size; rank++)
        total += call->dst_counts ? call->dst_counts[rank] : call->count;
    return total;
}

tiling_t tiling_make(const tutti_plan_t *plan, const plan_outline_t *outline,
                     const lowering_target_t *target, const lowering_call_t *call)
{
    const tutti_collective_info_t *info = &collective_info[plan->collective];
    size_t element_bytes = MAX(call->element_bytes, 1);
    size_t uncut = lowering_uncut_bytes(call);
    size_t largest = tiling_largest_piece(plan, outline, target, call);
    tiling_t tiling = {plan, call, .vector = info->dst == TUTTI_LAYOUT_VECTOR,
                       .output_bytes = output_elements(plan, call) * element_bytes};
    size_t elements = call->count;

    if (info->uneven)
        elements = MAX(elements, MAX(longest(call->src_counts, plan->size),
                                     longest(call->dst_counts, plan->size)));
    size_t block = tiling.vector ? divide_up(elements, (size_t)plan->blocks) : elements;

    /* In alltoallv no rank knows the longest block, and each pair stops when its own has ended. */
    tiling.piece =
        info->pairwise_counts ? largest : balanced_piece(block * element_bytes, largest, uncut);
    tiling.stride = tiling.vector ? tiling.piece * (size_t)plan->blocks : tiling.piece;
    tiling.tiles = MAX(divide_up(elements * element_bytes, tiling.stride), 1);
    return tiling;
}

extent_t tiling_extent(const tiling_t *tiling, tutti_buffer_t buffer, int block)
{
    const lowering_call_t *call = tiling->call;
    const tutti_collective_info_t *info = &collective_info[tiling->plan->collective];
    extent_t extent;

    if (tiling->vector) {
        size_t total = call->count * call->element_bytes;

        extent.offset = MIN((size_t)block * tiling->piece, total);
        extent.limit = total - extent.offset;
    } else {
        bool source = buffer == TUTTI_BUFFER_SRC;
        bool own =
            buffer < TUTTI_BUFFER_TMP && (source ? info->src : info->dst) == TUTTI_LAYOUT_OWN;
        const size_t *offsets = source ? call->src_offsets : call->dst_offsets;
        const size_t *counts =
            (source && call->src_counts) || !call->dst_counts ? call->src_counts : call->dst_counts;
        size_t count = counts ? counts[own ? tiling->plan->rank : block] : call->count;
        size_t offset = own || count == 0 ? 0 : offsets ? offsets[block] : (size_t)block * count;

        extent.offset = offset * call->element_bytes;
        extent.limit = count * call->element_bytes;
    }
    extent.bytes = MIN(extent.limit, tiling->piece);
    return extent;
}

static size_t compressed_bytes(const compression_t *compression, size_t bytes)
{
    return divide_up(bytes, compression->group_bytes) * compression->compressed_group_bytes;
}

/* A piece is whole groups, and shrinks. The stride stays, so only the part of a limit that lies in
 * the last tile does. */
extent_t tiling_compressed_extent(const tiling_t *tiling, extent_t extent)
{
    const compression_t *compression = &tiling->call->compression;
    size_t before = tiling->vector ? extent.offset : 0, end = before + extent.limit;
    size_t rest = end % tiling->stride;

    if (extent.limit == 0)
        return extent;
    return (extent_t){.bytes = compressed_bytes(compression, extent.bytes),
                      .limit = end - rest + compressed_bytes(compression, rest) -
                               compressed_bytes(compression, before)};
}
