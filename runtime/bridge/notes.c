/* The notes that lenders and borrowers pass each other, outside the order of their messages. */
#include <unistd.h>

#include "bridge/state.h"

_Static_assert(sizeof(note_t) <= TUTTI_NOTE_MAX, "a transport takes a whole note");

static void close_descriptor(const note_t *note)
{
    if (note->handle.descriptor >= 0)
        close(note->handle.descriptor);
}

tutti_status_t notes_try(const bridge_t *bridge, int peer, const note_t *note)
{
    const route_t *route = route_to(bridge, peer);

    return route->tl->lending.tell(route->context, peer, note, sizeof *note,
                                   note->handle.descriptor);
}

tutti_status_t notes_send(bridge_t *bridge, int peer, const note_t *note)
{
    tutti_status_t status = notes_try(bridge, peer, note);

    if (status == TUTTI_IN_PROGRESS && array_push(&bridge->outgoing, (letter_t){peer, *note}))
        return TUTTI_OK;
    close_descriptor(note);
    return status == TUTTI_IN_PROGRESS ? out_of_memory() : status;
}

static tutti_status_t send_again(bridge_t *bridge)
{
    for (size_t i = bridge->outgoing.count; i-- > 0;) {
        letter_t *letter = &bridge->outgoing.items[i];
        tutti_status_t status = notes_try(bridge, letter->peer, &letter->note);

        TRY(unless_waiting(status));
        if (status == TUTTI_OK) {
            close_descriptor(&letter->note);
            *letter = bridge->outgoing.items[--bridge->outgoing.count];
        }
    }
    return TUTTI_OK;
}

static tutti_status_t act_on(bridge_t *bridge, const letter_t *letter)
{
    if (letter->note.kind == NOTE_HANDLE || letter->note.kind == NOTE_NO_HANDLE)
        return borrower_map(bridge, letter);
    if (letter->note.kind != NOTE_GONE)
        return lender_answer(bridge, letter);
    imports_forget(&bridge->imports, &letter->note.origin);
    return TUTTI_OK;
}

static tutti_status_t hear(bridge_t *bridge, const route_t *route)
{
    for (;;) {
        letter_t letter = {0};
        int descriptor;

        TRY(route->tl->lending.hear(route->context, &letter.peer, &letter.note, sizeof letter.note,
                                    &descriptor));
        letter.note.handle.descriptor = descriptor;
        letter.note.origin.peer = letter.peer;

        tutti_status_t status = act_on(bridge, &letter);
        close_descriptor(&letter.note);
        TRY(status);
    }
}

tutti_status_t notes_exchange(bridge_t *bridge)
{
    const route_t *routes = bridge->interpreter->routes;

    TRY(send_again(bridge));
    for (int i = 0; i < MAX_ROUTES && routes[i].tl; i++)
        if (routes[i].tl->lending.hear)
            TRY(unless_waiting(hear(bridge, &routes[i])));
    return TUTTI_OK;
}

void notes_discard(bridge_t *bridge)
{
    for (size_t i = 0; i < bridge->outgoing.count; i++)
        close_descriptor(&bridge->outgoing.items[i].note);
    free(bridge->outgoing.items);
}
