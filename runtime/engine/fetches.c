/* Brings a message in: clears its sender, takes its body into the receive or into the arrival's
 * buffer, and copies from that buffer into a receive that has come meanwhile. */
#include <sys/param.h>
#include <tutti/mc.h>

#include "engine/arrival.h"

typedef struct fetch {
    TAILQ_ENTRY(fetch) link;
    arrival_t *arrival;
    bool has_turn, must_clear, under_way;
    size_t done;
    message_envelope_t clear;
    tutti_transfer_t clearing, piece;
} fetch_t;

/* In place of a route, for what is copied out of a buffer: it reaches host memory alone. */
static const route_t no_route;

/* The receive that the pieces now go to, or NULL. */
static tutti_request_t *target_of(const arrival_t *arrival)
{
    return arrival->here || !arrival->buffer ? arrival->request : NULL;
}

static tutti_status_t post_piece(fetch_t *fetch)
{
    const arrival_t *arrival = fetch->arrival;
    const route_t *route = arrival->here ? &no_route : arrival->endpoint->route;
    tutti_request_t *request = target_of(arrival);
    tutti_transfer_t *piece = &fetch->piece;
    char *buffer = request ? request->dst : arrival->buffer;
    size_t total = arrival->envelope.bytes;

    piece->buffer = buffer ? buffer + fetch->done : NULL;
    piece->bytes = MIN(total - fetch->done, MESSAGE_PIECE_BYTES);
    piece->tag = body_tag(arrival->envelope.number);
    piece->peer = arrival->endpoint->rank;
    piece->memory = TUTTI_MEMORY_HOST;
    if (request && request->passage.station) {
        tutti_status_t status = passage_ready(&request->passage);

        if (status == TUTTI_OK)
            status = passage_before_recv(&request->passage, route, fetch->done, total, piece);
        if (of_device(request, status) != TUTTI_OK)
            return status;
    }
    fetch->under_way = true;
    if (!arrival->here) {
        route->tl->recv(route->context, piece);
        return TUTTI_OK;
    }
    if (piece->bytes > 0)
        tutti_copy_host(NULL, piece->buffer, arrival->buffer + fetch->done, piece->bytes, 0);
    piece->received = piece->bytes;
    piece->status = TUTTI_OK;
    return TUTTI_OK;
}

static void clear_sender(fetch_t *fetch)
{
    fetch->must_clear = false;
    fetch->clear = (message_envelope_t){fetch->arrival->envelope.number, .kind = ENVELOPE_CLEAR};
    envelope_send(fetch->arrival->endpoint, &fetch->clear, &fetch->clearing);
}

/* The sender is cleared once the first piece has a place. */
static tutti_status_t advance_pieces(fetch_t *fetch)
{
    tutti_request_t *request = target_of(fetch->arrival);

    for (;; fetch->done += MESSAGE_PIECE_BYTES, fetch->under_way = false) {
        tutti_status_t status = fetch->under_way ? TUTTI_OK : post_piece(fetch);

        if (status == TUTTI_OK && fetch->must_clear)
            clear_sender(fetch);
        if (status == TUTTI_OK)
            status = transfer_status(fetch->arrival->endpoint->route,
                                     fetch->clearing.status < TUTTI_OK ? &fetch->clearing
                                                                       : &fetch->piece);
        if (status == TUTTI_OK && request && request->passage.station)
            status = of_device(request, passage_after_recv(&request->passage, request->dst,
                                                           fetch->done, &fetch->piece));
        if (status != TUTTI_OK || fetch->piece.bytes < MESSAGE_PIECE_BYTES)
            return status;
    }
}

