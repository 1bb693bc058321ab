/* Brings a message in: clears its sender, takes its body into the receive or into the inbound
 * message's buffer, and copies from that buffer into a receive that has come meanwhile. */
#include <sys/param.h>
#include <tutti/mc.h>

#include "engine/p2p/inbound.h"

typedef struct body {
    TAILQ_ENTRY(body) link;
    inbound_t *inbound;
    bool counted, must_clear, under_way;
    size_t done;
    message_envelope_t clear;
    tutti_transfer_t clearing, piece;
} body_t;

/* In place of a route, for what is copied out of a buffer: it reaches host memory alone. */
static const route_t no_route;

/* The receive that the pieces now go to, or NULL. */
static tutti_request_t *target_of(const inbound_t *inbound)
{
    return inbound->here || !inbound->buffer ? inbound->request : NULL;
}

static tutti_status_t post_piece(body_t *body)
{
    const inbound_t *inbound = body->inbound;
    const route_t *route = inbound->here ? &no_route : inbound->endpoint->route;
    tutti_request_t *request = target_of(inbound);
    tutti_transfer_t *piece = &body->piece;
    char *buffer = request ? request->dst : inbound->buffer;
    size_t total = inbound->envelope.bytes;

    piece->buffer = buffer ? buffer + body->done : NULL;
    piece->bytes = MIN(total - body->done, MESSAGE_PIECE_BYTES);
    piece->tag = body_tag(inbound->envelope.number);
    piece->peer = inbound->endpoint->rank;
    piece->memory = TUTTI_MEMORY_HOST;
    if (request && request->attributes.device)
        TRY(of_device(request,
                      pieces_before_recv(&request->attributes, route, body->done, total, piece)));
    body->under_way = true;
    if (!inbound->here) {
        route->tl->recv(route->context, piece);
        return TUTTI_OK;
    }
    if (piece->bytes > 0)
        tutti_copy_host(NULL, piece->buffer, inbound->buffer + body->done, piece->bytes, 0);
    piece->received = piece->bytes;
    piece->status = TUTTI_OK;
    return TUTTI_OK;
}

static void clear_sender(body_t *body)
{
    body->must_clear = false;
    body->clear = (message_envelope_t){body->inbound->envelope.number, .kind = ENVELOPE_CTS};
    envelope_send(body->inbound->endpoint, &body->clear, &body->clearing);
}

/* The sender is cleared once the first piece has a place. */
static tutti_status_t advance_pieces(body_t *body)
{
    tutti_request_t *request = target_of(body->inbound);

    for (;; body->done += MESSAGE_PIECE_BYTES, body->under_way = false) {
        if (!body->under_way)
            TRY(post_piece(body));
        if (body->must_clear)
            clear_sender(body);
        TRY(transfer_status(body->inbound->endpoint->route,
                            body->clearing.status < TUTTI_OK ? &body->clearing : &body->piece));
        if (request && request->attributes.device)
            TRY(of_device(request, pieces_after_recv(&request->attributes, request->dst, body->done,
                                                     &body->piece)));
        if (body->piece.bytes < MESSAGE_PIECE_BYTES)
            return TUTTI_OK;
    }
}

/* A receive outlasts its CTS, so that the rank may then leave. */
static tutti_status_t advance_body(body_t *body)
{
    inbound_t *inbound = body->inbound;

    if (!inbound->here) {
        if (!inbound->envelope.inlined)
            TRY(advance_pieces(body));
        else if (body->must_clear)
            clear_sender(body);
        TRY(transfer_status(inbound->endpoint->route, &body->clearing));
        inbound->here = true;
        body->done = 0;
        body->under_way = false;
    }
    return inbound->buffer && inbound->request ? advance_pieces(body) : TUTTI_OK;
}

/* An eager body is on its way already. A device may keep a message waiting for a later one. */
static bool is_counted(const inbound_t *inbound)
{
    return inbound->envelope.kind == ENVELOPE_RTS && !inbound->here && !inbound->envelope.staged &&
           !(inbound->request && inbound->request->attributes.device);
}

static body_t *make_body(engine_t *engine, inbound_t *inbound, bool counted)
{
    body_t *body = malloc(sizeof *body);

    if (!body) {
        engine_report_error(engine, NULL, out_of_memory());
        return NULL;
    }
    body->inbound = inbound;
    body->counted = counted;
    body->must_clear = inbound->envelope.kind == ENVELOPE_RTS && !inbound->here;
    body->under_way = false;
    body->done = 0;
    body->clearing.status = body->piece.status = TUTTI_OK;
    inbound->endpoint->cleared_bodies += counted;
    TAILQ_INSERT_TAIL(&engine->messages.bodies, body, link);
    return body;
}

static void admit_next(engine_t *engine, body_t *body)
{
    endpoint_t *endpoint = body->inbound->endpoint;
    inbound_t *next = TAILQ_FIRST(&endpoint->waiting);

    endpoint->cleared_bodies -= body->counted;
    if (body->counted && next) {
        TAILQ_REMOVE(&endpoint->waiting, next, queue_link);
        make_body(engine, next, true);
    }
    body->counted = false;
}

/* A sender may leave in the middle of a message, which is no fault until a receive wants it. The
 * body stays, since the transport may still hold one of its transfers. Returns the next one. */
static body_t *step(engine_t *engine, body_t *body)
{
    inbound_t *inbound = body->inbound;
    tutti_status_t status = inbound->lost ? TUTTI_IN_PROGRESS : advance_body(body);

    if (status == TUTTI_ERR_PEER_LOST && !inbound->request)
        inbound->lost = true;
    else if (status < TUTTI_OK)
        engine_report_error(engine, inbound->request, status);
    if (status == TUTTI_OK || inbound->lost)
        admit_next(engine, body);

    body_t *next = TAILQ_NEXT(body, link);
    if (status != TUTTI_OK)
        return next;
    engine->activity.events++;
    TAILQ_REMOVE(&engine->messages.bodies, body, link);
    free(body);
    inbound->in_transit = false;
    if (inbound->request)
        inbound_finish(engine, inbound);
    return next;
}

void body_start(engine_t *engine, inbound_t *inbound)
{
    endpoint_t *endpoint = inbound->endpoint;
    body_t *body = NULL;

    inbound->in_transit = true;
    if (is_counted(inbound) && endpoint->cleared_bodies == UNDER_WAY_PER_PEER)
        TAILQ_INSERT_TAIL(&endpoint->waiting, inbound, queue_link);
    else
        body = make_body(engine, inbound, is_counted(inbound));
    if (body)
        step(engine, body);
}

void bodies_advance(engine_t *engine)
{
    for (body_t *body = TAILQ_FIRST(&engine->messages.bodies); body && !engine->failure.halted_at;)
        body = step(engine, body);
}

void bodies_discard(messages_t *messages)
{
    for (body_t *body = TAILQ_FIRST(&messages->bodies), *next; body; body = next) {
        next = TAILQ_NEXT(body, link);
        free(body);
    }
}
