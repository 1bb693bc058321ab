/* The sender's side of a message of device memory within a host; protocol.h has the steps. */
#include "engine/p2p/protocol.h"

/* A program may count on sends that end before their receives are posted. Each of those costs the
 * patience, so the first makes it short, and it grows again with every offer that is taken. */
enum { MOST_HALVINGS = 8 };

bool offer_suits(const engine_t *engine, const endpoint_t *endpoint, const tutti_request_t *request)
{
    const buffer_attributes_t *attributes = &request->attributes;
    const route_t *route = endpoint->route;

    return attributes->device && attributes->device->attached &&
           attributes->device->mc->export_memory &&
           attributes->allocations[BUFFER_SRC].exportable && route->tl->lending.tell &&
           !(route->memories >> attributes->memory & 1) && endpoint->rank != engine->team->rank;
}

void offer_begin(engine_t *engine, tutti_request_t *request)
{
    tutti_status_t status = memory_manager_listen(engine->interpreter.memory);

    request->message.offer = OFFER_MADE;
    request->message.offered_at = 0;
    TAILQ_INSERT_TAIL(&engine->messages.offering, request, message.offer_link);
    if (status != TUTTI_OK)
        engine_report_error(engine, NULL, status);
}

void offer_end(engine_t *engine, tutti_request_t *request)
{
    if (request->message.offer != OFFER_NONE)
        TAILQ_REMOVE(&engine->messages.offering, request, message.offer_link);
    request->message.offer = OFFER_NONE;
}

static void take_note(engine_t *engine, const ipc_message_t *note)
{
    tutti_table_link_t *link = tutti_table_oldest(&engine->messages.uncleared, note->number);
    tutti_request_t *request =
        link ? TUTTI_TABLE_ITEM(link, tutti_request_t, message.table_link) : NULL;

    if (!request || request->message.offer == OFFER_NONE) /* it has been withdrawn */
        return;
    request->message.offer = note->kind == IPC_READ                           ? OFFER_READ
                             : note->key.memory == request->attributes.memory ? OFFER_ACCEPTED
                                                                              : OFFER_DECLINED;
}

static tutti_status_t lend(engine_t *engine, tutti_request_t *request)
{
    memory_manager_t *memory = engine->interpreter.memory;
    const tutti_allocation_t *allocation = &request->attributes.allocations[BUFFER_SRC];
    ipc_message_t note = ipc_message(&memory->ipc, IPC_LENT, request->message.peer);

    note.number = request->number;
    note.offset = (uintptr_t)request->src - (uintptr_t)allocation->base;
    TRY(exporter_sweep(&memory->exporter, EXPORTS_CHECKED_BY_A_CALL));
    TRY(exporter_add_handle(&memory->exporter, request->attributes.device, allocation, &note));
    request->message.offer = note.kind == IPC_LENT ? OFFER_LENT : OFFER_DECLINED;
    return note.kind == IPC_LENT ? ipc_send(&memory->ipc, &note) : TUTTI_OK;
}

static tutti_status_t confirm(engine_t *engine, endpoint_t *endpoint, tutti_request_t *request,
                              int64_t now)
{
    const ipc_t *ipc = &engine->interpreter.memory->ipc;
    ipc_message_t note = ipc_message(ipc, IPC_CONFIRMED, endpoint->rank);

    note.number = request->number;
    TRY(ipc_try_send(ipc, &note));
    endpoint->halvings -= endpoint->halvings > 0;
    endpoint->last_read = request->number;
    endpoint->read_at = now;
    send_stop_waiting(engine, request);
    message_finish(engine, request, TUTTI_OK);
    return TUTTI_OK;
}

/* A receiver that is reading older offers is not late. One that has answered may have left for
 * something else, which must not hold up a send that could have been eager. */
static bool is_overdue(const engine_t *engine, const endpoint_t *endpoint, tutti_request_t *request,
                       int64_t now)
{
    message_request_t *message = &request->message;
    int64_t patience = engine->messages.patience;

    message->offered_at = message->offered_at ?: now;
    if (endpoint->last_read < request->number)
        message->offered_at = MAX(message->offered_at, endpoint->read_at);
    if (message->offer == OFFER_MADE)
        return now - message->offered_at >= patience >> endpoint->halvings;
    return now - message->offered_at >= patience && send_could_be_eager(engine, request);
}

static tutti_status_t advance(engine_t *engine, tutti_request_t *request, int64_t now)
{
    endpoint_t *endpoint = &engine->messages.endpoints[request->message.peer];
    message_request_t *message = &request->message;

    if (message->packet)
        return TUTTI_OK;
    TRY(of_device(request, attributes_await_stream(&request->attributes)));
    if (message->offer == OFFER_READ)
        return confirm(engine, endpoint, request, now);
    if (message->offer == OFFER_ACCEPTED) {
        message->offered_at = now;
        TRY(lend(engine, request));
    }
    if (message->offer != OFFER_DECLINED) {
        if (!is_overdue(engine, endpoint, request, now))
            return TUTTI_OK;
        endpoint->halvings = MOST_HALVINGS;
    }
    engine->activity.events++;
    send_withdraw_offer(engine, request);
    return TUTTI_OK;
}

static void hear(engine_t *engine)
{
    memory_manager_t *memory = engine->interpreter.memory;
    tutti_status_t status = memory_manager_listen(memory);

    if (status != TUTTI_OK)
        engine_report_error(engine, NULL, status);
    for (size_t i = 0; i < memory->notes.count; i++) {
        const ipc_message_t *note = &memory->notes.items[i];

        engine->activity.events++;
        if (!engine->failure.halted_at)
            (note->kind == IPC_LENT || note->kind == IPC_CONFIRMED ? read_take_note
                                                                   : take_note)(engine, note);
        ipc_discard(note);
    }
    memory->notes.count = 0;
}

void offers_advance(engine_t *engine)
{
    hear(engine);

    int64_t now = tutti_now();
    for (tutti_request_t *request = TAILQ_FIRST(&engine->messages.offering), *next;
         request && !engine->failure.halted_at; request = next) {
        next = TAILQ_NEXT(request, message.offer_link);

        tutti_status_t status = advance(engine, request, now);
        if (status < TUTTI_OK)
            engine_report_error(engine, request, status);
    }
    reads_advance(engine);
}
