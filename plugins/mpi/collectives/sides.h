/* One side of a call: the blocks that a rank sends, or those that it receives. Tutti works on the
 * program's own memory where that is contiguous, and otherwise on a packed copy. */
#pragma once

#include "../call.h"
#include "../datatypes.h"

typedef struct {
    const call_t *call;
    const side_form_t *form; /* NULL: this rank has no such side */
    word_t buffer;
    int blocks;
    int64_t count;          /* of each block, unless the form has arrays */
    const layout_t *layout; /* NULL while no block is known to need it */
    layout_t derived;
    size_t block_bytes, total_bytes;
    size_t *bytes, *offsets; /* of each block, from `start`, if the form has arrays */
    bool pads;               /* as in fold_t */

    word_t start;  /* Tutti's buffer */
    char *staging; /* `start`, if that is a copy */
} side_t;

enum { ALL_BLOCKS = -1 };

/* Those that return a code have raised its error. Opening checks the arguments, and takes `arrays`
 * for twice as many entries as there are blocks. */
int side_open_even(side_t *side, const call_t *call, const side_form_t *form, word_t buffer,
                   int64_t count, int blocks, const layout_t *layout);
int side_open(side_t *side, const call_t *call, const side_form_t *form, int blocks,
              size_t *arrays);

/* These give MPI's code for a local failure, and raise nothing. */
int side_stage(side_t *side);
int side_pack(side_t *side, int block);
int side_unpack(side_t *side, int block);

/* Copies a block between two sides that have arrays, and of which one or both are staged. */
int side_move_block(side_t *from, side_t *to, int block);

static inline void side_leave_out(side_t *side)
{
    side->form = NULL;
    side->layout = NULL;
    side->start = 0;
    side->staging = NULL;
    side->bytes = side->offsets = NULL;
}

/* Its blocks are not contiguous, so it needs side_stage. */
static inline bool side_is_scattered(const side_t *side)
{
    return side->form && side->total_bytes > 0 && side->start == 0;
}

static inline size_t side_bytes(const side_t *side, int block)
{
    return side->bytes ? side->bytes[block] : side->block_bytes;
}

static inline word_t side_block(const side_t *side, int block)
{
    return side->start + (side->offsets ? side->offsets[block] : (size_t)block * side->block_bytes);
}

void side_close(side_t *side);
