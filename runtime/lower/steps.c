/* Turns a plan's steps into operations. Both ends of a message derive its form from its blocks'
 * indices alone, so neither learns where the other keeps them. */
#include <sys/param.h>

#include "lower/lowering.h"

#define NO_LIMIT SIZE_MAX

/* `count` blocks of a step, from position `first` of its runs. */
typedef struct {
    const plan_step_t *step;
    int first, count;
} share_t;

static void emit(lowering_t *lowering, phase_t phase, op_t op)
{
    op.round = lowering->round;
    lowering->out_of_memory |= !array_push(&lowering->phases[phase], op);
}

static location_t shifted(location_t location, size_t bytes)
{
    return (location_t){location.base, location.offset + bytes};
}

static location_t round_scratch(lowering_t *lowering, size_t bytes)
{
    size_t start = lowering->scratch_end;

    if (bytes >= PROGRAM_ALIGNMENT && lowering->tiling.piece % PROGRAM_ALIGNMENT == 0)
        start = roundup(start, PROGRAM_ALIGNMENT);
    lowering->scratch_end = start + bytes;
    return (location_t){BASE_SCRATCH, start};
}

static void emit_move(lowering_t *lowering, phase_t phase, const segment_t *segment,
                      location_t from, location_t to)
{
    emit(lowering, phase,
         (op_t){.code = OP_MOVE,
                .flags = segment->streaming ? OP_STREAMING : 0,
                .from = from,
                .to = to,
                .bytes = segment->bytes,
                .limit = segment->limit});
}

void lower_move(lowering_t *lowering, phase_t phase, const block_t *block, location_t to)
{
    emit_move(lowering, phase, &(segment_t){.bytes = block->bytes, .limit = block->limit},
              block->location, to);
}

/* ---- Segments ---- */

/* Where a step reads position i: the block itself, or a snapshot if the round may write it first.
 * A fold may overwrite its own input, and copies run before anything that arrives is stored. */
static location_t readable(lowering_t *lowering, const plan_step_t *step, int i)
{
    const block_t *block = placement_block(&lowering->placement, step->step.from, i);
    const block_t *memory = placement_memory(&lowering->placement, step->step.from, i);

    if (step->step.kind == TUTTI_STEP_SEND || memory->written_in != lowering->round ||
        (memory->by == step && memory->position == i) ||
        (step->step.kind == TUTTI_STEP_COPY && memory->by->step.kind != TUTTI_STEP_COPY))
        return block->location;

    location_t snapshot = round_scratch(lowering, block->bytes);
    lower_move(lowering, PHASE_SNAPSHOT, block, snapshot);
    return snapshot;
}

static bool streams(const lowering_t *lowering, const block_t *block)
{
    int last_use = lowering->forwarded ? lowering->forwarded->round : lowering->round;

    return block->location.base == BASE_DST && !block->aliased && block->last_read <= last_use &&
           (lowering->tiling.call->streams ||
            lowering->tiling.output_bytes >= lowering->target->streaming_bytes);
}

static bool continues(const lowering_t *lowering, const tutti_step_t *step, const segment_t *last,
                      const segment_t *next)
{
    const tiling_t *tiling = &lowering->tiling;

    return (tiling->tiles == 1 || (tiling->vector && last->limit - last->bytes == next->limit)) &&
           (step->from.count == 0 || same_location(shifted(last->from, last->bytes), next->from)) &&
           (step->to.count == 0 || same_location(shifted(last->to, last->bytes), next->to)) &&
           last->at + last->bytes == next->at && last->streaming == next->streaming;
}

