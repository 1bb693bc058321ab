/* Reads a side's counts, displacements and types, and packs what is not contiguous. */
#include "sides.h"

#include <inttypes.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/param.h>

#include "../errors.h"
#include "../packing.h"

/* Tutti's limit on a buffer is 16 TiB, and blocks at absolute addresses may be farther apart. */
#define MOST_BYTES ((size_t)1 << 43)

typedef struct {
    word_t address;
    int64_t count;
    const layout_t *layout;
} block_t;

static const char *name_of(const side_t *side)
{
    const form_t *form = side->call->function->form;

    return form->from.buffer == form->to.buffer ? "the"
           : side->form == &form->from          ? "the send"
                                                : "the receive";
}

__attribute__((cold)) static int refuse_count(const side_t *side, int64_t count)
{
    return errors_raise(side->call, abi.error.count, "%s count %" PRId64 " is %s", name_of(side),
                        count, count < 0 ? "negative" : "too large; a buffer must be under 8 TiB");
}

__attribute__((cold)) static int refuse_type(const side_t *side)
{
    return errors_raise(side->call, abi.error.type, "%s datatype is null, or is not committed",
                        name_of(side));
}

__attribute__((cold)) static int refuse_buffer(const side_t *side)
{
    return errors_raise(side->call, abi.error.buffer, "%s buffer is %s", name_of(side),
                        side->buffer ? "MPI_IN_PLACE, which it cannot be here"
                                     : "NULL, but the count is not 0");
}

static void begin(side_t *side, const call_t *call, const side_form_t *form, word_t buffer,
                  int blocks)
{
    side_leave_out(side);
    side->call = call;
    side->form = form;
    side->buffer = buffer;
    side->blocks = blocks;
    side->block_bytes = side->total_bytes = 0;
    side->pads = false;
}

int side_open_even(side_t *side, const call_t *call, const side_form_t *form, word_t buffer,
                   int64_t count, int blocks, const layout_t *layout)
{
    begin(side, call, form, buffer, blocks);
    side->count = count;
    if (count <= 0)
        return count == 0 ? MPI_SUCCESS : refuse_count(side, count);
    if (!(side->layout = layout ?: datatype_layout(call_handle(call, form->type), &side->derived)))
        return refuse_type(side);
    layout = side->layout;
    if (__builtin_mul_overflow((size_t)count, layout->size, &side->block_bytes) ||
        side->block_bytes >= MOST_BYTES ||
        (side->total_bytes = side->block_bytes * (size_t)blocks) >= MOST_BYTES)
        return refuse_count(side, count);
    if (side->total_bytes == 0)
        return MPI_SUCCESS;
    if (buffer == abi.in_place || buffer + (word_t)layout->lower == 0)
        return refuse_buffer(side);
    if (layout_is_contiguous(layout, count * blocks))
        side->start = buffer + (word_t)layout->lower;
    return MPI_SUCCESS;
}

/* An empty block's type and displacement are not read. The layout is NULL for a bad type. */
static block_t block_at(side_t *side, int index)
{
    const call_t *call = side->call;
    const side_form_t *form = side->form;
    block_t block = {side->buffer, call_entry(call, form->counts, index), NULL};

    if (block.count <= 0)
        return block;

    handle_t type = form->types ? abi_load_handle((void *)call->words[form->types], index)
                                : call_handle(call, form->type);

    if (!side->layout || side->layout->type != type)
        side->layout = datatype_layout(type, &side->derived);
    if ((block.layout = side->layout))
        block.address += (word_t)call_entry(call, form->places, index) *
                         (form->types ? 1 : (word_t)block.layout->extent);
    return block;
}

static int open_uneven(side_t *side)
{
    word_t lowest = UINTPTR_MAX, highest = 0;
    bool is_contiguous = true;

    for (int i = 0; i < side->blocks; i++) {
        block_t block = block_at(side, i);

        side->bytes[i] = side->offsets[i] = 0;
        if (block.count == 0)
            continue;
        if (block.count > 0 && !block.layout)
            return refuse_type(side);
        if (block.count < 0 ||
            __builtin_mul_overflow((size_t)block.count, block.layout->size, &side->bytes[i]) ||
            side->bytes[i] >= MOST_BYTES || (side->total_bytes += side->bytes[i]) >= MOST_BYTES)
            return refuse_count(side, block.count);
        if (side->bytes[i] == 0)
            continue;
        side->offsets[i] = block.address + (word_t)block.layout->lower;
        if (side->buffer == abi.in_place || side->offsets[i] == 0)
            return refuse_buffer(side);
        is_contiguous &= layout_is_contiguous(block.layout, block.count);
        lowest = MIN(lowest, side->offsets[i]);
        highest = MAX(highest, side->offsets[i]);
    }
    side->start =
        side->total_bytes > 0 && is_contiguous && highest - lowest < MOST_BYTES ? lowest : 0;
    for (int i = 0; i < side->blocks; i++)
        side->offsets[i] -= side->bytes[i] > 0 ? side->start : 0;
    return MPI_SUCCESS;
}

