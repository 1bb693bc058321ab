/* Lends a buffer in place of its bytes. The message is only a reference. A reader that has not
 * mapped the allocation asks for its handle, and one that cannot map it asks for the bytes, so
 * neither rank needs to know beforehand what memory the other has. The lender can always answer,
 * since it stays in the turn until every reader has released the message. */
#include <sys/param.h>

#include "bridge/state.h"

/* ---- Lending ---- */

static const tutti_allocation_t *allocation_at(const bridge_t *bridge, place_t place)
{
    int room = bridge->station->queued ? ROOM_SCRATCH : ROOM_SHARED;

    return place.base == BASE_SCRATCH ? &bridge->station->rooms[room].allocation
                                      : &bridge->passage->allocations[place.base];
}

static bool can_export(const bridge_t *bridge, const tutti_allocation_t *allocation)
{
    const station_t *station = bridge->station;

    return allocation->exportable && station->mc->export_memory &&
           (station->queued ? is_on_device(allocation) : bridge->passage == &bridge->shared);
}

/* On a device, what cannot be exported is lent as a copy that can. */
static tutti_status_t make_loan(bridge_t *bridge, const op_t *op, size_t bytes)
{
    station_t *station = bridge->station;
    loan_t loan = {op,
                   interpreter_locate(bridge->interpreter, op->from),
                   bytes,
                   interpreter_tag_of(bridge->interpreter, op),
                   memory_at(bridge, op->from),
                   *allocation_at(bridge, op->from)};

    if (station->queued && !can_export(bridge, &loan.allocation)) {
        char *copy;

        TRY(station_room(station, ROOM_LEND, bridge->interpreter->program->needs.lent, &copy));
        copy += bridge->lend_room_used;
        bridge->lend_room_used += roundup(bytes, PROGRAM_ALIGNMENT);
        TRY(station_copy(station, copy, bridge->passage->memory, loan.start, loan.memory, bytes));
        loan.start = copy;
        loan.memory = bridge->passage->memory;
        loan.allocation = station->rooms[ROOM_LEND].allocation;
    }
    return array_push(&bridge->loans, loan) ? TUTTI_OK : out_of_memory();
}

static tutti_status_t reserve(bridge_t *bridge, const op_t *op, size_t bytes, void **slot)
{
    const route_t *route = &bridge->interpreter->routes[op->route];

    *slot = route->tl->lending.reserve(route->context, readers_of(bridge, op), op->count, bytes);
    return *slot ? TUTTI_OK
                 : awaiting(bridge, route->tl->lending.creditor(route->context), TUTTI_IN_PROGRESS);
}

static void publish(const bridge_t *bridge, const op_t *op, uint64_t flag)
{
    const route_t *route = &bridge->interpreter->routes[op->route];

    route->tl->lending.publish(route->context, interpreter_tag_of(bridge->interpreter, op) | flag);
}

static tutti_status_t lend_by_value(bridge_t *bridge, const op_t *op, size_t bytes)
{
    void *slot;

    TRY(reserve(bridge, op, bytes, &slot));
    if (bytes > 0)
        TRY(station_copy(bridge->station, slot, TUTTI_MEMORY_HOST,
                         interpreter_locate(bridge->interpreter, op->from),
                         memory_at(bridge, op->from), bytes));
    publish(bridge, op, 0);
    return TUTTI_OK;
}

static tutti_status_t answer_in_place(bridge_t *bridge, const op_t *op, size_t bytes)
{
    void *slot;

    TRY(shared_answer(bridge, op, bytes));
    TRY(reserve(bridge, op, 0, &slot));
    publish(bridge, op, ANSWER_TAG);
    shared_drop_invitations(bridge, op);
    return TUTTI_OK;
}

tutti_status_t lender_lend(bridge_t *bridge, const op_t *op, size_t bytes)
{
    if (shared_is_invited(bridge, op))
        return answer_in_place(bridge, op, bytes);
    shared_drop_invitations(bridge, op);
    if (bytes == 0 || (!bridge->station->queued && !bridge->interpreter->program->outgrows_slots &&
                       !can_export(bridge, allocation_at(bridge, op->from))))
        return lend_by_value(bridge, op, bytes);
    if (bridge->loans.count == bridge->loans_published)
        TRY(make_loan(bridge, op, bytes));

    const loan_t *loan = &bridge->loans.items[bridge->loans_published];
    const tutti_allocation_t *allocation = &loan->allocation;
    reference_t reference = {(uintptr_t)allocation->base,
                             allocation->bytes,
                             allocation->id,
                             (uintptr_t)loan->start - (uintptr_t)allocation->base,
                             (uint32_t)bridge->loans_published,
                             .memory =
                                 can_export(bridge, allocation) ? loan->memory : TUTTI_MEMORY_AUTO};
    void *slot;

    TRY(station_settle(bridge->station));
    if (bridge->passage == &bridge->shared)
        TRY(shared_expose(bridge, loan, &reference));
    TRY(reserve(bridge, op, sizeof reference, &slot));
    memcpy(slot, &reference, sizeof reference);
    publish(bridge, op, REFERENCE_TAG);
    bridge->loans_published++;
    return TUTTI_OK;
}