/* Fills lowering->segments, and returns the message as the fields of an operation. */
static op_t find_segments(lowering_t *lowering, share_t share)
{
    const tutti_step_t *step = &share.step->step;
    tutti_blocks_t sized_by = step->to.count > 0 ? step->to : step->from;
    op_t message = {.limit = NO_LIMIT};
    bool in_a_row = share.count == 1 || lowering->tiling.vector;
    bool converts = step->kind == TUTTI_STEP_REDUCE && lowering_compresses(lowering, share.step);

    if (converts)
        sized_by = blocks_as(lowering->plan, sized_by, true);
    lowering->segments.count = 0;
    for (int i = share.first; i < share.first + share.count; i++) {
        const block_t *block = placement_block(&lowering->placement, sized_by, i);
        segment_t next = {.at = message.bytes, .bytes = block->bytes, .limit = block->limit};

        if (i == share.first)
            message.limit = block->limit;
        in_a_row &= message.limit - message.bytes == block->limit;
        message.bytes += block->bytes;
        if (block->bytes == 0 || placement_copy_is_idle(&lowering->placement, step, i))
            continue;
        if (step->from.count > 0)
            next.from = readable(lowering, share.step, i);
        if (step->to.count > 0) {
            next.to = block->location;
            next.streaming = streams(lowering, block);
        }
        if (converts) {
            block = placement_block(&lowering->placement,
                                    blocks_as(lowering->plan, sized_by, false), i);
            next.to = is_compressed(step->to) ? next.to : block->location;
            next.bytes = block->bytes;
            next.limit = block->limit;
        }

        size_t count = lowering->segments.count;
        if (count > 0 && !converts &&
            continues(lowering, step, &lowering->segments.items[count - 1], &next)) {
            segment_t *last = &lowering->segments.items[count - 1];

            last->bytes += next.bytes;
            last->limit = MAX(last->limit, last->bytes);
        } else {
            lowering->out_of_memory |= !array_push(&lowering->segments, next);
        }
    }
    /* Scattered blocks keep their places from the first tile, even where they have run out. */
    if (!in_a_row)
        message.limit = NO_LIMIT;
    message.flags =
        (share.count == 1 ? OP_IF_ANY : 0) |
        (collective_info[lowering->plan->collective].pairwise_counts ? OP_SIZED_TAG : 0);
    return message;
}

#define FOR_EACH_SEGMENT(segment, lowering)                                                        \
    for (const segment_t *segment = (lowering)->segments.items;                                    \
         (size_t)(segment - (lowering)->segments.items) < (lowering)->segments.count; segment++)

/* Whether the memory of a message is the message, so that a tagged transfer can use it as it is. */
static bool is_whole(const lowering_t *lowering, const op_t *message)
{
    return lowering->segments.count == 1 &&
           (lowering->tiling.tiles == 1 || lowering->segments.items[0].limit == message->limit);
}

/* ---- Messages ---- */

static void emit_message(lowering_t *lowering, phase_t phase, op_t message, opcode_t code, int peer,
                         location_t location)
{
    message.code = code;
    message.peer = peer;
    message.route = lowering->target->route_of[peer];
    message.from = message.to = location;
    emit(lowering, phase, message);
}

/* Addresses a message to those of `peers` that are on a route. False if there are none. */
static bool address(lowering_t *lowering, op_t *message, tutti_peers_t peers, int route)
{
    program_t *program = lowering->program;
    size_t first = program->readers.count;

    for (int i = 0; i < peers.count; i++) {
        int peer = plan_peer(lowering->plan, peers, i);

        if (lowering->target->route_of[peer] == route)
            lowering->out_of_memory |= !array_push(&program->readers, peer);
    }
    message->route = (uint8_t)route;
    message->first = (int32_t)first;
    message->count = (int32_t)(program->readers.count - first);
    return message->count > 0;
}

static void emit_addressed(lowering_t *lowering, phase_t phase, op_t message, opcode_t code)
{
    message.code = code;
    emit(lowering, phase, message);
}

static void pack(lowering_t *lowering, location_t message)
{
    FOR_EACH_SEGMENT (segment, lowering)
        emit_move(lowering, PHASE_SEND, segment, segment->from, shifted(message, segment->at));
}

