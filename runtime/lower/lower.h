/* Lowering binds a plan to one call: it sizes the blocks, cuts them into tiles, protects aliased
 * data, and decides how each byte moves. The result holds offsets, never pointers. */
#pragma once

#include "lower/program.h"
#include "plan/plan.h"

typedef enum { COPY_BY_MC, COPY_BY_EC, COPY_BY_LOOPBACK } copier_t;

/* What a team's calls have in common. */
typedef struct {
    const uint8_t *route_of; /* by peer; the rank's own entry is the route for loopback */
    unsigned lending_routes; /* a bit for each route that lends */
    copier_t copier;
    size_t streaming_bytes; /* an output of this size outgrows the caches */
    /* Every rank must have the same: */
    size_t slot_bytes, scratch_bytes;
    int depth;
} lowering_target_t;

/* In elements, as in tutti_call_t. A v form's count is 0, or in gatherv and scatterv the rank's
 * own. */
typedef struct {
    size_t element_bytes, count;
    const size_t *src_counts, *src_offsets, *dst_counts, *dst_offsets;
    bool in_place;
    program_memory_t memory; /* ranks may differ in this */
    bool large_tiles; /* only the scratch bounds them, and it lends by reference; all ranks alike */
    bool write_back;  /* with those, on mappable host memory */
    bool streams;     /* however small its output */
    size_t fold_bytes;         /* 0, or an element of a user's op, which no tile may cut */
    compression_t compression; /* all ranks alike */
} lowering_call_t;

/* What tiles are whole numbers of. */
static inline size_t lowering_uncut_bytes(const lowering_call_t *call)
{
    return call->compression.group_bytes ?: call->fold_bytes ?: MAX(call->element_bytes, 1);
}

/* The same call, for when every rank's buffers are host memory that its peers can map. */
static inline lowering_call_t lowering_zero_copy(lowering_call_t call, bool write_back)
{
    call.memory = (program_memory_t){.mappable = 1 << BASE_SRC | 1 << BASE_DST};
    call.large_tiles = true;
    call.write_back = write_back;
    return call;
}

/* The same call, for a rank whose peers are to read its buffers, by whatever means they have.
 * `maybe_shared`: they might be able to map them. */
static inline lowering_call_t lowering_by_reference(lowering_call_t call, bool maybe_shared)
{
    if (maybe_shared && call.memory.type == 0)
        return lowering_zero_copy(call, false);
    call.large_tiles = true;
    return call;
}

/* Writes into `program`, which is zeroed or holds an earlier one. */
tutti_status_t lower(const tutti_plan_t *plan, const plan_outline_t *outline,
                     const lowering_target_t *target, const lowering_call_t *call,
                     program_t *program);
