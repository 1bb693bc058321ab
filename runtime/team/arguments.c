/* What a call may be given, and whether it is in place. */
#include "team/arguments.h"

#include <stdarg.h>
#include <stdio.h>

#include "base/hash.h"
#include "base/report.h"
#include "interpreter/user_ops.h"
#include "lower/program.h"

enum { ON_STACK = 128 };

/* One block of a v form, by address. */
typedef struct {
    uintptr_t start, end;
    bool written;
} block_range_t;

/* A buffer's length, and where the rank's own block starts in it, in bytes. */
typedef struct {
    size_t bytes, own;
} buffer_span_t;

__attribute__((format(printf, 3, 4), cold)) static void
explain(const team_info_t *team, const tutti_call_t *call, const char *format, ...)
{
    char reason[256];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(reason, sizeof reason, format, arguments);
    va_end(arguments);
    tutti_set_error("%s on %s, rank %d: %s", collective_term(&team->wording, call->collective),
                    team->wording.title, team->rank, reason);
}

#define refuse(...) (explain(team, call, __VA_ARGS__), TUTTI_ERR_INVALID)
#define TOO_LARGE "the size overflows; a buffer must be under 16 TiB"

static tutti_status_t refuse_overlap(const team_info_t *team, const tutti_call_t *call)
{
    const tutti_collective_info_t *info = &collective_info[call->collective];

    return refuse("src and dst overlap; in place means that %s",
                  info->src == TUTTI_LAYOUT_OWN   ? "src is the rank's own block of dst"
                  : info->dst == TUTTI_LAYOUT_OWN ? "dst is the rank's own block of src"
                  : info->uneven                  ? "src == dst, with the same counts and offsets"
                                                  : "src == dst");
}

static tutti_status_t check_op(const team_info_t *team, const tutti_call_t *call,
                               arguments_t *arguments)
{
    if ((int)call->op >= TUTTI_FIRST_USER_OP) {
        arguments->summary.op = USER_OP;
        arguments->user_op = user_ops_find(call->op);
        return arguments->user_op ? TUTTI_OK
                                  : refuse("%d is no op, or has been destroyed", (int)call->op);
    }
    if ((unsigned)call->op >= OP_COUNT)
        return refuse("%d is no op", (int)call->op);
    if (!(dtype_info[call->dtype].ops >> call->op & 1))
        return refuse("the op %s does not fit the datatype %s", tutti_op_name(call->op),
                      dtype_info[call->dtype].name);
    if (call->op == TUTTI_AVG && collective_info[call->collective].prefix)
        return refuse("a scan has no op avg");
    arguments->summary.op = (uint8_t)call->op;
    return TUTTI_OK;
}

static tutti_status_t check_kinds(const team_info_t *team, const tutti_call_t *call,
                                  arguments_t *arguments)
{
    const tutti_collective_info_t *info = &collective_info[call->collective];
    summary_t *summary = &arguments->summary;

    *summary =
        (summary_t){.collective = (uint8_t)call->collective, .memory = (uint8_t)call->memory};
    if ((unsigned)call->memory >= (unsigned)memory_count)
        return refuse("%d is no memory type", (int)call->memory);
    if (!tutti_has_data(info))
        return TUTTI_OK;
    if ((unsigned)call->dtype >= DTYPE_COUNT)
        return refuse("%d is no datatype", (int)call->dtype);
    summary->dtype = (uint8_t)call->dtype;
    if (info->reduces)
        TRY(check_op(team, call, arguments));
    if (info->rooted || info->point_to_point) {
        if ((unsigned)call->root >= (unsigned)team->size &&
            !(info->point_to_point && !tutti_is_send(info) && call->root == TUTTI_ANY_PEER))
            return refuse("the %s %d is out of range for a %s of %d",
                          info->rooted ? "root" : "peer", call->root,
                          team_term(&team->wording, "team"), team->size);
        summary->root = call->root;
    }
    if (info->point_to_point) {
        if (call->tag < 0)
            return refuse("the tag %d is negative", call->tag);
        summary->detail = (uint64_t)call->tag;
    }
    return TUTTI_OK;
}

