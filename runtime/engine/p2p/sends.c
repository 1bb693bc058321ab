/* The sender's side of a message: its envelope, and then its body, if it has one. A send is among
 * `sending` whenever there is something to poll for it. */
#include <sys/param.h>

#include "engine/p2p/protocol.h"

static endpoint_t *receiver_of(const engine_t *engine, const tutti_request_t *request)
{
    return &engine->messages.endpoints[request->message.peer];
}

static message_envelope_t envelope_for(const engine_t *engine, const endpoint_t *endpoint,
                                       const tutti_request_t *request)
{
    size_t bytes = bytes_of(request);
    bool to_self = endpoint->rank == engine->team->rank, staged = request->attributes.device;
    bool is_short =
        bytes <= (endpoint->route->tl->lending.reserve ? INLINE_BYTES_IN_MEMORY : INLINE_BYTES);
    bool eager =
        to_self || (bytes + MESSAGE_OVERHEAD <= endpoint->credit &&
                    ((is_short && !staged) || endpoint->eager_bodies < UNDER_WAY_PER_PEER));

    return (message_envelope_t){request->number,
                                request->message.summary.detail,
                                bytes,
                                .kind = eager ? ENVELOPE_EAGER : ENVELOPE_RTS,
                                request->message.summary.dtype,
                                !staged && (eager ? is_short || to_self : bytes <= TINY_BYTES),
                                staged};
}

static void post_envelope(engine_t *engine, endpoint_t *endpoint, tutti_request_t *request,
                          const message_envelope_t *envelope)
{
    size_t carried = envelope->inlined ? envelope->bytes : 0;
    packet_t *packet = request->message.packet = malloc(sizeof *packet + carried);

    if (!packet) {
        engine_report_error(engine, NULL, out_of_memory());
        return;
    }
    packet->envelope = *envelope;
    if (carried > 0)
        memcpy(packet->payload, request->src, carried);
    endpoint->envelopes++;
    envelope_send(endpoint, &packet->envelope, &packet->transfer);
    if (envelope->kind == ENVELOPE_EAGER) {
        endpoint->credit -= envelope->bytes + MESSAGE_OVERHEAD;
    } else {
        tutti_table_append(&engine->messages.uncleared, &request->message.table_link,
                           request->number);
        endpoint_expect(engine, endpoint);
    }
}

static void announce(engine_t *engine, endpoint_t *endpoint, tutti_request_t *request,
                     bool may_offer)
{
    message_envelope_t envelope = envelope_for(engine, endpoint, request);

    if (may_offer && offer_suits(engine, endpoint, request)) {
        envelope.kind = ENVELOPE_OFFER;
        offer_begin(engine, request);
    }
    request->message.matched = envelope.kind == ENVELOPE_EAGER;
    request->message.has_body = !envelope.inlined;
    request->message.eager_body = request->message.has_body && request->message.matched;
    request->message.under_way = false;
    request->message.done = 0;
    endpoint->eager_bodies += request->message.eager_body;
    TAILQ_INSERT_TAIL(&engine->messages.sending, request, message.send_link);
    if (endpoint->rank == engine->team->rank)
        receive_envelope(engine, endpoint, &envelope, request->src);
    else
        post_envelope(engine, endpoint, request, &envelope);
}

static tutti_status_t post_piece(const route_t *route, tutti_request_t *request)
{
    tutti_transfer_t *transfer = &request->message.transfer;
    size_t total = bytes_of(request);

    transfer->buffer = request->src ? (char *)request->src + request->message.done : NULL;
    transfer->bytes = MIN(total - request->message.done, MESSAGE_PIECE_BYTES);
    transfer->tag = body_tag(request->number);
    transfer->peer = request->message.peer;
    transfer->memory = TUTTI_MEMORY_HOST;
    if (request->attributes.device)
        TRY(of_device(request, pieces_before_send(&request->attributes, route,
                                                  request->message.done, total, transfer)));
    request->message.under_way = true;
    route->tl->send(route->context, transfer);
    return TUTTI_OK;
}

