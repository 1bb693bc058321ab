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

/* An older receive that is still waiting has first claim on a message of its tag. */
static bool is_held_back(const tutti_request_t *first_unposted, const tutti_request_t *request)
{
    for (const tutti_request_t *older = first_unposted; older && older != request;
         older = older->next)
        if (!older->posted && older->message.detail == request->message.detail)
            return request->message.collective == TUTTI_RECV;
    return false;
}

void messages_advance(engine_t *engine)
{
    const tutti_request_t *first_unposted = NULL;

    for (tutti_request_t **link = &engine->messages.first, *request; (request = *link);) {
        if (!request->posted && !is_held_back(first_unposted, request)) {
            int peer = request->message.root;

            if (peer == TUTTI_ANY_PEER)
                peer = find_sender(engine, wire_tag(request));
            if (peer >= 0)
                post(engine, request, peer);
        }
        if (!request->posted || request->transfer.status == TUTTI_IN_PROGRESS) {
            if (!request->posted && !first_unposted)
                first_unposted = request;
            link = &request->next;
        } else if (request->transfer.status == TUTTI_OK) {
            engine_finish(engine, &engine->messages, link, TUTTI_OK);
        } else {
            supervise_failure(engine, request, request->transfer.status);
            return;
        }
    }
}
