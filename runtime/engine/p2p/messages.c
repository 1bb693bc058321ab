/* The start and end of sends and receives, and the reading of envelopes. */
#include "engine/metering.h"
#include "engine/p2p/protocol.h"

enum { SPARE_PACKETS = 2, ENVELOPES_AT_ONCE = 1024 };

static void clear(messages_t *messages)
{
    *messages = (messages_t){0};
    TAILQ_INIT(&messages->requests);
    TAILQ_INIT(&messages->reading);
    TAILQ_INIT(&messages->sending);
    TAILQ_INIT(&messages->offering);
    TAILQ_INIT(&messages->reads);
    TAILQ_INIT(&messages->inbounds);
    TAILQ_INIT(&messages->deferred);
    TAILQ_INIT(&messages->bodies);
}

tutti_status_t messages_open(messages_t *messages, int ranks, bool networked)
{
    clear(messages);
    messages->patience = OFFER_PATIENCE;
    messages->packet_bytes = sizeof(packet_t) + (networked ? INLINE_BYTES : INLINE_BYTES_IN_MEMORY);
    messages->endpoints = calloc((size_t)ranks, sizeof *messages->endpoints);
    if (!messages->endpoints || !(messages->spare_packets = malloc(messages->packet_bytes)))
        return out_of_memory();
    STAILQ_NEXT(messages->spare_packets, link) = NULL;
    messages->spare_count = 1;
    return TUTTI_OK;
}

static const route_t *route_to(const engine_t *engine, int rank)
{
    const route_table_t *table = &engine->team->routes;

    return rank == engine->team->rank ? &table->routes[table->self_route]
                                      : route_to_peer(table, rank);
}

/* A large team's endpoints take no memory until they are used. */
static endpoint_t *endpoint_of(engine_t *engine, int rank)
{
    endpoint_t *endpoint = &engine->messages.endpoints[rank];

    if (endpoint->route)
        return endpoint;
    endpoint->rank = rank;
    endpoint->route = route_to(engine, rank);
    if (rank != engine->team->rank)
        endpoint->credit = credit_of_each(engine);
    TAILQ_INIT(&endpoint->queued);
    TAILQ_INIT(&endpoint->waiting);
    STAILQ_INIT(&endpoint->incoming);
    return endpoint;
}

/* ---- Envelopes ---- */

static void post_for_envelope(engine_t *engine, endpoint_t *endpoint)
{
    messages_t *messages = &engine->messages;
    packet_t *packet = messages->spare_packets;

    if (packet) {
        messages->spare_packets = STAILQ_NEXT(packet, link);
        messages->spare_count--;
    } else if (!(packet = malloc(messages->packet_bytes))) {
        engine_report_error(engine, NULL, out_of_memory());
        return;
    }
    if (STAILQ_EMPTY(&endpoint->incoming))
        TAILQ_INSERT_TAIL(&messages->reading, endpoint, reading_link);
    STAILQ_INSERT_TAIL(&endpoint->incoming, packet, link);
    packet->transfer.buffer = &packet->envelope;
    packet->transfer.bytes = messages->packet_bytes - offsetof(packet_t, envelope);
    packet->transfer.tag = ENVELOPE_TAG;
    packet->transfer.peer = endpoint->rank;
    packet->transfer.memory = TUTTI_MEMORY_HOST;
    endpoint->route->tl->recv(endpoint->route->context, &packet->transfer);
}

static void recycle(messages_t *messages, packet_t *packet)
{
    if (messages->spare_count == SPARE_PACKETS) {
        free(packet);
        return;
    }
    STAILQ_NEXT(packet, link) = messages->spare_packets;
    messages->spare_packets = packet;
    messages->spare_count++;
}

static void watch(engine_t *engine, endpoint_t *endpoint)
{
    if (endpoint->expected > 0 && STAILQ_EMPTY(&endpoint->incoming) && !endpoint->loss &&
        endpoint->rank != engine->team->rank && !engine->failure.halted_at)
        post_for_envelope(engine, endpoint);
}

void endpoint_expect(engine_t *engine, endpoint_t *endpoint)
{
    endpoint->expected++;
    watch(engine, endpoint);
}

/* A peer that has left is no fault until a thread waits for something of it. */
static void open_envelope(engine_t *engine, endpoint_t *endpoint, const packet_t *packet)
{
    const message_envelope_t *envelope = &packet->envelope;
    tutti_status_t status = transfer_status(endpoint->route, &packet->transfer);

    engine->activity.events++;
    free(endpoint->loss);
    endpoint->loss = NULL;
    if (status == TUTTI_ERR_PEER_LOST) {
        if (!(endpoint->loss = strdup(tutti_last_error())))
            engine_report_error(engine, NULL, out_of_memory());
    } else if (status != TUTTI_OK) {
        engine_report_error(engine, NULL, status);
    } else {
        endpoint->credit += envelope->credit;
        if (envelope->kind == ENVELOPE_CTS)
            send_clear(engine, envelope->number);
        else if (envelope->kind != ENVELOPE_CREDIT)
            receive_envelope(engine, endpoint, envelope, packet->payload);
    }
}

static void read_envelopes(engine_t *engine, endpoint_t *endpoint)
{
    messages_t *messages = &engine->messages;

    for (packet_t *packet; (packet = STAILQ_FIRST(&endpoint->incoming)) &&
                           packet->transfer.status != TUTTI_IN_PROGRESS &&
                           !engine->failure.halted_at;) {
        STAILQ_REMOVE_HEAD(&endpoint->incoming, link);
        if (STAILQ_EMPTY(&endpoint->incoming))
            TAILQ_REMOVE(&messages->reading, endpoint, reading_link);
        open_envelope(engine, endpoint, packet);
        recycle(messages, packet);
        watch(engine, endpoint);
    }
}