static void unpack(lowering_t *lowering, location_t message)
{
    FOR_EACH_SEGMENT (segment, lowering)
        emit_move(lowering, PHASE_TAKE, segment, shifted(message, segment->at), segment->to);
}

/* A tagged send reads its blocks until the round's wait, and only copies write before that. What is
 * lent is read until the round's end. */
static bool is_written_over(const lowering_t *lowering, share_t share, bool lent)
{
    for (int i = share.first; i < share.first + share.count; i++) {
        const block_t *memory = placement_memory(&lowering->placement, share.step->step.from, i);

        if (memory->written_in == lowering->round &&
            (lent || memory->by->step.kind == TUTTI_STEP_COPY))
            return true;
    }
    return false;
}

/* Without a device's queue nothing is staged, so device memory that one of the message's routes
 * does not reach is packed into scratch instead. Lending by reference reaches none. */
static bool is_reached(const lowering_t *lowering, location_t location, unsigned routes)
{
    const program_memory_t *memory = &lowering->program->memory;

    return memory->queued || location.base > BASE_DST ||
           !(memory->on_device >> location.base & 1) ||
           !(routes & (~(unsigned)memory->reached_by | lowering->target->lending_routes));
}

/* Where a message can be read while it is under way. `*packed` is in BASE_SLOT until it is made. */
static location_t exposed(lowering_t *lowering, share_t share, const op_t *message, unsigned routes,
                          location_t *packed)
{
    bool lent = routes & lowering->target->lending_routes;

    if (packed->base == BASE_SLOT) {
        if (is_whole(lowering, message) && !is_written_over(lowering, share, lent) &&
            is_reached(lowering, lowering->segments.items[0].from, routes))
            return lowering->segments.items[0].from;
        *packed = round_scratch(lowering, message->bytes);
        pack(lowering, *packed);
    }
    return *packed;
}

static void lower_send(lowering_t *lowering, share_t share, tutti_peers_t peers)
{
    op_t message = find_segments(lowering, share);
    location_t packed = {BASE_SLOT, 0}, source = packed;
    unsigned tagged = 0;

    for (int i = 0; i < peers.count; i++)
        tagged |= 1U << lowering->target->route_of[plan_peer(lowering->plan, peers, i)];
    tagged &= ~lowering->target->lending_routes;
    for (int i = 0; i < peers.count; i++) {
        int peer = plan_peer(lowering->plan, peers, i);

        if (lowering_lends_to(lowering, peer))
            continue;
        if (source.base == BASE_SLOT)
            source = exposed(lowering, share, &message, tagged, &packed);
        emit_message(lowering, PHASE_SEND, message, OP_SEND, peer, source);
    }
    for (int route = 0; lowering->target->lending_routes >> route; route++) {
        if (!(lowering->target->lending_routes >> route & 1) ||
            !address(lowering, &message, peers, route))
            continue;
        if (lowering->program->by_reference && message.bytes > 0) {
            message.from = exposed(lowering, share, &message, 1U << route, &packed);
            emit_addressed(lowering, PHASE_SEND, message, OP_LEND);
        } else {
            emit_addressed(lowering, PHASE_SEND, message, OP_RESERVE);
            pack(lowering, (location_t){BASE_SLOT, 0});
            emit_addressed(lowering, PHASE_SEND, message, OP_PUBLISH);
        }
    }
}

/* Where a peer's message can be read in the round's last phase: in its slot, or in scratch. */
static location_t accept(lowering_t *lowering, op_t message, int peer, int nth)
{
    bool lent = lowering_lends_to(lowering, peer);
    location_t location =
        lent ? (location_t){BASE_PEEKED + nth, 0} : round_scratch(lowering, message.bytes);

    emit_message(lowering, lent ? PHASE_TAKE : PHASE_POST, message, lent ? OP_PEEK : OP_RECV, peer,
                 location);
    lowering->program->bases = MAX(lowering->program->bases, (int)location.base + 1);
    return location;
}

