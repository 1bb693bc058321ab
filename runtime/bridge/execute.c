/* Runs a program's operations at a station. On a device, copies and folds only join the queue. The
 * rank waits for the queue where another is about to see the result, and at the end. */
#include <sys/param.h>

#include "bridge/state.h"

enum { MOST_POLLS = 16, EXPORTS_CHECKED_BY_A_CALL = 4 };

static const passage_t all_on_host = {.memory = TUTTI_MEMORY_HOST};

static tutti_status_t copy(bridge_t *bridge, const op_t *op, size_t bytes)
{
    station_t *station = bridge->station;
    tutti_memory_t to_memory = memory_at(bridge, op->to), from_memory = memory_at(bridge, op->from);
    bool on_host = to_memory == TUTTI_MEMORY_HOST && from_memory == TUTTI_MEMORY_HOST;

    if (bridge->exposed.start && interpreter_locate(bridge->interpreter, op->to) ==
                                     interpreter_locate(bridge->interpreter, op->from))
        return TUTTI_OK; /* a peer has answered in place */
    if (bytes == 0 || (on_host && !station->queued))
        return interpreter_execute(bridge->interpreter, op, bytes);

    char *to = interpreter_locate(bridge->interpreter, op->to);
    const char *from = interpreter_locate(bridge->interpreter, op->from);

    if (op->code != OP_COPY_EC || !station->queued || on_host || to_memory != from_memory)
        return station_copy(station, to, to_memory, from, from_memory, bytes);
    station->unmarked = true;
    return station->ec->copy(station->ec_context, to, from, bytes, 0);
}

static tutti_memory_t native_memory(const bridge_t *bridge)
{
    return bridge->station->queued ? bridge->passage->memory : TUTTI_MEMORY_HOST;
}

/* Room for the nth operand of a fold, where the executor reaches it. */
static tutti_status_t stand_in(bridge_t *bridge, const op_t *op, int nth, char **memory)
{
    TRY(station_room(bridge->station, ROOM_FOLD, bridge->interpreter->program->needs.folded,
                     memory));
    *memory += (size_t)nth * roundup(op->bytes, PROGRAM_ALIGNMENT);
    return TUTTI_OK;
}

static tutti_status_t fold(bridge_t *bridge, const op_t *op, size_t bytes)
{
    interpreter_t *interpreter = bridge->interpreter;
    station_t *station = bridge->station;
    tutti_memory_t native = native_memory(bridge), output_memory = memory_at(bridge, op->to);
    tutti_fold_t work = interpreter_fold_of(interpreter, op, bytes);
    void *output = work.output, *slot = station->queued ? work.second_output : NULL;
    char *room;

    for (int i = 0; i < op->count; i++) {
        tutti_memory_t memory =
            memory_at(bridge, interpreter->program->inputs.items[op->first + i]);

        if (memory == native)
            continue;
        TRY(stand_in(bridge, op, i, &room));
        TRY(station_copy(station, room, native, work.inputs[i], memory, bytes));
        interpreter->inputs.items[i] = room;
    }
    if (output_memory != native) {
        TRY(stand_in(bridge, op, op->count, &room));
        work.output = room;
    }
    if (slot)
        work.second_output = NULL;
    if (bridge->passage == &bridge->shared)
        work.second_output = shared_answer_with_fold(bridge, op);
    station->unmarked = true;
    TRY(interpreter->kernel(station->ec_context, &work));
    if (output_memory != native)
        TRY(station_copy(station, output, output_memory, work.output, native, bytes));
    return slot ? station_copy(station, slot, TUTTI_MEMORY_HOST, work.output, native, bytes)
                : TUTTI_OK;
}

static tutti_status_t post(bridge_t *bridge, const op_t *op, size_t bytes)
{
    if (staging_takes(bridge, op))
        return staging_post(bridge, op, bytes);
    TRY(station_settle(bridge->station));
    interpreter_post(bridge->interpreter, op, bytes, memory_at(bridge, op->from));
    return TUTTI_OK;
}

/* An operation that is the same on every station, and may wait for a peer. */
static tutti_status_t as_on_host(bridge_t *bridge, const op_t *op, size_t bytes)
{
    tutti_status_t status = interpreter_execute(bridge->interpreter, op, bytes);

    if (status != TUTTI_OK)
        bridge->awaited = interpreter_awaited_by(bridge->interpreter, op);
    return status;
}

