/* The state of one lowering, shared by lower.c, which orders the rounds, and steps.c, which turns
 * each step into operations.
 *
 * A round runs in this order: snapshots, tagged receives being posted, sends, copies, the wait for
 * tagged transfers, and then what arrives being stored or folded. Since a rank sends before it
 * waits for a message, and a round's sends fit its slots, the rank that is furthest behind can
 * always go on. */
#pragma once

#include "lower/placement.h"

typedef enum { PHASE_SNAPSHOT, PHASE_POST, PHASE_SEND, PHASE_COPY, PHASE_TAKE, PHASES } phase_t;

/* Adjacent blocks that one operation covers. A compressed fold's has one, and its uncompressed
 * size. */
typedef struct {
    location_t from, to;
    size_t at; /* in their message */
    size_t bytes, limit;
    bool streaming;
} segment_t;

typedef struct {
    int index; /* among the step's peers */
    location_t location;
} operand_t;

typedef struct {
    const tutti_plan_t *plan;
    const lowering_target_t *target;
    program_t *program;
    tiling_t tiling;
    placement_t placement;

    int round;
    op_list_t phases[PHASES];     /* the round's operations */
    size_t scratch_end;           /* the round's own scratch follows what lasts */
    const plan_step_t *forwarded; /* a send that the fold before it has made already */

    ARRAY(segment_t) segments;
    ARRAY(operand_t) operands;
    bool out_of_memory;
} lowering_t;

/* `forward` is NULL, or a send of just what this step folds, which can go out with the fold. */
void lower_step(lowering_t *lowering, const plan_step_t *step, const plan_step_t *forward);

void lower_move(lowering_t *lowering, phase_t phase, const block_t *block, location_t to);

static inline bool lowering_lends_to(const lowering_t *lowering, int peer)
{
    return lowering->target->lending_routes >> lowering->target->route_of[peer] & 1;
}

static inline bool lowering_compresses(const lowering_t *lowering, const plan_step_t *step)
{
    return lowering->program->compression.format &&
           plan_round_is_on_network(lowering->plan, step->round);
}