static void release(lowering_t *lowering, op_t message, int peer)
{
    if (lowering_lends_to(lowering, peer))
        emit_message(lowering, PHASE_TAKE, message, OP_RELEASE, peer, (location_t){0, 0});
}

static bool is_read_in_round(const lowering_t *lowering, share_t share)
{
    for (int i = share.first; i < share.first + share.count; i++)
        if (placement_block(&lowering->placement, share.step->step.to, i)->read_in ==
            lowering->round)
            return true;
    return false;
}

static void lower_recv(lowering_t *lowering, share_t share, int peer)
{
    op_t message = find_segments(lowering, share);

    if (!lowering_lends_to(lowering, peer) && is_whole(lowering, &message) &&
        !is_read_in_round(lowering, share) &&
        is_reached(lowering, lowering->segments.items[0].to,
                   1U << lowering->target->route_of[peer])) {
        emit_message(lowering, PHASE_POST, message, OP_RECV, peer, lowering->segments.items[0].to);
        return;
    }
    unpack(lowering, accept(lowering, message, peer, 0));
    release(lowering, message, peer);
}

/* ---- Folds and copies ---- */

static int by_index(const void *a, const void *b)
{
    return ((const operand_t *)a)->index - ((const operand_t *)b)->index;
}

static void emit_fold(lowering_t *lowering, const segment_t *segment, int self, unsigned flags)
{
    program_t *program = lowering->program;
    op_t fold = {.code = OP_FOLD,
                 .flags = (uint16_t)(flags | (segment->streaming ? OP_STREAMING : 0)),
                 .first = (int32_t)program->inputs.count,
                 .count = (int32_t)lowering->operands.count,
                 .from = {BASE_SLOT, segment->at},
                 .to = segment->to,
                 .bytes = segment->bytes,
                 .limit = segment->limit};

    for (size_t i = 0; i < lowering->operands.count; i++) {
        operand_t operand = lowering->operands.items[i];
        bool own = operand.index == self;

        if (own && (flags & OP_UNCOMPRESSED_INPUT))
            fold.from = (location_t){0, i};
        lowering->out_of_memory |= !array_push(
            &program->inputs, own ? segment->from : shifted(operand.location, segment->at));
    }
    program->widest_fold = MAX(program->widest_fold, fold.count);
    emit(lowering, PHASE_TAKE, fold);
}

static unsigned compression_flags(const tutti_step_t *step)
{
    return OP_COMPRESSED |
           (step->from.count > 0 && !is_compressed(step->from) ? OP_UNCOMPRESSED_INPUT : 0) |
           (is_compressed(step->to) ? 0 : OP_UNCOMPRESSED_OUTPUT);
}

static void lower_reduce(lowering_t *lowering, share_t share, const plan_step_t *forward)
{
    const tutti_plan_t *plan = lowering->plan;
    const tutti_step_t *step = &share.step->step;

    lowering->forwarded = forward;
    op_t message = find_segments(lowering, share), result = message;
    unsigned flags = (step->flags & TUTTI_STEP_FINAL ? OP_FINAL : 0) | (forward ? OP_FORWARD : 0) |
                     (lowering_compresses(lowering, share.step) ? compression_flags(step) : 0);

    if (!array_reserve(&lowering->operands, (size_t)step->peers.count + 1)) {
        lowering->out_of_memory = true;
        return;
    }
    if (forward) {
        address(lowering, &result, forward->step.peers,
                lowering->target->route_of[plan_peer(plan, forward->step.peers, 0)]);
        emit_addressed(lowering, PHASE_TAKE, result, OP_RESERVE);
    }
    for (int i = 0; i < step->peers.count; i++) {
        int peer = plan_peer(plan, step->peers, i);

        lowering->operands.items[i] =
            (operand_t){plan_peer_index(plan, step->peers, i), accept(lowering, message, peer, i)};
    }
    lowering->operands.items[step->peers.count] = (operand_t){.index = share.step->self};
    lowering->operands.count = (size_t)step->peers.count + (step->from.count > 0);
    qsort(lowering->operands.items, lowering->operands.count, sizeof(operand_t), by_index);

    FOR_EACH_SEGMENT (segment, lowering)
        emit_fold(lowering, segment, share.step->self, flags);
    if (forward)
        emit_addressed(lowering, PHASE_TAKE, result, OP_PUBLISH);
    for (int i = 0; i < step->peers.count; i++)
        release(lowering, message, plan_peer(plan, step->peers, i));
}