static tutti_status_t advance_body(endpoint_t *endpoint, tutti_request_t *request)
{
    while (request->message.has_body) {
        if (!request->message.under_way)
            TRY(post_piece(endpoint->route, request));
        TRY(transfer_status(endpoint->route, &request->message.transfer));
        request->message.has_body = request->message.transfer.bytes == MESSAGE_PIECE_BYTES;
        request->message.done += request->message.transfer.bytes;
        request->message.under_way = false;
    }
    return TUTTI_OK;
}

/* One that is over makes way for the next in the queue, which joins the end of `sending`. */
static tutti_status_t advance_envelope(engine_t *engine, endpoint_t *endpoint,
                                       tutti_request_t *request)
{
    tutti_request_t *next = TAILQ_FIRST(&endpoint->queued);

    if (!request->message.packet)
        return TUTTI_OK;
    if (request->message.packet->transfer.status != TUTTI_OK)
        return transfer_status(endpoint->route, &request->message.packet->transfer);
    free(request->message.packet);
    request->message.packet = NULL;
    endpoint->envelopes--;
    engine->activity.events++;
    if (next) {
        TAILQ_REMOVE(&endpoint->queued, next, message.send_link);
        announce(engine, endpoint, next, true);
    }
    return TUTTI_OK;
}

/* Returns the next of `sending`. */
static tutti_request_t *advance_send(engine_t *engine, tutti_request_t *request)
{
    endpoint_t *endpoint = receiver_of(engine, request);
    tutti_status_t envelope = advance_envelope(engine, endpoint, request);
    tutti_status_t body = request->message.matched && envelope >= TUTTI_OK
                              ? advance_body(endpoint, request)
                              : TUTTI_OK;
    tutti_request_t *next = TAILQ_NEXT(request, message.send_link);

    if (envelope < TUTTI_OK || body < TUTTI_OK) {
        engine_report_error(engine, request, MIN(envelope, body));
    } else if (envelope == TUTTI_OK && body == TUTTI_OK) {
        TAILQ_REMOVE(&engine->messages.sending, request, message.send_link);
        endpoint->eager_bodies -= request->message.eager_body;
        if (request->message.matched)
            message_finish(engine, request, TUTTI_OK);
    }
    return next;
}

void sends_advance(engine_t *engine)
{
    for (tutti_request_t *request = TAILQ_FIRST(&engine->messages.sending);
         request && !engine->failure.halted_at;)
        request = advance_send(engine, request);
}

void send_submit(engine_t *engine, tutti_request_t *request)
{
    endpoint_t *endpoint = receiver_of(engine, request);

    if (bytes_of(request) + MESSAGE_OVERHEAD > endpoint->credit &&
        takes_credit_envelopes(engine, endpoint))
        endpoint_collect(engine, endpoint);
    if (engine->failure.halted_at)
        return;
    if (endpoint->envelopes < UNDER_WAY_PER_PEER) {
        announce(engine, endpoint, request, true);
        if (!engine->failure.halted_at)
            advance_send(engine, request);
        if (endpoint->rank == engine->team->rank)
            messages_advance(engine, false);
        return;
    }
    /* The older ones may be over, with nobody to have looked. */
    TAILQ_INSERT_TAIL(&endpoint->queued, request, message.send_link);
    endpoint->route->tl->progress(endpoint->route->context, false);
    sends_advance(engine);
}

void send_stop_waiting(engine_t *engine, tutti_request_t *request)
{
    tutti_table_remove(&engine->messages.uncleared, &request->message.table_link);
    receiver_of(engine, request)->expected--;
    offer_end(engine, request);
    request->message.matched = true;
}

bool send_could_be_eager(const engine_t *engine, const tutti_request_t *request)
{
    return envelope_for(engine, receiver_of(engine, request), request).kind == ENVELOPE_EAGER;
}

void send_withdraw_offer(engine_t *engine, tutti_request_t *request)
{
    send_stop_waiting(engine, request);
    announce(engine, receiver_of(engine, request), request, false);
}

void send_clear(engine_t *engine, uint64_t number)
{
    messages_t *messages = &engine->messages;
    tutti_table_link_t *link = tutti_table_oldest(&messages->uncleared, number);
    tutti_request_t *request = TUTTI_TABLE_ITEM(link, tutti_request_t, message.table_link);

    send_stop_waiting(engine, request);
    if (!request->message.packet)
        TAILQ_INSERT_TAIL(&messages->sending, request, message.send_link);
}
