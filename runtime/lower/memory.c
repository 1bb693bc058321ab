/* Rewrites a program for the memory that it runs on.
 *
 * On a device, copies and folds only join the queue, so a fence comes before whatever lets another
 * see their results; by slot it sends only empty messages. What the EC or the peers do not reach
 * goes by way of a bounce buffer, and what a route does not reach is staged. Where the host does
 * the work on device memory, its copies to and from there are loopbacks. */
#include "lower/passes.h"

#define NO_MARKER SIZE_MAX

typedef struct {
    program_t *program;
    program_memory_t memory;
    op_list_t ops;
    size_t marker; /* the OP_TILE that governs what is emitted now */
    bool fenced;   /* no work has been queued since the last fence */
    bool peeks;    /* the program does, somewhere */
    size_t bounce_end;

    bool staging;         /* this round has its bank */
    size_t staged_end;    /* in that */
    int32_t entries;      /* likewise */
    op_t last_send;       /* the latest staged one, while only sends have followed it */
    bool stages_ahead;    /* each tile's sources are staged during the tile before, */
    op_list_t next_tiles; /* by these operations */
    bool out_of_memory;
} pass_t;

static bool on_device(const pass_t *pass, location_t location)
{
    return location.base <= BASE_DST ? pass->memory.on_device >> location.base & 1
                                     : pass->memory.queued && location.base != BASE_SLOT;
}

static bool is_staged(const pass_t *pass, const op_t *op)
{
    return pass->memory.queued && !(pass->memory.reached_by >> op->route & 1);
}

/* ---- Emitting ---- */

static void emit(pass_t *pass, op_t op)
{
    pass->out_of_memory |= !array_push(&pass->ops, op);
    if (pass->marker != NO_MARKER && !pass->out_of_memory)
        pass->ops.items[pass->marker].count++;
}

static void emit_queued(pass_t *pass, op_t op)
{
    emit(pass, op);
    pass->fenced = false;
}

/* What came before may be left out in some passes, and so may its fence. */
static void emit_marker(pass_t *pass, op_t marker)
{
    marker.count = 0;
    pass->marker = NO_MARKER;
    emit_queued(pass, marker);
    pass->marker = pass->ops.count - 1;
}

static void emit_all(pass_t *pass, const op_t *ops, size_t count)
{
    for (size_t i = 0; i < count; i++)
        emit(pass, ops[i]);
}

static void emit_fence(pass_t *pass, int32_t round)
{
    if (pass->memory.queued && !pass->fenced)
        emit(pass, (op_t){OP_FENCE, .round = round});
    pass->fenced = true;
}

/* ---- Copies and folds ---- */

static void lower_copy(pass_t *pass, op_t copy)
{
    bool from_device = on_device(pass, copy.from), to_device = on_device(pass, copy.to);

    if (pass->memory.queued) {
        copy.code = copy.code == OP_COPY_EC && from_device && to_device ? OP_DEVICE_COPY_EC
                                                                        : OP_DEVICE_COPY_MC;
    } else if (from_device || to_device) {
        copy.code = OP_LOOPBACK;
        copy.flags |= (from_device ? OP_FROM_DEVICE : 0) | (to_device ? OP_TO_DEVICE : 0);
    }
    emit_queued(pass, copy);
}

static void copy_for(pass_t *pass, const op_t *op, location_t from, location_t to)
{
    lower_copy(pass, (op_t){OP_MOVE, .round = op->round, .from = from, .to = to, .bytes = op->bytes,
                            .limit = op->limit});
}

static location_t take_bounce(pass_t *pass, const op_t *op)
{
    location_t location = {BASE_BOUNCE, pass->bounce_end};

    pass->bounce_end += roundup(op->bytes, PROGRAM_ALIGNMENT);
    pass->program->bounce_bytes = MAX(pass->program->bounce_bytes, pass->bounce_end);
    return location;
}

/* Of the messages that a fold reads, whose peeks come just before it. */
static void emit_uploads(pass_t *pass, const op_t *fold)
{
    size_t end = 0;

    for (const op_t *peek = fold; peek != pass->program->ops.items && (--peek)->code == OP_PEEK;) {
        op_t upload = *peek;

        upload.code = OP_UPLOAD;
        upload.from = (location_t){0, end};
        emit_queued(pass, upload);
        end += roundup(peek->bytes, PROGRAM_ALIGNMENT);
    }
    pass->program->upload_bytes = MAX(pass->program->upload_bytes, end);
}

