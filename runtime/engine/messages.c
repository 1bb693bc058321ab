/* Send and recv. They stand outside the order and the hash of collectives, on tags of their own.
 *
 * A long message goes in pieces, so that either end can stage it. Only the first piece is matched
 * by the user's tag; the others follow once the pair's older messages of that tag are over. */
#include <sys/param.h>

#include "base/vocabulary.h"
#include "engine/engine.h"

static uint64_t wire_tag(const tutti_request_t *request)
{
    return (request->done > 0 ? CONTINUATION_TAG : POINT_TO_POINT_TAG) | request->message.detail;
}

static bool sends(const tutti_request_t *request)
{
    return request->message.collective == TUTTI_SEND;
}

static bool shares_tag(const tutti_request_t *request, const tutti_request_t *other)
{
    return request->message.detail == other->message.detail && sends(request) == sends(other);
}

static const route_t *route_to(const engine_t *engine, int peer)
{
    const engine_params_t *params = &engine->params;

    return &engine->interpreter
                .routes[peer == params->rank ? params->self_route : params->route_of[peer]];
}

static tutti_status_t of_device(tutti_request_t *request, tutti_status_t status)
{
    request->on_device = status != TUTTI_OK;
    return status;
}

static tutti_status_t post_piece(const engine_t *engine, tutti_request_t *request, int peer)
{
    const route_t *route = route_to(engine, peer);
    tutti_transfer_t *transfer = &request->transfer;
    char *buffer = sends(request) ? (void *)request->src : request->dst;
    size_t total = request->message.count * dtype_info[request->message.dtype].bytes;

    transfer->buffer = buffer ? buffer + request->done : NULL;
    transfer->bytes = MIN(total - request->done, MESSAGE_PIECE_BYTES);
    transfer->tag = wire_tag(request);
    transfer->peer = peer;
    transfer->memory = TUTTI_MEMORY_HOST;
    if (request->passage.station) {
        tutti_status_t status = (sends(request) ? passage_before_send : passage_before_recv)(
            &request->passage, route, request->done, total, transfer);

        if (of_device(request, status) != TUTTI_OK)
            return status;
    }
    request->under_way = true;
    (sends(request) ? route->tl->send : route->tl->recv)(route->context, transfer);
    return TUTTI_OK;
}

/* No transport can take a receive back, so one from any peer waits here until a sender is known. */
static int find_sender(const engine_t *engine, uint64_t tag)
{
    const route_t *routes = engine->interpreter.routes;
    int peer = TUTTI_ANY_PEER;

    for (int i = 0; i < engine->params.route_count && peer < 0; i++)
        peer = routes[i].tl->probe(routes[i].context, tag);
    return peer;
}

static tutti_status_t post_first_piece(engine_t *engine, tutti_request_t *request)
{
    int peer = request->message.root;
    tutti_status_t status =
        request->passage.station ? of_device(request, passage_ready(&request->passage)) : TUTTI_OK;

    if (status != TUTTI_OK)
        return status;
    if (request->held_back ||
        (peer == TUTTI_ANY_PEER && (peer = find_sender(engine, wire_tag(request))) < 0))
        return TUTTI_IN_PROGRESS;
    if ((status = post_piece(engine, request, peer)) != TUTTI_OK)
        return status;
    request->posted = true;
    engine->unposted--;
    for (tutti_request_t *next = request->next; engine->unposted > 0 && next; next = next->next) {
        if (!next->posted && shares_tag(next, request)) {
            next->held_back = false;
            break;
        }
    }
    return TUTTI_OK;
}

static tutti_status_t post_next_piece(const engine_t *engine, tutti_request_t *request)
{
    for (const tutti_request_t *older = engine->messages.first; older != request;
         older = older->next)
        if (shares_tag(older, request) && older->transfer.peer == request->transfer.peer)
            return TUTTI_IN_PROGRESS;
    return post_piece(engine, request, request->transfer.peer);
}

static tutti_status_t advance_pieces(engine_t *engine, tutti_request_t *request)
{
    const tutti_transfer_t *transfer = &request->transfer;

    for (;; request->done += MESSAGE_PIECE_BYTES, request->under_way = false) {
        tutti_status_t status = request->under_way ? TUTTI_OK
                                : request->posted  ? post_next_piece(engine, request)
                                                   : post_first_piece(engine, request);

        if (status == TUTTI_OK)
            status = transfer->status;
        if (status == TUTTI_OK && request->passage.station && !sends(request))
            status = of_device(request, passage_after_recv(&request->passage, request->dst,
                                                           request->done, transfer));
        if (status != TUTTI_OK ||
            (sends(request) ? transfer->bytes : transfer->received) < MESSAGE_PIECE_BYTES)
            return status;
    }
}

/* Returns whether the request is still in the queue, at `link`. */
static bool advance_one(engine_t *engine, tutti_request_t **link)
{
    tutti_status_t status = advance_pieces(engine, *link);

    if (status == TUTTI_OK)
        engine_finish(engine, &engine->messages, link, TUTTI_OK);
    else if (status != TUTTI_IN_PROGRESS)
        supervise_failure(engine, *link, status);
    return status != TUTTI_OK;
}

void messages_submit(engine_t *engine, tutti_request_t *request)
{
    recorder_t *recorder = engine->recorder;
    tutti_request_t **link = engine->messages.end;

    request->number = record_start(&recorder->messages, &request->message,
                                   (uint64_t)request->message.root, request->tick);
    if (sends(request))
        recorder->traffic[request->message.root].sent++;

    /* Of one tag, the oldest send goes first, and the oldest receive has first claim. */
    request->posted = request->held_back = request->under_way = request->on_device = false;
    request->done = 0;
    for (const tutti_request_t *older = engine->messages.first;
         engine->unposted > 0 && older && !request->held_back; older = older->next)
        request->held_back = !older->posted && shares_tag(older, request);
    engine->unposted++;
    queue_append(&engine->messages, request);
    if (!engine->halted_at)
        advance_one(engine, link);
}

void messages_advance(engine_t *engine)
{
    for (tutti_request_t **link = &engine->messages.first; *link && !engine->halted_at;)
        if (advance_one(engine, link))
            link = &(*link)->next;
}

void messages_record_end(recorder_t *recorder, const tutti_request_t *request,
                         tutti_status_t status)
{
    record_slot_t *slot = record_end(&recorder->messages, request->number, status, false);

    if (status != TUTTI_OK || request->message.collective != TUTTI_RECV)
        return;
    recorder->traffic[request->transfer.peer].received++;
    if (slot)
        record_store(slot, RECORD_WORD(signature), (uint64_t)request->transfer.peer);
}