/* A receive outlasts the word that clears its sender, so that the rank may then leave. */
static tutti_status_t advance_fetch(fetch_t *fetch)
{
    arrival_t *arrival = fetch->arrival;

    if (!arrival->here) {
        if (arrival->envelope.inlined && fetch->must_clear)
            clear_sender(fetch);

        tutti_status_t status = arrival->envelope.inlined ? TUTTI_OK : advance_pieces(fetch);
        if (status != TUTTI_OK ||
            (status = transfer_status(arrival->endpoint->route, &fetch->clearing)) != TUTTI_OK)
            return status;
        arrival->here = true;
        fetch->done = 0;
        fetch->under_way = false;
    }
    return arrival->buffer && arrival->request ? advance_pieces(fetch) : TUTTI_OK;
}

/* An eager body is on its way already. A device may keep a message waiting for a later one. */
static bool needs_turn(const arrival_t *arrival)
{
    return arrival->envelope.kind == ENVELOPE_READY && !arrival->here &&
           !arrival->envelope.staged && !(arrival->request && arrival->request->passage.station);
}

static fetch_t *make_fetch(engine_t *engine, arrival_t *arrival, bool has_turn)
{
    fetch_t *fetch = malloc(sizeof *fetch);

    if (!fetch) {
        supervise_failure(engine, NULL, out_of_memory());
        return NULL;
    }
    fetch->arrival = arrival;
    fetch->has_turn = has_turn;
    fetch->must_clear = arrival->envelope.kind == ENVELOPE_READY && !arrival->here;
    fetch->under_way = false;
    fetch->done = 0;
    fetch->clearing.status = fetch->piece.status = TUTTI_OK;
    arrival->endpoint->fetches += has_turn;
    TAILQ_INSERT_TAIL(&engine->messages.fetches, fetch, link);
    return fetch;
}

static void pass_turn(engine_t *engine, fetch_t *fetch)
{
    endpoint_t *endpoint = fetch->arrival->endpoint;
    arrival_t *next = TAILQ_FIRST(&endpoint->unfetched);

    endpoint->fetches -= fetch->has_turn;
    if (fetch->has_turn && next) {
        TAILQ_REMOVE(&endpoint->unfetched, next, queue_link);
        make_fetch(engine, next, true);
    }
    fetch->has_turn = false;
}

/* A sender may leave in the middle of a message, which is no fault until a receive wants it. The
 * fetch stays, since the transport may still hold one of its transfers. Returns the next fetch. */
static fetch_t *step(engine_t *engine, fetch_t *fetch)
{
    arrival_t *arrival = fetch->arrival;
    tutti_status_t status = arrival->lost ? TUTTI_IN_PROGRESS : advance_fetch(fetch);

    if (status == TUTTI_ERR_PEER_LOST && !arrival->request)
        arrival->lost = true;
    else if (status < TUTTI_OK)
        supervise_failure(engine, arrival->request, status);
    if (status == TUTTI_OK || arrival->lost)
        pass_turn(engine, fetch);

    fetch_t *next = TAILQ_NEXT(fetch, link);
    if (status != TUTTI_OK)
        return next;
    engine->events++;
    TAILQ_REMOVE(&engine->messages.fetches, fetch, link);
    free(fetch);
    arrival->fetching = false;
    if (arrival->request)
        arrival_finish(engine, arrival);
    return next;
}

void fetch_start(engine_t *engine, arrival_t *arrival)
{
    endpoint_t *endpoint = arrival->endpoint;
    fetch_t *fetch = NULL;

    arrival->fetching = true;
    if (needs_turn(arrival) && endpoint->fetches == UNDER_WAY_PER_PEER)
        TAILQ_INSERT_TAIL(&endpoint->unfetched, arrival, queue_link);
    else
        fetch = make_fetch(engine, arrival, needs_turn(arrival));
    if (fetch)
        step(engine, fetch);
}

void fetches_advance(engine_t *engine)
{
    for (fetch_t *fetch = TAILQ_FIRST(&engine->messages.fetches); fetch && !engine->halted_at;)
        fetch = step(engine, fetch);
}

void fetches_discard(messages_t *messages)
{
    for (fetch_t *fetch = TAILQ_FIRST(&messages->fetches), *next; fetch; fetch = next) {
        next = TAILQ_NEXT(fetch, link);
        free(fetch);
    }
}