/* Of one block: a fold of that alone. */
static void lower_conversion(lowering_t *lowering, const tutti_step_t *step)
{
    program_t *program = lowering->program;
    const block_t *from = placement_block(&lowering->placement, step->from, 0);
    const block_t *to = placement_block(&lowering->placement, step->to, 0);
    bool compresses = is_compressed(step->to);

    if (from->bytes == 0)
        return;
    emit(lowering, compresses ? PHASE_SNAPSHOT : PHASE_TAKE,
         (op_t){.code = OP_FOLD,
                .flags = (uint16_t)compression_flags(step),
                .first = (int32_t)program->inputs.count,
                .count = 1,
                .to = to->location,
                .bytes = (compresses ? from : to)->bytes,
                .limit = (compresses ? from : to)->limit});
    lowering->out_of_memory |= !array_push(&program->inputs, from->location);
    program->widest_fold = MAX(program->widest_fold, 1);
}

/* Who copies a rank's own block is decided here, for every algorithm. */
static void lower_copy(lowering_t *lowering, share_t share)
{
    copier_t copier = lowering->target->copier;
    int self = lowering->plan->rank;

    find_segments(lowering, share);
    FOR_EACH_SEGMENT (segment, lowering) {
        op_t copy = {.code = copier == COPY_BY_EC ? OP_COPY_EC : OP_COPY_MC,
                     .flags = OP_IF_ANY | (segment->streaming ? OP_STREAMING : 0),
                     .from = segment->from,
                     .to = segment->to,
                     .bytes = segment->bytes,
                     .limit = segment->limit};

        if (copier == COPY_BY_LOOPBACK) {
            emit_message(lowering, PHASE_COPY, copy, OP_RECV, self, segment->to);
            emit_message(lowering, PHASE_COPY, copy, OP_SEND, self, segment->from);
        } else {
            emit(lowering, PHASE_COPY, copy);
        }
    }
}

void lower_step(lowering_t *lowering, const plan_step_t *step, const plan_step_t *forward)
{
    tutti_peers_t peers = step->step.peers;
    int from = step->step.from.count, to = step->step.to.count;

    switch (step->step.kind) {
    case TUTTI_STEP_SEND:
        if (!(step->step.flags & TUTTI_STEP_SPREAD)) {
            lower_send(lowering, (share_t){step, 0, from}, peers);
            break;
        }
        for (int i = 0, each = from / peers.count; i < peers.count; i++)
            lower_send(lowering, (share_t){step, i * each, each},
                       (tutti_peers_t){.start = plan_peer(lowering->plan, peers, i), .count = 1});
        break;
    case TUTTI_STEP_RECV:
        for (int i = 0, each = to / peers.count; i < peers.count; i++)
            lower_recv(lowering, (share_t){step, i * each, each},
                       plan_peer(lowering->plan, peers, i));
        break;
    case TUTTI_STEP_REDUCE:
        lower_reduce(lowering, (share_t){step, 0, to}, forward);
        break;
    case TUTTI_STEP_COPY:
        if (is_conversion(&step->step))
            lower_conversion(lowering, &step->step);
        else
            lower_copy(lowering, (share_t){step, 0, to});
        break;
    }
}
