/* Tagged transfers of memory that their transport does not reach, by way of pinned memory.
 *
 * A send counts as done once its copy has joined the queue, and a receive once the copy out of it
 * has. The transfers between two AWAITs fill a bank. There are two banks, so the copies and sends
 * of one turn go on during the next. Where a tile is a single turn, the next tile's sources are
 * also copied ahead, while this one's messages are on the wire. */
#include <sys/param.h>

#include "bridge/state.h"

bool staging_takes(const bridge_t *bridge, const op_t *op)
{
    return !route_reaches(&bridge->interpreter->routes[op->route], bridge->passage->memory) &&
           (bridge->station->queued || bridge->on_device.items[op->from.base]);
}

/* Sends are posted in the order of the program. */
static tutti_status_t pump(const bridge_t *bridge, bank_t *bank)
{
    for (; bank->posted < bank->sends.count; bank->posted++) {
        parcel_t *parcel = &bank->sends.items[bank->posted];

        if (parcel->transfer.bytes > 0)
            TRY(station_passed(bridge->station, &bank->outbound.items[parcel->outbound].mark));
        parcel->route->tl->send(parcel->route->context, &parcel->transfer);
    }
    return TUTTI_OK;
}

tutti_status_t staging_pump(bridge_t *bridge)
{
    TRY(pump(bridge, &bridge->banks[!bridge->bank]));
    return pump(bridge, &bridge->banks[bridge->bank]);
}

static tutti_status_t empty(bridge_t *bridge, bank_t *bank)
{
    TRY(pump(bridge, bank));
    for (; bank->sent < bank->sends.count; bank->sent++) {
        const parcel_t *parcel = &bank->sends.items[bank->sent];

        TRY(awaiting(bridge, parcel->transfer.peer,
                     transfer_poll(parcel->route, &parcel->transfer)));
    }
    TRY(station_passed(bridge->station, &bank->mark));
    bank->outbound.count = bank->sends.count = bank->receives.count = 0;
    bank->used = bank->claimed = bank->posted = bank->sent = bank->landed = 0;
    return TUTTI_OK;
}

/* Transfers must not move once they are posted, so there is room for all before the first. */
static tutti_status_t renew(bridge_t *bridge, bank_t *bank)
{
    size_t most = (size_t)bridge->interpreter->program->transfers;

    TRY(empty(bridge, bank));
    return array_reserve(&bank->outbound, most) && array_reserve(&bank->sends, most) &&
                   array_reserve(&bank->receives, most)
               ? TUTTI_OK
               : out_of_memory();
}

static tutti_status_t take_room(bridge_t *bridge, bank_t *bank, size_t bytes, char **staged)
{
    size_t bank_bytes = bridge->interpreter->program->needs.staged;

    TRY(station_room(bridge->station, ROOM_STAGING, 2 * bank_bytes, staged));
    *staged += (size_t)(bank - bridge->banks) * bank_bytes + bank->used;
    bank->used += roundup(bytes, PROGRAM_ALIGNMENT);
    return TUTTI_OK;
}

static tutti_status_t copy_out(bridge_t *bridge, bank_t *bank, const op_t *op, const char *source,
                               size_t bytes)
{
    outbound_t *outbound = &bank->outbound.items[bank->outbound.count++];

    *outbound = (outbound_t){.source = source, .bytes = bytes};
    TRY(take_room(bridge, bank, bytes, &outbound->staged));
    TRY(station_copy(bridge->station, outbound->staged, TUTTI_MEMORY_HOST, source,
                     memory_at(bridge, op->from), bytes));
    return station_mark(bridge->station, &outbound->mark);
}

/* A message to several peers is copied once. */
static bool repeats(const bank_t *bank, size_t copies, const char *source, size_t bytes)
{
    return copies > 0 && bank->outbound.items[copies - 1].source == source &&
           bank->outbound.items[copies - 1].bytes == bytes;
}

static tutti_status_t stage_send(bridge_t *bridge, bank_t *bank, const op_t *op, parcel_t *parcel)
{
    size_t bytes = parcel->transfer.bytes;

    if (bytes > 0) {
        const char *source = interpreter_locate(bridge->interpreter, op->from);

        if (!repeats(bank, bank->claimed, source, bytes) && bank->claimed++ == bank->outbound.count)
            TRY(copy_out(bridge, bank, op, source, bytes));
        parcel->outbound = bank->claimed - 1;
        parcel->transfer.buffer = bank->outbound.items[parcel->outbound].staged;
    }
    bank->sends.items[bank->sends.count++] = *parcel;
    return unless_waiting(staging_pump(bridge));
}

