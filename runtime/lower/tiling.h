/* Where a call's blocks lie, and how they are cut into tiles. Each tile has one piece of every
 * block. A vector is cut into tiles first, so that neighbouring pieces stay adjacent; blocks that
 * belong to ranks are sliced. */
#pragma once

#include "lower/lower.h"

/* A block's piece in the first tile; `limit` is as in op_t. */
typedef struct {
    size_t offset, bytes, limit;
} extent_t;

typedef struct {
    const tutti_plan_t *plan;
    const lowering_call_t *call;
    bool vector;
    size_t piece, stride, tiles;
    size_t output_bytes;
} tiling_t;

/* How many tiles may be in flight. */
int tiling_depth(const tutti_plan_t *plan, const lowering_target_t *target);

/* How many pieces the scratch must hold. */
size_t tiling_scratch_pieces(const tutti_plan_t *plan, const plan_outline_t *outline,
                             const lowering_target_t *target, const compression_t *compression);

/* The most bytes of one block that a tile takes. */
size_t tiling_largest_piece(const tutti_plan_t *plan, const plan_outline_t *outline,
                            const lowering_target_t *target, const lowering_call_t *call);

tiling_t tiling_make(const tutti_plan_t *plan, const plan_outline_t *outline,
                     const lowering_target_t *target, const lowering_call_t *call);

/* The offset means nothing for TMP, nor for SRC of reduce_scatterv, whose blocks lie end to end. */
extent_t tiling_extent(const tiling_t *tiling, tutti_buffer_t buffer, int block);

/* Of the same block when it is compressed. The offset means nothing. */
extent_t tiling_compressed_extent(const tiling_t *tiling, extent_t extent);