/* Work runs in order, so a fold's bounce buffers are free again once it is emitted. */
static void lower_fold(pass_t *pass, const op_t *op)
{
    bool queued = pass->memory.queued;
    location_t *inputs = pass->program->inputs.items + op->first;
    size_t lent_end = pass->bounce_end;
    op_t fold = *op;

    if (queued)
        emit_uploads(pass, op);
    for (int i = 0; i < op->count; i++) {
        if (on_device(pass, inputs[i]) != queued) {
            location_t bounce = take_bounce(pass, op);

            copy_for(pass, op, inputs[i], bounce);
            inputs[i] = bounce;
        }
    }
    if (on_device(pass, op->to) != queued)
        fold.to = take_bounce(pass, op);
    fold.code = queued ? OP_DEVICE_FOLD : OP_FOLD;
    emit_queued(pass, fold);
    if (!same_location(fold.to, op->to))
        copy_for(pass, op, fold.to, op->to);
    pass->bounce_end = lent_end;
}

static void lower_lend(pass_t *pass, op_t lend)
{
    if (pass->memory.queued && lend.from.base <= BASE_DST &&
        !(pass->memory.mappable >> lend.from.base & 1)) {
        location_t bounce = take_bounce(pass, &lend);

        copy_for(pass, &lend, lend.from, bounce);
        lend.from = bounce;
    }
    emit_fence(pass, lend.round);
    emit(pass, lend);
}

/* A message that only moves, in one piece, needs no other place on its way. A release follows every
 * peek, so the operation after it exists. */
static void read_into_place(const pass_t *pass, op_t *peek)
{
    op_t *move = peek + 1;

    if (pass->memory.type != 0 || move->code != OP_MOVE || !same_location(move->from, peek->to) ||
        move->bytes != peek->bytes || (pass->program->tiles > 1 && move->limit != peek->limit))
        return;
    peek->flags |= OP_READ_TO;
    peek->from = move->to;
    move->code = OP_STORE;
}

/* ---- Staging ---- */

/* Whether a tile has one round of tagged transfers, which sends the caller's bytes as they came. */
static bool can_stage_ahead(const pass_t *pass)
{
    const program_t *program = pass->program;
    bool stages = false;
    int awaits = 0;

    for (const op_t *op = program->ops.items; op != program->ops.items + program->ops.count; op++) {
        if (op->code == OP_SEND && (op->round > 0 || op->from.base > BASE_DST))
            return false;
        stages |= op->code == OP_SEND && is_staged(pass, op);
        awaits += op->code == OP_AWAIT;
    }
    return stages && awaits == 1 && program->depth == 1 && program->tiles > 1;
}

static void emit_staging(pass_t *pass, op_t op)
{
    if (pass->stages_ahead)
        pass->out_of_memory |= !array_push(&pass->next_tiles, op);
    else
        emit_queued(pass, op);
}

/* The switch is made in every pass, whichever of the round's tiles exist. */
static void take_bank(pass_t *pass, int32_t round)
{
    size_t marker = pass->marker;

    pass->marker = NO_MARKER;
    emit_staging(pass, (op_t){OP_SWITCH_BANKS, .round = round});
    if (marker != NO_MARKER && !pass->out_of_memory)
        emit_marker(pass, pass->ops.items[marker]);
    pass->staging = true;
    pass->staged_end = 0;
    pass->entries = 0;
}

/* A message to several peers is copied once. What was read from peers must be sound by then. */
static void lower_staged(pass_t *pass, op_t op)
{
    program_t *program = pass->program;
    const op_t *last = &pass->last_send;
    bool sends = op.code == OP_SEND;

    if (!pass->staging)
        take_bank(pass, op.round);

    bool repeats = sends && last->code == OP_SEND_STAGED && same_location(op.from, last->from) &&
                   op.bytes == last->bytes && op.limit == last->limit;

    op.to = repeats ? last->to : (location_t){0, pass->staged_end};
    op.count = pass->entries++;
    pass->staged_end += repeats ? 0 : roundup(op.bytes, PROGRAM_ALIGNMENT);
    program->staged_bytes = MAX(program->staged_bytes, pass->staged_end);
    program->staged_entries = MAX(program->staged_entries, (size_t)pass->entries);
    if (sends && !repeats) {
        if (pass->peeks && !pass->stages_ahead)
            emit(pass, (op_t){OP_FENCE_IF_HELD, .round = op.round, .peer = ANY_PEER});
        op.code = OP_STAGE;
        emit_staging(pass, op);
    }
    op.code = sends ? OP_SEND_STAGED : OP_RECV_STAGED;
    emit(pass, op);
    pass->last_send = op;
}