static tutti_status_t stage_recv(bridge_t *bridge, bank_t *bank, const op_t *op, parcel_t *parcel)
{
    if (parcel->transfer.bytes > 0) {
        char *staged;

        TRY(take_room(bridge, bank, parcel->transfer.bytes, &staged));
        parcel->transfer.buffer = staged;
        parcel->destination = interpreter_locate(bridge->interpreter, op->from);
        parcel->memory = memory_at(bridge, op->from);
    }
    bank->receives.items[bank->receives.count] = *parcel;
    parcel->route->tl->recv(parcel->route->context,
                            &bank->receives.items[bank->receives.count++].transfer);
    return TUTTI_OK;
}

tutti_status_t staging_post(bridge_t *bridge, const op_t *op, size_t bytes)
{
    parcel_t parcel = {.transfer = {.bytes = bytes,
                                    .tag = interpreter_tag_of(bridge->interpreter, op),
                                    .peer = op->peer,
                                    .memory = TUTTI_MEMORY_HOST},
                       .route = &bridge->interpreter->routes[op->route]};

    if (!bridge->bank_open) {
        if (!bridge->fetched_ahead)
            TRY(renew(bridge, &bridge->banks[!bridge->bank]));
        bridge->bank = !bridge->bank;
        bridge->bank_open = true;
        bridge->fetched_ahead = false;
    }
    TRY((op->code == OP_SEND ? stage_send : stage_recv)(bridge, &bridge->banks[bridge->bank], op,
                                                        &parcel));
    interpreter_count_in_window(bridge->interpreter, op, bytes);
    return TUTTI_OK;
}

/* Makes just the copies that stage_send would make in the next tile, in the same order. */
static tutti_status_t fetch_ahead(bridge_t *bridge)
{
    const interpreter_t *interpreter = bridge->interpreter;
    const program_t *program = interpreter->program;
    size_t position = interpreter->position + program->stride;
    bank_t *bank = &bridge->banks[!bridge->bank];

    if (bridge->fetched_ahead || !program->needs.sends_only_inputs || !bridge->station->queued ||
        interpreter->pass + 1 >= program->tiles)
        return TUTTI_OK;
    TRY(renew(bridge, bank));
    bridge->fetched_ahead = true;
    for (const op_t *op = program->ops.items; op->code != OP_AWAIT; op++) {
        size_t bytes = op->code == OP_SEND ? op_bytes_at(op, position) : 0;

        if (bytes == 0 || !staging_takes(bridge, op))
            continue;

        const char *source = interpreter_locate(interpreter, op->from) + program->stride;
        if (!repeats(bank, bank->outbound.count, source, bytes))
            TRY(copy_out(bridge, bank, op, source, bytes));
    }
    return TUTTI_OK;
}

tutti_status_t staging_await(bridge_t *bridge)
{
    bank_t *bank = &bridge->banks[bridge->bank];

    if (!bridge->bank_open)
        return TUTTI_OK;
    TRY(unless_waiting(staging_pump(bridge)));
    TRY(unless_waiting(fetch_ahead(bridge)));
    bridge->awaited = -1;
    for (; bank->landed < bank->receives.count; bank->landed++) {
        const parcel_t *parcel = &bank->receives.items[bank->landed];
        const tutti_transfer_t *transfer = &parcel->transfer;

        TRY(awaiting(bridge, transfer->peer, transfer_poll(parcel->route, transfer)));
        TRY(station_copy(bridge->station, parcel->destination, parcel->memory, transfer->buffer,
                         TUTTI_MEMORY_HOST, transfer->bytes));
    }
    bridge->bank_open = false;
    return bank->receives.count > 0 ? station_mark(bridge->station, &bank->mark) : TUTTI_OK;
}

tutti_status_t staging_finish(bridge_t *bridge)
{
    bridge->fetched_ahead = false;
    TRY(empty(bridge, &bridge->banks[!bridge->bank]));
    return empty(bridge, &bridge->banks[bridge->bank]);
}

void staging_end(bridge_t *bridge)
{
    for (bank_t *bank = bridge->banks; bank != bridge->banks + COUNT_OF(bridge->banks); bank++) {
        for (size_t i = 0; i < bank->outbound.count; i++)
            station_unmark(bridge->station, &bank->outbound.items[i].mark);
        station_unmark(bridge->station, &bank->mark);
        free(bank->outbound.items);
        free(bank->sends.items);
        free(bank->receives.items);
    }
}