/* Buffers that overlap are left to the caller, since a v form's blocks may still be apart. */
static tutti_status_t check_pointers(const team_info_t *team, const tutti_call_t *call,
                                     buffer_span_t src, buffer_span_t dst, arguments_t *arguments,
                                     bool *overlap)
{
    arguments->footprint = (footprint_t){src.bytes, dst.bytes, dst.own - src.own};

    buffers_t buffers = footprint_classify(&arguments->footprint, call->src, call->dst);
    arguments->in_place = buffers == BUFFERS_IN_PLACE;
    *overlap = buffers == BUFFERS_OVERLAP;
    if (buffers != BUFFERS_MISSING)
        return TUTTI_OK;
    return refuse("%s is NULL, but the count is not 0",
                  collective_info[call->collective].src == TUTTI_LAYOUT_NONE ||
                          collective_info[call->collective].dst == TUTTI_LAYOUT_NONE
                      ? "the buffer"
                  : src.bytes > 0 && !call->src ? "src"
                                                : "dst");
}

static buffer_span_t even_buffer(const team_info_t *team, tutti_layout_t layout,
                                 tutti_layout_t other, size_t block)
{
    if (layout == TUTTI_LAYOUT_PER_RANK)
        return (buffer_span_t){block * (size_t)team->size,
                               other == TUTTI_LAYOUT_OWN ? block * (size_t)team->rank : 0};
    return (buffer_span_t){layout == TUTTI_LAYOUT_NONE ? 0 : block, 0};
}

static tutti_status_t check_even(const team_info_t *team, const tutti_call_t *call,
                                 arguments_t *arguments)
{
    const tutti_collective_info_t *info = &collective_info[call->collective];
    size_t count = tutti_has_data(info) ? call->count : 0;
    size_t block = count * dtype_info[arguments->summary.dtype].bytes;
    buffer_span_t src = even_buffer(team, info->src, info->dst, block);
    buffer_span_t dst = even_buffer(team, info->dst, info->src, block);

    /* With the first two in range, the products cannot have wrapped. */
    if ((count | block | src.bytes | dst.bytes) >= LOCATION_OFFSET_LIMIT)
        return refuse("a count of %zu: " TOO_LARGE, count);
    if (info->src_at_root_only && team->rank != call->root)
        src.bytes = 0;
    if ((info->dst_at_root_only && team->rank != call->root) ||
        (info->exclusive && team->rank == 0))
        dst.bytes = 0;
    arguments->summary.count = count;

    bool overlap;
    TRY(check_pointers(team, call, src, dst, arguments, &overlap));
    return overlap ? refuse_overlap(team, call) : TUTTI_OK;
}

/* ---- The v forms. An empty block lies nowhere, whatever its offset. ---- */

/* Blocks with no offsets lie end to end. False: too large. */
static bool measure(const team_info_t *team, const size_t *counts, const size_t *offsets,
                    size_t element_bytes, buffer_span_t *buffer)
{
    size_t limit = LOCATION_OFFSET_LIMIT / element_bytes, end = 0;

    *buffer = (buffer_span_t){0, 0};
    for (int rank = 0; rank < team->size; rank++) {
        size_t offset = offsets && counts[rank] > 0 ? offsets[rank] : end;

        if (counts[rank] >= limit || offset >= limit - counts[rank])
            return false;
        if (rank == team->rank)
            buffer->own = offset * element_bytes;
        if (offset + counts[rank] > end)
            end = offset + counts[rank];
    }
    buffer->bytes = end * element_bytes;
    return true;
}

static bool ascend(const size_t *counts, const size_t *offsets, int size)
{
    size_t end = 0;

    for (int rank = 0; offsets && rank < size; rank++) {
        if (counts[rank] > 0 && offsets[rank] < end)
            return false;
        end = counts[rank] > 0 ? offsets[rank] + counts[rank] : end;
    }
    return true;
}

static block_range_t *list_ranges(block_range_t *at, const void *buffer, buffer_span_t whole,
                                  const size_t *counts, const size_t *offsets, int size,
                                  int left_out, size_t element_bytes)
{
    if (!offsets && whole.bytes > 0)
        *at++ = (block_range_t){(uintptr_t)buffer, (uintptr_t)buffer + whole.bytes, false};
    for (int rank = 0; offsets && rank < size; rank++) {
        uintptr_t start = (uintptr_t)buffer + offsets[rank] * element_bytes;

        if (counts[rank] > 0 && rank != left_out)
            *at++ = (block_range_t){start, start + counts[rank] * element_bytes, false};
    }
    return at;
}

static int by_start(const void *left, const void *right)
{
    const block_range_t *a = left, *b = right;

    return (a->start > b->start) - (a->start < b->start);
}

/* Blocks may be interleaved, and sources may overlap each other, but what is written stands alone.
 */
