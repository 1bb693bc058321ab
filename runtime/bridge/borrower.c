/* Reads lent messages, be they bytes or references, and releases them once they have been read. */
#include "bridge/state.h"

static borrowing_t *borrowing_from(const bridge_t *bridge, int peer)
{
    for (size_t i = bridge->borrowings.count; i > 0; i--)
        if (bridge->borrowings.items[i - 1].peer == peer)
            return &bridge->borrowings.items[i - 1];
    return NULL;
}

/* A call maps only what its own station can use, so one on host memory never opens a driver. */
static const station_t *importer_of(const bridge_t *bridge, uint32_t memory)
{
    const station_t *station = memory == TUTTI_MEMORY_HOST ? &bridge->host : bridge->station;

    return station->mc->memory == memory && station->mc->import_memory ? station : NULL;
}

static tutti_status_t ask(bridge_t *bridge, int peer, const reference_t *reference, asked_t what)
{
    note_t note = {what == ASKED_HANDLE ? NOTE_ASK_HANDLE : NOTE_ASK_BYTES, reference->loan,
                   .handle.descriptor = -1};

    bridge->asked = what;
    return notes_send(bridge, peer, &note);
}

tutti_status_t borrower_map(bridge_t *bridge, const letter_t *letter)
{
    const origin_t *origin = &letter->note.origin;
    const station_t *importer = importer_of(bridge, origin->memory);

    if (!importer || bridge->asked != ASKED_HANDLE)
        return tutti_fail(TUTTI_ERR_SYSTEM, "rank %d sent a handle unasked", letter->peer);
    return imports_add(&bridge->imports, origin, importer->mc, importer->mc_context,
                       letter->note.kind == NOTE_HANDLE ? &letter->note.handle : NULL);
}

/* `*mapped` is NULL if the memory is out of reach. */
static tutti_status_t map(bridge_t *bridge, int peer, const reference_t *reference, char **mapped)
{
    const station_t *importer = importer_of(bridge, reference->memory);
    origin_t origin = {peer, reference->memory, reference->base, reference->bytes, reference->id};

    *mapped = NULL;
    if (!importer || bridge->asked == ASKED_BYTES)
        return TUTTI_OK;

    const import_t *entry = imports_find(&bridge->imports, &origin, importer->mc_context);
    if (!entry && bridge->asked == ASKED_NOTHING) {
        bridge->imports.statistics.misses++;
        TRY(ask(bridge, peer, reference, ASKED_HANDLE));
    }
    if (!entry)
        return awaiting(bridge, peer, TUTTI_IN_PROGRESS);
    bridge->imports.statistics.hits += bridge->asked == ASKED_NOTHING;
    *mapped = entry->mapping ? entry->mapping + reference->offset : NULL;
    return TUTTI_OK;
}

static tutti_status_t fetch(bridge_t *bridge, const op_t *op, const reference_t *reference,
                            size_t bytes, borrowing_t *borrowing)
{
    const route_t *route = &bridge->interpreter->routes[op->route];

    if (bridge->asked != ASKED_BYTES) {
        if (!(borrowing->fetched = malloc(bytes)))
            return out_of_memory();
        bridge->fetch = (tutti_transfer_t){borrowing->fetched, bytes,
                                           interpreter_tag_of(bridge->interpreter, op), op->peer,
                                           .memory = TUTTI_MEMORY_HOST};
        route->tl->recv(route->context, &bridge->fetch);
        TRY(ask(bridge, op->peer, reference, ASKED_BYTES));
    }
    return awaiting(bridge, op->peer, transfer_poll(route, &bridge->fetch));
}

static tutti_status_t follow(bridge_t *bridge, const op_t *op, size_t bytes, const void *message,
                             borrowing_t *borrowing)
{
    reference_t reference;
    char *mapped;

    memcpy(&reference, message, sizeof reference);
    TRY(map(bridge, op->peer, &reference, &mapped));
    if (!mapped)
        TRY(fetch(bridge, op, &reference, bytes, borrowing));
    if (reference.answerable)
        TRY(shared_note_invitation(bridge, op->peer, mapped));
    borrowing->mapped = mapped != NULL;
    bridge->interpreter->bases.items[op->to.base] = mapped ? mapped : borrowing->fetched;
    bridge->on_device.items[op->to.base] = mapped && reference.memory != TUTTI_MEMORY_HOST;
    bridge->asked = ASKED_NOTHING;
    return TUTTI_OK;
}

tutti_status_t borrower_peek(bridge_t *bridge, const op_t *op, size_t bytes)
{
    const route_t *route = &bridge->interpreter->routes[op->route];
    borrowing_t *borrowing = borrowing_from(bridge, op->peer);
    uint64_t tag, wanted = interpreter_tag_of(bridge->interpreter, op);

    /* Only a peer's oldest message can be seen. */
    if (borrowing && borrowing->finished) {
        TRY(borrower_release(bridge));
        borrowing = NULL;
    }

    const void *message = route->tl->lending.peek(route->context, op->peer, bytes, &tag);
    if (!message || (tag & ~(REFERENCE_TAG | ANSWER_TAG)) != wanted)
        return awaiting(bridge, op->peer, message ? TUTTI_ERR_MISMATCH : TUTTI_IN_PROGRESS);
    if (tag == wanted) {
        bridge->interpreter->bases.items[op->to.base] = (char *)message;
        bridge->on_device.items[op->to.base] = false;
    }
    if (!borrowing && !array_push(&bridge->borrowings, (borrowing_t){.peer = op->peer}))
        return out_of_memory();
    if (tag & ANSWER_TAG)
        return shared_take_answer(bridge, op, bytes);
    return tag == wanted ? TUTTI_OK
                         : follow(bridge, op, bytes, message, borrowing_from(bridge, op->peer));
}

void borrower_finish(bridge_t *bridge, int peer)
{
    borrowing_t *borrowing = borrowing_from(bridge, peer);
    const route_t *route = route_to(bridge, peer);

    if (borrowing) {
        borrowing->finished = true;
        bridge->releases_due = true;
    } else { /* it was peeked at before the bridge took the call over */
        route->tl->lending.release(route->context, peer);
    }
}

/* A lender that has failed has given the buffer back to its program, which may have written to it
 * while it was being read. The call then goes no further, and waits here for the verdict. */
tutti_status_t borrower_vouch(bridge_t *bridge)
{
    for (size_t i = 0; i < bridge->borrowings.count; i++) {
        const borrowing_t *borrowing = &bridge->borrowings.items[i];
        const route_t *route = route_to(bridge, borrowing->peer);

        if (!borrowing->mapped)
            continue;
        TRY(station_settle(bridge->station));
        if (route->tl->lending.withdrawn(route->context, borrowing->peer))
            return awaiting(bridge, borrowing->peer, TUTTI_IN_PROGRESS);
    }
    return TUTTI_OK;
}

tutti_status_t borrower_release(bridge_t *bridge)
{
    borrowing_t *all = bridge->borrowings.items;

    if (!bridge->releases_due)
        return TUTTI_OK;
    TRY(station_settle(bridge->station));
    TRY(borrower_vouch(bridge));
    for (size_t i = bridge->borrowings.count; i-- > 0;) {
        const route_t *route = route_to(bridge, all[i].peer);

        if (!all[i].finished)
            continue;
        route->tl->lending.release(route->context, all[i].peer);
        free(all[i].fetched);
        all[i] = all[--bridge->borrowings.count];
    }
    bridge->releases_due = false;
    return TUTTI_OK;
}
