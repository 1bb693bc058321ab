/* Send and recv. They stand outside the order and the hash of collectives, on tags of their own. */
#include "base/vocabulary.h"
#include "engine/engine.h"

static uint64_t wire_tag(const tutti_request_t *request)
{
    return POINT_TO_POINT_TAG | request->message.detail;
}

static const route_t *route_to(const engine_t *engine, int peer)
{
    const engine_params_t *params = &engine->params;

    return &engine->interpreter
                .routes[peer == params->rank ? params->self_route : params->route_of[peer]];
}

static void post(const engine_t *engine, tutti_request_t *request, int peer)
{
    const route_t *route = route_to(engine, peer);
    bool sends = request->message.collective == TUTTI_SEND;

    request->posted = true;
    request->transfer.buffer = sends ? (void *)request->src : request->dst;
    request->transfer.bytes = request->message.count * dtype_info[request->message.dtype].bytes;
    request->transfer.tag = wire_tag(request);
    request->transfer.peer = peer;
    (sends ? route->tl->send : route->tl->recv)(route->context, &request->transfer);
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

static bool waits_for_tag(const tutti_request_t *request, uint64_t tag)
{
    return !request->posted && request->message.detail == tag;
}

static void try_to_post(engine_t *engine, tutti_request_t *request)
{
    int peer = request->message.root;

    if (peer == TUTTI_ANY_PEER && (peer = find_sender(engine, wire_tag(request))) < 0)
        return;
    post(engine, request, peer);
    engine->unposted--;
    for (tutti_request_t *next = request->next; engine->unposted > 0 && next; next = next->next) {
        if (waits_for_tag(next, request->message.detail)) {
            next->held_back = false;
            return;
        }
    }
}

/* Returns whether the request is still in the queue, at `link`. */
static bool advance_one(engine_t *engine, tutti_request_t **link)
{
    tutti_request_t *request = *link;

    if (!request->posted && !request->held_back)
        try_to_post(engine, request);
    if (!request->posted || request->transfer.status == TUTTI_IN_PROGRESS)
        return true;
    if (request->transfer.status != TUTTI_OK) {
        supervise_failure(engine, request, request->transfer.status);
        return true;
    }
    engine_finish(engine, &engine->messages, link, TUTTI_OK);
    return false;
}

void messages_submit(engine_t *engine, tutti_request_t *request)
{
    recorder_t *recorder = engine->recorder;
    tutti_request_t **link = engine->messages.end;
    bool sends = request->message.collective == TUTTI_SEND;

    request->number =
        record_start(&recorder->messages, &request->message, (uint64_t)request->message.root);
    if (sends)
        recorder->traffic[request->message.root].sent++;

    /* An older receive that is still waiting has first claim on a message of its tag. */
    request->posted = request->held_back = false;
    for (const tutti_request_t *older = engine->messages.first;
         !sends && engine->unposted > 0 && older && !request->held_back; older = older->next)
        request->held_back = waits_for_tag(older, request->message.detail);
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