int side_open(side_t *side, const call_t *call, const side_form_t *form, int blocks, size_t *arrays)
{
    word_t buffer = call->words[form->buffer];

    if (!form->counts)
        return side_open_even(side, call, form, buffer, call_count(call, form->count), blocks,
                              NULL);
    begin(side, call, form, buffer, blocks);
    side->bytes = arrays;
    side->offsets = arrays + blocks;
    if (!call->words[form->counts] || !call->words[form->places] ||
        (form->types && !call->words[form->types]))
        return errors_raise(call, abi.error.argument, "one of %s arrays is NULL", name_of(side));
    return open_uneven(side);
}

/* ---- Staging ---- */

/* malloc maps so large a block afresh each time, and small pages would take longer to fault in than
 * to fill. */
static char *allocate(size_t bytes)
{
    enum { HUGE_PAGE = 2 << 20, ALWAYS_MAPPED = 32 << 20 };

    if (bytes < ALWAYS_MAPPED)
        return malloc(bytes);

    char *memory = aligned_alloc(HUGE_PAGE, roundup(bytes, HUGE_PAGE));

    if (memory)
        madvise(memory, bytes, MADV_HUGEPAGE);
    return memory;
}

int side_stage(side_t *side)
{
    if (!side->form || side->total_bytes == 0 || side->staging)
        return MPI_SUCCESS;
    if (side->pads) {
        side->block_bytes = (size_t)side->count * (size_t)side->layout->extent;
        side->total_bytes = side->block_bytes * (size_t)side->blocks;
    }
    for (size_t i = 0, end = 0; side->bytes && i < (size_t)side->blocks; end += side->bytes[i++])
        side->offsets[i] = end;
    side->staging = allocate(side->total_bytes);
    side->start = (word_t)side->staging;
    return side->staging ? MPI_SUCCESS : abi.error.no_memory;
}

static int copy_block(side_t *side, block_t block, char *packed, bool packs)
{
    if (block.count == 0)
        return MPI_SUCCESS;
    if (!block.layout)
        return abi.error.type;
    if (!packs) {
        if (side->pads)
            remove_padding(block.layout, block.count, packed);
        return unpack(block.layout, block.address, block.count, packed);
    }
    TRY(pack(block.layout, block.address, block.count, packed));
    if (side->pads)
        add_padding(block.layout, block.count, packed);
    return MPI_SUCCESS;
}

static int copy(side_t *side, int which, bool packs)
{
    int first = which == ALL_BLOCKS ? 0 : which, count = which == ALL_BLOCKS ? side->blocks : 1;

    if (!side->staging)
        return MPI_SUCCESS;
    if (!side->bytes) {
        word_t skipped = (word_t)first * (word_t)side->count * (word_t)side->layout->extent;
        block_t all = {side->buffer + skipped, count * side->count, side->layout};

        return copy_block(side, all, (char *)side_block(side, first), packs);
    }
    for (int i = first; i < first + count; i++)
        if (side->bytes[i] > 0)
            TRY(copy_block(side, block_at(side, i), (char *)side_block(side, i), packs));
    return MPI_SUCCESS;
}

int side_pack(side_t *side, int block)
{
    return copy(side, block, true);
}

int side_unpack(side_t *side, int block)
{
    return copy(side, block, false);
}

int side_move_block(side_t *from, side_t *to, int block)
{
    char *packed = (char *)side_block(to->staging ? from : to, block);

    if (from->staging)
        TRY(copy_block(from, block_at(from, block), packed, true));
    if (to->staging)
        TRY(copy_block(to, block_at(to, block), packed, false));
    return MPI_SUCCESS;
}

void side_close(side_t *side)
{
    if (side->staging)
        free(side->staging);
}