static tutti_status_t check_ranges(const team_info_t *team, const tutti_call_t *call,
                                   const arguments_t *arguments, buffer_span_t src,
                                   buffer_span_t dst)
{
    size_t element_bytes = dtype_info[call->dtype].bytes, most = 2 * (size_t)team->size;
    block_range_t few[ON_STACK], *ranges = most <= ON_STACK ? few : malloc(most * sizeof *ranges);
    uintptr_t read_until = 0, written_until = 0;
    tutti_status_t status = TUTTI_OK;

    if (!ranges)
        return out_of_memory();
    block_range_t *end = list_ranges(ranges, call->dst, dst, arguments->dst_counts,
                                     arguments->dst_offsets, team->size, -1, element_bytes);
    for (block_range_t *range = ranges; range != end; range++)
        range->written = true;
    if (!arguments->in_place || (arguments->src_offsets && !arguments->dst_offsets))
        end = list_ranges(end, call->src, src, arguments->src_counts, arguments->src_offsets,
                          team->size, arguments->in_place ? team->rank : -1, element_bytes);
    qsort(ranges, (size_t)(end - ranges), sizeof *ranges, by_start);

    for (const block_range_t *range = ranges; range != end && status == TUTTI_OK; range++) {
        uintptr_t *until = range->written ? &written_until : &read_until;

        if (range->written && range->start < written_until)
            status = refuse("two blocks of dst overlap");
        else if (range->start < (range->written ? read_until : written_until))
            status = refuse_overlap(team, call);
        *until = range->end > *until ? range->end : *until;
    }
    if (ranges != few)
        free(ranges);
    return status;
}

static bool blocks_coincide(const tutti_call_t *call, int size)
{
    for (int rank = 0; rank < size; rank++)
        if (call->src_counts[rank] != call->dst_counts[rank] ||
            (call->src_counts[rank] > 0 && call->src_offsets[rank] != call->dst_offsets[rank]))
            return false;
    return true;
}

static tutti_status_t take_arrays(const team_info_t *team, const tutti_call_t *call,
                                  arguments_t *arguments)
{
    const tutti_collective_info_t *info = &collective_info[call->collective];
    bool pairwise = info->pairwise_counts;

    arguments->src_counts = info->src == TUTTI_LAYOUT_PER_RANK ? call->src_counts : NULL;
    arguments->src_offsets = info->src == TUTTI_LAYOUT_PER_RANK ? call->src_offsets : NULL;
    arguments->dst_counts = info->dst == TUTTI_LAYOUT_PER_RANK ? call->dst_counts : NULL;
    arguments->dst_offsets = info->dst == TUTTI_LAYOUT_PER_RANK ? call->dst_offsets : NULL;
    if ((info->src == TUTTI_LAYOUT_PER_RANK && !call->src_counts) ||
        (pairwise && info->src == TUTTI_LAYOUT_PER_RANK && !call->src_offsets) ||
        (info->dst == TUTTI_LAYOUT_PER_RANK && (!call->dst_counts || !call->dst_offsets)))
        return refuse("an array of counts or offsets is NULL");
    if (pairwise) {
        size_t sent = arguments->src_counts ? call->src_counts[team->rank] : call->count;
        size_t received = arguments->dst_counts ? call->dst_counts[team->rank] : call->count;

        arguments->summary.count = info->rooted ? call->count : 0;
        return sent == received
                   ? TUTTI_OK
                   : refuse("it sends itself %zu elements, but receives %zu", sent, received);
    }

    const size_t *shared = arguments->src_counts ? arguments->src_counts : arguments->dst_counts;
    for (int rank = 0; shared && rank < team->size; rank++) {
        arguments->summary.count += shared[rank];
        arguments->summary.detail = hash_mix(arguments->summary.detail, shared[rank]);
    }
    return TUTTI_OK;
}

