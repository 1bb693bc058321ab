/* Orders a plan's rounds into a program.
 *
 * With one tile in flight, each tile runs all rounds before the next starts. With more, the rounds
 * are split into pipeline stages, and one pass over the program runs stage s on the tile that is s
 * behind the newest. The stages advance together, a round at a time, and share each wait. Those
 * that have no tagged transfer in their round finish it while the others' are under way. */
#include <sys/param.h>

#include "base/report.h"
#include "lower/lowering.h"
#include "lower/passes.h"

/* The next round's first send, if it lends just what `fold` makes: the fold then writes straight
 * into the slot as well, which saves a pass over the data. */
static const plan_step_t *send_to_forward(const lowering_t *lowering, const plan_step_t *fold)
{
    const tutti_plan_t *plan = lowering->plan;
    const plan_step_t *send = fold + 1, *end = plan_first_step_of(plan, fold->round + 2);

    if (fold->step.kind != TUTTI_STEP_REDUCE || lowering->program->depth > 1 ||
        lowering->program->by_reference || lowering_compresses(lowering, fold))
        return NULL;
    while (send != end && (send->round == fold->round ? send->step.kind == TUTTI_STEP_SEND ||
                                                            send->step.kind == TUTTI_STEP_COPY
                                                      : send->step.kind != TUTTI_STEP_SEND))
        send++;
    if (send == end || send->round == fold->round || send->step.from.count != fold->step.to.count ||
        ((send->step.flags & TUTTI_STEP_SPREAD) && send->step.peers.count > 1))
        return NULL;
    for (int i = 0; i < fold->step.to.count; i++)
        if (placement_block(&lowering->placement, send->step.from, i) !=
            placement_block(&lowering->placement, fold->step.to, i))
            return NULL;
    for (int i = 0; i < send->step.peers.count; i++)
        if (lowering->target->route_of[plan_peer(plan, send->step.peers, i)] !=
            lowering->target->route_of[plan_peer(plan, send->step.peers, 0)])
            return NULL;
    return lowering_lends_to(lowering, plan_peer(plan, send->step.peers, 0)) ? send : NULL;
}

static void lower_round(lowering_t *lowering, int round)
{
    const plan_step_t *first = plan_first_step_of(lowering->plan, round);
    const plan_step_t *end = plan_first_step_of(lowering->plan, round + 1);
    const plan_step_t *sent = lowering->forwarded;

    lowering->round = round;
    lowering->forwarded = NULL;
    lowering->scratch_end = lowering->placement.lasting_bytes;
    placement_enter_round(&lowering->placement, first, end);
    for (const plan_step_t *step = first; step != end; step++)
        if (step != sent)
            lower_step(lowering, step, send_to_forward(lowering, step));
    lowering->program->tile_scratch_bytes = MAX(lowering->program->tile_scratch_bytes,
                                                roundup(lowering->scratch_end, PROGRAM_ALIGNMENT));
}

/* Moves a phase's operations to the end of `list`, marked with their stage. */
static void take_phase(lowering_t *lowering, phase_t phase, int stage, op_list_t *list)
{
    size_t count = lowering->phases[phase].count;
    op_t marker = {.code = OP_TILE, .first = stage, .count = (int)count};

    if (count > 0 && lowering->program->depth > 1)
        lowering->out_of_memory |= !array_push(list, marker);
    for (size_t i = 0; i < count; i++)
        lowering->out_of_memory |= !array_push(list, lowering->phases[phase].items[i]);
    lowering->phases[phase].count = 0;
}

static void append(lowering_t *lowering, const op_t *ops, size_t count)
{
    for (size_t i = 0; i < count; i++)
        lowering->out_of_memory |= !array_push(&lowering->program->ops, ops[i]);
}

static int count_ops(const lowering_t *lowering, opcode_t code)
{
    int count = 0;

    for (phase_t phase = 0; phase < PHASES; phase++)
        for (size_t i = 0; i < lowering->phases[phase].count; i++)
            count += lowering->phases[phase].items[i].code == code;
    return count;
}