tutti_status_t lender_reclaim(bridge_t *bridge)
{
    for (; bridge->loans_returned < bridge->loans.count; bridge->loans_returned++) {
        const op_t *op = bridge->loans.items[bridge->loans_returned].op;
        const route_t *route = &bridge->interpreter->routes[op->route];

        for (const int *reader = readers_of(bridge, op), *end = reader + op->count; reader != end;
             reader++)
            if (!route->tl->lending.returned(route->context, *reader))
                return awaiting(bridge, *reader, TUTTI_IN_PROGRESS);
    }
    TRY(lender_serve(bridge));
    bridge->loans.count = bridge->loans_published = bridge->loans_returned = 0;
    bridge->lend_room_used = 0;
    return TUTTI_OK;
}

/* ---- Exports ---- */

static tutti_status_t check_export(const bridge_t *bridge, const export_t *export, bool *ended)
{
    const station_t *exporter = export->exporter;
    tutti_allocation_t now = {0};

    *ended = false;
    TRY(exporter->mc->classify(exporter->mc_context, export->base, &now));
    if (now.base == export->base && now.id == export->origin.id)
        return TUTTI_OK;

    /* A peer whose notes have piled up is told on a later round. */
    tutti_status_t status = notes_try(bridge, export->origin.peer,
                                      &(note_t){NOTE_GONE, 0, export->origin, {.descriptor = -1}});
    *ended = status == TUTTI_OK;
    return unless_waiting(status);
}

/* No driver says when memory is freed, so the exports are looked up again, by turns. */
tutti_status_t lender_sweep(bridge_t *bridge, size_t most)
{
    for (size_t left = MIN(most, bridge->exports.count); left > 0; left--) {
        size_t at = bridge->next_export % bridge->exports.count;
        export_t *export = &bridge->exports.items[at];
        bool ended;

        TRY(check_export(bridge, export, &ended));
        if (ended)
            memmove(export, export + 1, (--bridge->exports.count - at) * sizeof *export);
        bridge->next_export = at + !ended;
    }
    return TUTTI_OK;
}

static tutti_status_t remember_export(bridge_t *bridge, const export_t *export)
{
    for (size_t i = 0; i < bridge->exports.count; i++) {
        const export_t *old = &bridge->exports.items[i];

        if (memcmp(&old->origin, &export->origin, sizeof old->origin) == 0)
            return TUTTI_OK;
    }
    return array_push(&bridge->exports, *export) ? TUTTI_OK : out_of_memory();
}

/* A peer that maps something new first hears of all that it can unmap. */
static tutti_status_t hand_over(bridge_t *bridge, int peer, const loan_t *loan)
{
    const tutti_allocation_t *allocation = &loan->allocation;
    station_t *station = bridge->station;
    note_t note = {
        NOTE_HANDLE,
        0,
        {peer, loan->memory, (uintptr_t)allocation->base, allocation->bytes, allocation->id},
        {.descriptor = -1}};

    TRY(lender_sweep(bridge, SIZE_MAX));
    TRY(remember_export(bridge, &(export_t){station, allocation->base, note.origin}));

    tutti_status_t status =
        station->mc->export_memory(station->mc_context, allocation, &note.handle);
    if (status == TUTTI_ERR_UNSUPPORTED) {
        tutti_log(TUTTI_LOG_INFO, "rank %d's memory will go by way of the host: %s",
                  bridge->params.rank, tutti_last_error());
        note.kind = NOTE_NO_HANDLE;
    } else if (status != TUTTI_OK) {
        return status;
    }
    return notes_send(bridge, peer, &note);
}

/* ---- Answering ---- */

tutti_status_t lender_answer(bridge_t *bridge, const letter_t *letter)
{
    if (letter->note.loan >= bridge->loans_published)
        return tutti_fail(TUTTI_ERR_SYSTEM, "rank %d asks about a buffer that is not lent to it",
                          letter->peer);
    if (letter->note.kind == NOTE_ASK_HANDLE)
        return hand_over(bridge, letter->peer, &bridge->loans.items[letter->note.loan]);
    return array_push(&bridge->wanted, *letter) ? TUTTI_OK : out_of_memory();
}

static tutti_status_t prepare_to_serve(bridge_t *bridge, int peer, const loan_t *loan)
{
    char *bytes = (char *)loan->start;

    if (loan->memory != TUTTI_MEMORY_HOST) {
        TRY(station_room(bridge->station, ROOM_SERVED,
                         bridge->interpreter->program->needs.longest_loan, &bytes));
        TRY(station_copy(bridge->station, bytes, TUTTI_MEMORY_HOST, loan->start, loan->memory,
                         loan->bytes));
        TRY(station_mark(bridge->station, &bridge->serving.mark));
    }
    bridge->serving.transfer =
        (tutti_transfer_t){bytes, loan->bytes, loan->tag, peer, .memory = TUTTI_MEMORY_HOST};
    bridge->serving.copied = true;
    return TUTTI_OK;
}

/* One at a time will do, since whoever asks has posted its receive. */
tutti_status_t lender_serve(bridge_t *bridge)
{
    while (bridge->wanted.count > 0) {
        letter_t *first = bridge->wanted.items;
        const route_t *route = route_to(bridge, first->peer);

        if (!bridge->serving.copied)
            TRY(prepare_to_serve(bridge, first->peer, &bridge->loans.items[first->note.loan]));
        TRY(station_passed(bridge->station, &bridge->serving.mark));
        if (!bridge->serving.posted)
            route->tl->send(route->context, &bridge->serving.transfer);
        bridge->serving.posted = true;
        TRY(awaiting(bridge, first->peer, transfer_poll(route, &bridge->serving.transfer)));
        bridge->serving.copied = bridge->serving.posted = false;
        memmove(first, first + 1, --bridge->wanted.count * sizeof *first);
    }
    return TUTTI_OK;
}