/* A transport that has run out may name any rank, even one that another route serves. */
static endpoint_t *endpoint_on(engine_t *engine, const route_t *route, int rank)
{
    int size = engine->team->size;

    for (int tries = 0; tries < size && route_to(engine, rank) != route; tries++)
        rank = (rank + 1) % size;
    return endpoint_of(engine, rank);
}

/* No transport need be able to take a receive back, so none is posted until a sender is known. */
static void probe_for_envelopes(engine_t *engine, const route_t *route, bool idle)
{
    for (int i = 0, rank;
         i < ENVELOPES_AT_ONCE && (idle || engine->messages.any_receives > 0) &&
         !engine->failure.halted_at && (rank = route->tl->probe(route->context, ENVELOPE_TAG)) >= 0;
         i++) {
        endpoint_t *endpoint = endpoint_on(engine, route, rank);

        post_for_envelope(engine, endpoint);
        read_envelopes(engine, endpoint);
        if (endpoint->loss)
            return;
    }
}

void endpoint_collect(engine_t *engine, endpoint_t *endpoint)
{
    endpoint->route->tl->progress(endpoint->route->context, false);
    probe_for_envelopes(engine, endpoint->route, true);
    read_envelopes(engine, endpoint);
}

void messages_advance(engine_t *engine, bool idle)
{
    messages_t *messages = &engine->messages;

    for (endpoint_t *endpoint = TAILQ_FIRST(&messages->reading), *next; endpoint; endpoint = next) {
        next = TAILQ_NEXT(endpoint, reading_link);
        read_envelopes(engine, endpoint);
    }
    for (int i = 0; (idle || messages->any_receives > 0) && i < engine->team->routes.count; i++)
        probe_for_envelopes(engine, &engine->team->routes.routes[i], idle);
    sends_advance(engine);
    /* After the envelopes: a peer that is seen there to have left has sent its last note. */
    if (!TAILQ_EMPTY(&messages->offering) || !TAILQ_EMPTY(&messages->reads))
        offers_advance(engine);
    receives_advance(engine, idle);
}

/* ---- Requests ---- */

void messages_submit(engine_t *engine, tutti_request_t *request)
{
    recorder_t *recorder = engine->recorder;
    int peer = request->message.summary.root;

    request->number =
        record_start(&recorder->messages, &request->message.summary, (uint64_t)peer, request->tick);
    request->message.peer = peer;
    request->message.matched = request->message.on_device = false;
    request->message.packet = NULL;
    request->message.offer = OFFER_NONE;
    TAILQ_INSERT_TAIL(&engine->messages.requests, request, message.link);
    if (request->kind == REQUEST_SEND)
        recorder->traffic[peer].sent++;
    if (engine->failure.halted_at)
        return;
    if (peer != TUTTI_ANY_PEER)
        endpoint_of(engine, peer);
    if (request->kind == REQUEST_SEND)
        send_submit(engine, request);
    else
        receive_submit(engine, request);
}

/* Apart, so that an unmetered message pays only for a branch. */
__attribute__((noinline, cold)) static void
finish_metered(engine_t *engine, tutti_request_t *request, tutti_status_t status)
{
    metering_end_request(engine, request, status);
    engine_finish(engine, request, status);
}

void message_finish(engine_t *engine, tutti_request_t *request, tutti_status_t status)
{
    recorder_t *recorder = engine->recorder;
    record_slot_t *slot = record_end(&recorder->messages, request->number, status, false);

    if (status == TUTTI_OK && request->kind == REQUEST_RECV) {
        recorder->traffic[request->message.peer].received++;
        if (slot)
            record_store(slot, RECORD_WORD(signature), (uint64_t)request->message.peer);
    }
    TAILQ_REMOVE(&engine->messages.requests, request, message.link);
    if (engine_is_metered(engine))
        finish_metered(engine, request, status);
    else
        engine_finish(engine, request, status);
}

void messages_check_peer(engine_t *engine, const tutti_request_t *request)
{
    const char *loss = request->message.matched || request->message.peer == TUTTI_ANY_PEER
                           ? NULL
                           : engine->messages.endpoints[request->message.peer].loss;

    if (loss)
        engine_report_error(engine, request, tutti_fail(TUTTI_ERR_PEER_LOST, "%s", loss));
}

static void free_packets(packet_t *packet)
{
    for (packet_t *next; packet; packet = next) {
        next = STAILQ_NEXT(packet, link);
        free(packet);
    }
}

void messages_close(messages_t *messages, int ranks)
{
    receives_discard(messages);
    for (int rank = 0; messages->endpoints && rank < ranks; rank++) {
        free_packets(STAILQ_FIRST(&messages->endpoints[rank].incoming));
        free(messages->endpoints[rank].loss);
    }
    free(messages->endpoints);
    free_packets(messages->spare_packets);
    tutti_table_clear(&messages->uncleared);
    tutti_table_clear(&messages->offered);
    tutti_table_clear(&messages->receives);
    tutti_table_clear(&messages->unexpected);
    clear(messages);
}

void messages_abandon(engine_t *engine)
{
    messages_t *messages = &engine->messages;

    for (tutti_request_t *request; (request = TAILQ_FIRST(&messages->requests));) {
        free(request->message.packet);
        message_finish(engine, request, engine->failure.status);
    }
    messages_close(messages, engine->team->size);
}
