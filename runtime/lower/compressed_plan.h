/* A plan whose rounds on the network work on compressed blocks. Each buffer has a compressed one
 * beside it, which only such a plan names. A COPY from one kind to the other is a conversion; those
 * that compress come before the rest of their round, and those that decompress after it. */
#pragma once

#include "plan/plan.h"

enum { LOWERED_BUFFERS = 2 * PLAN_BUFFERS };

static inline bool is_compressed(tutti_blocks_t blocks)
{
    return (int)blocks.buffer >= PLAN_BUFFERS;
}

static inline bool is_conversion(const tutti_step_t *step)
{
    return step->kind == TUTTI_STEP_COPY && is_compressed(step->from) != is_compressed(step->to);
}

/* The same blocks, of the one kind or the other. */
tutti_blocks_t blocks_as(const tutti_plan_t *plan, tutti_blocks_t blocks, bool compressed);

/* `compressed` shares all with `plan` but its steps, which the caller frees in any case. False: out
 * of memory. */
bool compress_plan(const tutti_plan_t *plan, tutti_plan_t *compressed);