static void lower_rounds(lowering_t *lowering, int rounds_per_stage)
{
    program_t *program = lowering->program;
    op_list_t before_wait = {0}, meanwhile = {0}, after_wait = {0};

    /* Sources are saved as their tile starts. */
    take_phase(lowering, PHASE_SNAPSHOT, 0, &before_wait);
    for (int turn = 0; turn < rounds_per_stage; turn++) {
        int transfers = 0, lent = 0;
        bool peeks_late = false; /* lent messages are read in order, so later stages wait too */

        for (int stage = program->depth - 1; stage >= 0; stage--) {
            lower_round(lowering, stage * rounds_per_stage + turn);

            int posted = count_ops(lowering, OP_SEND) + count_ops(lowering, OP_RECV);
            bool waits = posted > 0 || peeks_late;

            lent += count_ops(lowering, OP_LEND);
            peeks_late |= waits && count_ops(lowering, OP_PEEK) > 0;
            for (phase_t phase = 0; phase < PHASE_TAKE; phase++)
                take_phase(lowering, phase, stage, &before_wait);
            take_phase(lowering, PHASE_TAKE, stage, waits ? &after_wait : &meanwhile);
            transfers += posted;
        }
        program->transfers = MAX(program->transfers, transfers);
        program->lends = MAX(program->lends, lent);

        append(lowering, before_wait.items, before_wait.count);
        append(lowering, meanwhile.items, meanwhile.count);
        append(lowering, &(op_t){.code = OP_AWAIT, .round = turn}, transfers > 0);
        append(lowering, after_wait.items, after_wait.count);
        append(lowering, &(op_t){.code = OP_RECLAIM, .round = turn}, lent > 0);
        before_wait.count = meanwhile.count = after_wait.count = 0;
    }
    free(before_wait.items);
    free(meanwhile.items);
    free(after_wait.items);
}

static void save_source(void *lowering, const block_t *block, location_t to)
{
    lower_move(lowering, PHASE_SNAPSHOT, block, to);
}

static tutti_status_t lower_plan(const tutti_plan_t *plan, const plan_outline_t *outline,
                                 const lowering_target_t *target, const lowering_call_t *call,
                                 program_t *program)
{
    lowering_target_t sizing = *target;

    if (call->large_tiles)
        sizing.slot_bytes = SIZE_MAX;

    lowering_t lowering = {plan, target, program,
                           .tiling = tiling_make(plan, outline, &sizing, call)};
    /* Ranks must agree on the stages, and in alltoallv they do not know each other's tiles. */
    bool pipelined =
        lowering.tiling.tiles > 1 && !collective_info[plan->collective].pairwise_counts;
    int rounds = MAX(plan->rounds, 1);
    int rounds_per_stage = howmany(rounds, pipelined ? tiling_depth(plan, target) : 1);

    *program = (program_t){.ops = {program->ops.items, 0, program->ops.capacity},
                           .inputs = {program->inputs.items, 0, program->inputs.capacity},
                           .readers = {program->readers.items, 0, program->readers.capacity},
                           .tiles = lowering.tiling.tiles,
                           .stride = lowering.tiling.stride,
                           .depth = howmany(rounds, rounds_per_stage),
                           .bases = BASE_PEEKED,
                           .ranks = plan->size,
                           .memory = call->memory,
                           .by_reference = call->memory.queued || call->large_tiles,
                           .compression = call->compression};
    if (placement_make(&lowering.placement, &lowering.tiling, save_source, &lowering))
        lower_rounds(&lowering, rounds_per_stage);
    else
        lowering.out_of_memory = true;

    if (!lowering.out_of_memory && call->write_back && lowering.tiling.vector &&
        program->depth == 1)
        lowering.out_of_memory = !lower_write_back(program, call->in_place);
    if (!lowering.out_of_memory && !program_is_plain(program))
        lowering.out_of_memory = !lower_for_memory(program);
    placement_free(&lowering.placement);
    for (phase_t phase = 0; phase < PHASES; phase++)
        free(lowering.phases[phase].items);
    free(lowering.segments.items);
    free(lowering.operands.items);
    return lowering.out_of_memory ? out_of_memory() : TUTTI_OK;
}

tutti_status_t lower(const tutti_plan_t *plan, const plan_outline_t *outline,
                     const lowering_target_t *target, const lowering_call_t *call,
                     program_t *program)
{
    if (!call->compression.format)
        return lower_plan(plan, outline, target, call, program);

    tutti_plan_t compressed;
    tutti_status_t status = compress_plan(plan, &compressed)
                                ? lower_plan(&compressed, outline, target, call, program)
                                : out_of_memory();

    free(compressed.steps.items);
    return status;
}