static tutti_status_t check_blocks(const team_info_t *team, const tutti_call_t *call,
                                   arguments_t *arguments)
{
    size_t element_bytes = dtype_info[call->dtype].bytes;
    const size_t *src_counts = arguments->src_counts, *dst_counts = arguments->dst_counts;
    buffer_span_t src = {0, 0}, dst = {0, 0};

    if ((src_counts && !measure(team, src_counts, arguments->src_offsets, element_bytes, &src)) ||
        (dst_counts && !measure(team, dst_counts, arguments->dst_offsets, element_bytes, &dst)))
        return refuse(TOO_LARGE);
    if (src_counts && dst_counts)
        src.own = dst.own = 0;
    else if (src_counts)
        dst.bytes = src_counts[team->rank] * element_bytes;
    else if (dst_counts)
        src.bytes = dst_counts[team->rank] * element_bytes;

    bool overlap;
    TRY(check_pointers(team, call, src, dst, arguments, &overlap));
    if (src_counts && dst_counts && arguments->in_place && !blocks_coincide(call, team->size)) {
        arguments->in_place = false;
        overlap = true;
    }
    /* A root that scatters in place writes nothing. */
    if (arguments->in_place && src_counts &&
        tutti_has_root_counts(&collective_info[call->collective]))
        return TUTTI_OK;
    if (!overlap && ascend(dst_counts, arguments->dst_offsets, team->size) &&
        (!arguments->in_place || ascend(src_counts, arguments->src_offsets, team->size)))
        return TUTTI_OK;
    return check_ranges(team, call, arguments, src, dst);
}

/* ---- Even blocks at offsets, which are the rank's own affair: its peers see a plain call. ---- */

static bool take_offsets(const team_info_t *team, const tutti_call_t *call, arguments_t *arguments)
{
    const tutti_collective_info_t *info = &collective_info[call->collective];

    if (info->rooted && team->rank != call->root)
        return false;
    if (info->src == TUTTI_LAYOUT_OWN && !call->dst_counts)
        arguments->dst_offsets = call->dst_offsets;
    if (info->dst == TUTTI_LAYOUT_OWN && !call->src_counts)
        arguments->src_offsets = call->src_offsets;
    return arguments->src_offsets || arguments->dst_offsets;
}

static tutti_status_t check_at_offsets(const team_info_t *team, const tutti_call_t *call,
                                       arguments_t *arguments)
{
    size_t few[ON_STACK], size = (size_t)team->size;
    size_t *counts = size <= ON_STACK ? few : malloc(size * sizeof *counts);

    if (!counts)
        return out_of_memory();
    for (size_t rank = 0; rank < size; rank++)
        counts[rank] = call->count;
    arguments->summary.count = call->count;
    *(arguments->src_offsets ? &arguments->src_counts : &arguments->dst_counts) = counts;

    tutti_status_t status = check_blocks(team, call, arguments);
    arguments->src_counts = arguments->dst_counts = NULL;
    if (counts != few)
        free(counts);
    return status;
}

/* ---- The whole ---- */

/* Away from its root, a gatherv or scatterv has the buffer of a gather or scatter. */
static tutti_status_t check_buffers(const team_info_t *team, const tutti_call_t *call,
                                    arguments_t *arguments)
{
    const tutti_collective_info_t *info = &collective_info[call->collective];

    if (!info->uneven || (info->rooted && team->rank != call->root))
        return take_offsets(team, call, arguments) ? check_at_offsets(team, call, arguments)
                                                   : check_even(team, call, arguments);
    TRY(take_arrays(team, call, arguments));
    return check_blocks(team, call, arguments);
}

static tutti_status_t check_whole_elements(const team_info_t *team, const tutti_call_t *call,
                                           const arguments_t *arguments)
{
    const size_t *counts = arguments->src_counts ?: &call->count;
    size_t fold_bytes = arguments_fold_bytes(arguments);

    for (int i = 0; i < (arguments->src_counts ? team->size : 1); i++)
        if (counts[i] * dtype_info[call->dtype].bytes % fold_bytes != 0)
            return refuse("%zu %s are no whole number of the op's elements, which have %zu bytes",
                          counts[i], dtype_info[call->dtype].name, fold_bytes);
    return TUTTI_OK;
}

tutti_status_t arguments_check(const team_info_t *team, const tutti_call_t *call,
                               arguments_t *arguments)
{
    summary_t *summary = &arguments->summary;

    arguments->user_op = NULL;
    if ((unsigned)call->collective >= (unsigned)collective_count)
        return tutti_fail(TUTTI_ERR_INVALID, "%d is no collective", (int)call->collective);

    TRY(check_kinds(team, call, arguments));
    arguments->src_counts = arguments->src_offsets = NULL;
    arguments->dst_counts = arguments->dst_offsets = NULL;
    TRY(check_buffers(team, call, arguments));
    if (!arguments->user_op)
        return TUTTI_OK;
    summary->detail = (uint32_t)summary->detail | (uint64_t)arguments->user_op->identity << 32;
    return check_whole_elements(team, call, arguments);
}