static tutti_status_t execute(bridge_t *bridge, const op_t *op, size_t bytes)
{
    if (op->code == OP_PUBLISH || op->code == OP_LEND || op->code == OP_SEND)
        TRY(borrower_vouch(bridge));
    switch ((opcode_t)op->code) {
    case OP_RESERVE:
        return as_on_host(bridge, op, bytes);
    case OP_PUBLISH:
        TRY(station_settle(bridge->station));
        return as_on_host(bridge, op, bytes);
    case OP_LEND:
        return lender_lend(bridge, op, bytes);
    case OP_RECLAIM:
        return lender_reclaim(bridge);
    case OP_PEEK:
        return borrower_peek(bridge, op, bytes);
    case OP_RELEASE:
        borrower_finish(bridge, op->peer);
        return bridge->station->queued ? TUTTI_OK : unless_waiting(borrower_release(bridge));
    case OP_SEND:
    case OP_RECV:
        return post(bridge, op, bytes);
    case OP_AWAIT:
        TRY(staging_await(bridge));
        return as_on_host(bridge, op, bytes);
    case OP_MOVE:
    case OP_COPY_MC:
    case OP_COPY_EC:
        return copy(bridge, op, bytes);
    case OP_FOLD:
        return bytes > 0 ? fold(bridge, op, bytes) : TUTTI_OK;
    case OP_TILE:
        break;
    }
    return TUTTI_OK;
}

/* Whatever a rank waits for, it goes on with all that other ranks may be waiting for. */
static tutti_status_t meanwhile(bridge_t *bridge, tutti_status_t status)
{
    static tutti_status_t (*const duties[])(bridge_t *) = {notes_exchange, lender_serve,
                                                           staging_pump, borrower_release};
    int awaited = bridge->awaited;

    for (size_t i = 0; status == TUTTI_IN_PROGRESS && i < COUNT_OF(duties); i++) {
        bridge->awaited = -1;
        TRY(unless_waiting(duties[i](bridge)));
    }
    bridge->awaited = awaited;
    return status;
}

static tutti_status_t perform(void *context, const op_t *op, size_t bytes)
{
    bridge_t *bridge = context;

    bridge->awaited = -1;
    return meanwhile(bridge, execute(bridge, op, bytes));
}

static tutti_status_t finish(bridge_t *bridge)
{
    bridge->awaited = -1;
    TRY(borrower_release(bridge));
    TRY(staging_finish(bridge));
    TRY(station_settle(bridge->station));
    imports_unpin(&bridge->imports);
    bridge->exposed.start = NULL;
    return TUTTI_OK;
}

tutti_status_t bridge_advance(bridge_t *bridge)
{
    bridge->interpreter->polls = MIN(bridge->interpreter->polls, MOST_POLLS);
    if (!bridge->finishing)
        TRY(interpreter_advance_with(bridge->interpreter, perform, bridge));
    bridge->finishing = true;
    return meanwhile(bridge, finish(bridge));
}

int bridge_awaited(const bridge_t *bridge)
{
    return bridge->awaited;
}

static tutti_status_t take_call(bridge_t *bridge, const passage_t *passage,
                                const program_t *program)
{
    bridge->station = passage->station ? passage->station : &bridge->host;
    bridge->passage = passage;
    bridge->finishing = false;
    bridge->awaited = -1;
    if (!array_reserve(&bridge->on_device, (size_t)program->bases))
        return out_of_memory();

    bool *on_device = memset(bridge->on_device.items, 0, (size_t)program->bases * sizeof(bool));

    on_device[BASE_SRC] = is_on_device(&passage->allocations[BASE_SRC]);
    on_device[BASE_DST] = is_on_device(&passage->allocations[BASE_DST]);
    on_device[BASE_SCRATCH] = bridge->station->queued;
    TRY(notes_exchange(bridge));
    return lender_sweep(bridge, EXPORTS_CHECKED_BY_A_CALL);
}

tutti_status_t bridge_start(bridge_t *bridge, const passage_t *passage, const program_t *program,
                            const void *src, void *dst, tutti_kernel_fn kernel, uint64_t signature)
{
    interpreter_t *interpreter = bridge->interpreter;
    char *scratch;

    TRY(take_call(bridge, passage->station ? passage : &all_on_host, program));

    bool lends_scratch = bridge->station->queued || passage == &bridge->shared;
    TRY(interpreter_prepare(interpreter, program, !lends_scratch));
    scratch = interpreter->scratch;
    if (lends_scratch)
        TRY(station_room(bridge->station, bridge->station->queued ? ROOM_SCRATCH : ROOM_SHARED,
                         program_scratch_bytes(program), &scratch));
    interpreter_start(interpreter, program, src, dst, scratch, kernel, signature);
    return TUTTI_OK;
}

tutti_status_t bridge_adopt(bridge_t *bridge)
{
    return take_call(bridge, &all_on_host, bridge->interpreter->program);
}
