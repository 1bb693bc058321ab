/* Where each block's value is to be found while a program runs, and which values are in danger of
 * being overwritten before they are read. In-place is known here, and nowhere else in lowering. */
#pragma once

#include "lower/compressed_plan.h"
#include "lower/tiling.h"

typedef struct {
    location_t location;
    size_t bytes, limit;
    bool aliased;          /* it is also a block of the caller's other buffer */
    int last_read;         /* rounds; -1 for none */
    int first_write;       /* INT_MAX for none */
    int read_in;           /* the latest round so far that reads it */
    int written_in;        /* likewise */
    const plan_step_t *by; /* the step that writes it in that round, */
    int position;          /* and where in the step's run */
} block_t;

typedef struct {
    const tutti_plan_t *plan;
    block_t *blocks[LOWERED_BUFFERS];
    size_t lasting_bytes; /* of scratch, for TMP, compressed blocks and saved sources */
} placement_t;

/* A source that an in-place call overwrites before its last read moves to scratch. `save` is told
 * of each, to copy it there. False: out of memory. */
bool placement_make(placement_t *placement, const tiling_t *tiling,
                    void (*save)(void *context, const block_t *block, location_t to),
                    void *context);
void placement_free(placement_t *placement);

/* Block i of a run. */
block_t *placement_block(const placement_t *placement, tutti_blocks_t blocks, int i);
/* The same, but DST's block for a block of SRC that shares its memory. */
block_t *placement_memory(const placement_t *placement, tutti_blocks_t blocks, int i);

/* Whether position i of a COPY would copy memory onto itself. */
bool placement_copy_is_idle(const placement_t *placement, const tutti_step_t *step, int i);

/* Records what a round reads and writes, in its blocks' read_in, written_in, by and position. A
 * conversion runs before or after all the rest of its round, and is left out. */
void placement_enter_round(const placement_t *placement, const plan_step_t *steps,
                           const plan_step_t *end);