static void lower_transfer(pass_t *pass, op_t op)
{
    if (is_staged(pass, &op)) {
        lower_staged(pass, op);
        return;
    }
    op.flags |= on_device(pass, op.from) ? OP_FROM_DEVICE : 0;
    emit_fence(pass, op.round);
    emit(pass, op);
}

static void lower_await(pass_t *pass, op_t await)
{
    if (pass->stages_ahead) {
        emit_marker(pass, (op_t){OP_TILE, .round = await.round, .first = -1});
        emit_all(pass, pass->next_tiles.items, pass->next_tiles.count);
        emit_marker(pass, (op_t){OP_TILE, .round = await.round});
        pass->marker = NO_MARKER;
    }
    if (pass->staging)
        emit_queued(pass, (op_t){OP_UNSTAGE, .round = await.round});
    emit(pass, await);
    pass->staging = false;
}

/* ---- The whole ---- */

static void lower_op(pass_t *pass, const op_t *op)
{
    bool queued = pass->memory.queued;

    switch (op->code) {
    case OP_MOVE:
    case OP_COPY_MC:
    case OP_COPY_EC:
        return lower_copy(pass, *op);
    case OP_FOLD:
        return lower_fold(pass, op);
    case OP_LEND:
        return lower_lend(pass, *op);
    case OP_SEND:
    case OP_RECV:
        return lower_transfer(pass, *op);
    case OP_AWAIT:
        return lower_await(pass, *op);
    case OP_RECLAIM:
        pass->bounce_end = 0;
        break;
    case OP_PEEK: /* only a peer's oldest message can be seen */
        if (queued)
            emit(pass, (op_t){OP_FENCE_IF_HELD, .round = op->round, .peer = op->peer});
        break;
    default:
        break;
    }

    op_t kept = *op;
    kept.code = queued && op->code == OP_RELEASE ? OP_RELEASE_LATER : op->code;
    emit(pass, kept);
}

static void lower_ops(pass_t *pass)
{
    const op_t *end = pass->program->ops.items + pass->program->ops.count, *last_governed = NULL;

    for (const op_t *op = pass->program->ops.items; op != end; op++) {
        if (op->code != OP_SEND)
            pass->last_send = (op_t){0};
        if (op->code == OP_TILE) {
            emit_marker(pass, *op);
            last_governed = op + op->count;
        } else {
            lower_op(pass, op);
        }
        if (op == last_governed)
            pass->marker = NO_MARKER;
    }
}

/* Two switches leave both banks empty. */
static void emit_epilogue(pass_t *pass, int32_t round)
{
    emit_marker(pass, (op_t){OP_LAST, .round = round});
    emit_fence(pass, round);
    for (int bank = 0; bank < 2 && pass->program->staged_entries > 0; bank++)
        emit(pass, (op_t){OP_SWITCH_BANKS, .round = round});
    emit(pass, (op_t){OP_UNPIN, .round = round});
}

/* The first tile has none before it to stage its sources. */
static void prepend_prologue(pass_t *pass)
{
    op_list_t body = pass->ops;

    pass->ops = (op_list_t){0};
    emit_marker(pass, (op_t){.code = OP_FIRST});
    emit_all(pass, pass->next_tiles.items, pass->next_tiles.count);
    pass->marker = NO_MARKER;
    emit_all(pass, body.items, body.count);
    free(body.items);
}

bool lower_for_memory(program_t *program)
{
    pass_t pass = {program, program->memory, .marker = NO_MARKER};
    int32_t last_round = 0;

    for (size_t i = 0; i < program->ops.count; i++) {
        op_t *op = &program->ops.items[i];

        if (op->code == OP_PEEK)
            read_into_place(&pass, op);
        pass.peeks |= op->code == OP_PEEK;
        last_round = MAX(last_round, op->round);
    }
    pass.stages_ahead = can_stage_ahead(&pass);
    lower_ops(&pass);
    emit_epilogue(&pass, last_round);
    if (pass.stages_ahead)
        prepend_prologue(&pass);
    free(pass.next_tiles.items);
    free(program->ops.items);
    program->ops = pass.ops;
    return !pass.out_of_memory;
}
