/* Matches messages with receives, and bounds what is held for those that have none. Of one peer and
 * tag, the oldest receive takes the oldest message. */
#include <sys/param.h>
#include <tutti/mc.h>

#include "engine/p2p/inbound.h"

static uint64_t key_of(int peer, uint64_t tag)
{
    return tag * (TUTTI_MAX_TEAM_SIZE + 1) + (uint64_t)(peer + 1);
}

static size_t cost_of(const message_envelope_t *envelope)
{
    return envelope->bytes + MESSAGE_OVERHEAD;
}

/* Each takes a round trip, so a sender of very short ones is soon held back for good. */
static size_t grant_for(const message_envelope_t *envelope)
{
    return MAX(envelope->bytes, LEAST_GRANT);
}

static bool is_bytes(tutti_dtype_t dtype)
{
    return dtype == TUTTI_UINT8 || dtype == TUTTI_INT8;
}

static tutti_status_t check_fit(int rank, const tutti_request_t *request,
                                const message_envelope_t *envelope)
{
    tutti_dtype_t sent = envelope->dtype, wanted = request->message.summary.dtype;
    size_t bytes = envelope->bytes;

    if (sent != wanted && !is_bytes(sent) && !is_bytes(wanted) && bytes > 0)
        return tutti_fail(TUTTI_ERR_MISMATCH,
                          "the datatypes differ: rank %d sent %zu %s, and rank %d receives %s; "
                          "pass the same on both sides, or uint8 on one",
                          request->message.peer, bytes / dtype_info[sent].bytes,
                          dtype_info[sent].name, rank, dtype_info[wanted].name);
    if (bytes > bytes_of(request))
        return tutti_fail(
            TUTTI_ERR_MISMATCH,
            "rank %d has room for %zu bytes, and rank %d sent %zu; post a longer receive", rank,
            bytes_of(request), request->message.peer, bytes);
    if (bytes % dtype_info[wanted].bytes != 0)
        return tutti_fail(TUTTI_ERR_MISMATCH,
                          "rank %d sent %zu bytes, which is no whole number of the %s that rank %d "
                          "receives",
                          request->message.peer, bytes, dtype_info[wanted].name, rank);
    return TUTTI_OK;
}

/* False if the message does not fit the receive. */
static bool match(engine_t *engine, tutti_request_t *request, const endpoint_t *endpoint,
                  const message_envelope_t *envelope)
{
    request->message.matched = true;
    request->message.peer = endpoint->rank;
    request->message.done = envelope->bytes;

    tutti_status_t status = check_fit(engine->team->rank, request, envelope);
    if (status != TUTTI_OK)
        engine_report_bad_message(engine, request, envelope->number);
    return status == TUTTI_OK;
}

static void store(const tutti_request_t *request, const void *bytes)
{
    if (request->message.done > 0)
        tutti_copy_host(NULL, request->dst, bytes, request->message.done, 0);
}

/* Without an envelope for the credit, a sender that hears nothing back would at last wait for a
 * rank that has received all its messages, and may be doing anything. */
static void return_credit(const engine_t *engine, endpoint_t *endpoint,
                          const message_envelope_t *envelope)
{
    if (envelope->kind == ENVELOPE_EAGER && endpoint->rank != engine->team->rank)
        endpoint->owed += cost_of(envelope);
    if (takes_credit_envelopes(engine, endpoint) && endpoint->owed >= credit_of_each(engine) / 2 &&
        endpoint->credit_transfer.status != TUTTI_IN_PROGRESS) {
        endpoint->credit_envelope = (message_envelope_t){.kind = ENVELOPE_CREDIT};
        envelope_send(endpoint, &endpoint->credit_envelope, &endpoint->credit_transfer);
    }
}

static void inbound_free(inbound_t *inbound)
{
    read_end(inbound);
    if (inbound->buffer != inbound->payload)
        free(inbound->buffer);
    free(inbound);
}

void inbound_finish(engine_t *engine, inbound_t *inbound)
{
    messages_t *messages = &engine->messages;

    return_credit(engine, inbound->endpoint, &inbound->envelope);
    if (inbound->granted)
        messages->granted -= grant_for(&inbound->envelope);
    message_finish(engine, inbound->request, TUTTI_OK);
    TAILQ_REMOVE(&messages->inbounds, inbound, link);
    inbound_free(inbound);
}

static void deliver(engine_t *engine, inbound_t *inbound, tutti_request_t *request)
{
    inbound->request = request;
    inbound->cleared = true;
    if (inbound->lost) {
        engine_report_error(engine, request,
                            tutti_fail(TUTTI_ERR_PEER_LOST, "the message broke off"));
    } else if (inbound->envelope.kind == ENVELOPE_OFFER) {
        read_match(engine, inbound);
    } else if (!inbound->in_transit && inbound->here && !request->attributes.device) {
        store(request, inbound->buffer);
        inbound_finish(engine, inbound);
    } else if (!inbound->in_transit) {
        body_start(engine, inbound);
    }
}

/* ---- Messages that have no receive ---- */

static bool make_buffer(inbound_t *inbound)
{
    return inbound->buffer || (inbound->buffer = malloc(inbound->envelope.bytes ?: 1));
}

static bool could_be_granted(const message_envelope_t *envelope)
{
    return envelope->bytes <= MOST_GRANTED && envelope->kind != ENVELOPE_OFFER;
}

/* In order, while there is room. A long message waits until the rank is idle, since its receive may
 * be about to start, and would save a copy. */
static void grant(engine_t *engine, bool idle)
{
    messages_t *messages = &engine->messages;

    for (inbound_t *inbound;
         (inbound = TAILQ_FIRST(&messages->deferred)) && !engine->failure.halted_at;) {
        size_t bytes = grant_for(&inbound->envelope);

        if (messages->granted + bytes > MOST_GRANTED || (!idle && bytes > INLINE_BYTES) ||
            !make_buffer(inbound))
            return;
        TAILQ_REMOVE(&messages->deferred, inbound, queue_link);
        messages->granted += bytes;
        inbound->cleared = inbound->granted = true;
        body_start(engine, inbound);
    }
}

static void find_room(engine_t *engine, inbound_t *inbound)
{
    if (!inbound->cleared) {
        if (could_be_granted(&inbound->envelope))
            TAILQ_INSERT_TAIL(&engine->messages.deferred, inbound, queue_link);
    } else if (!make_buffer(inbound)) {
        engine_report_error(engine, NULL, out_of_memory());
    } else if (!inbound->here) {
        body_start(engine, inbound);
    }
}

static void keep(engine_t *engine, inbound_t *inbound)
{
    messages_t *messages = &engine->messages;
    uint64_t tag = inbound->envelope.tag;

    tutti_table_append(&messages->unexpected, &inbound->by_peer,
                       key_of(inbound->endpoint->rank, tag));
    tutti_table_append(&messages->unexpected, &inbound->by_tag, key_of(TUTTI_ANY_PEER, tag));
    find_room(engine, inbound);
}

static inbound_t *take_unexpected(messages_t *messages, const tutti_request_t *request)
{
    tutti_table_link_t *link = tutti_table_oldest(
        &messages->unexpected, key_of(request->message.peer, request->message.summary.detail));

    if (!link)
        return NULL;

    inbound_t *inbound = request->message.peer == TUTTI_ANY_PEER
                             ? TUTTI_TABLE_ITEM(link, inbound_t, by_tag)
                             : TUTTI_TABLE_ITEM(link, inbound_t, by_peer);
    tutti_table_remove(&messages->unexpected, &inbound->by_peer);
    tutti_table_remove(&messages->unexpected, &inbound->by_tag);
    if (!inbound->cleared && could_be_granted(&inbound->envelope))
        TAILQ_REMOVE(&messages->deferred, inbound, queue_link);
    return inbound;
}

/* ---- Receives that have no message ---- */

static tutti_request_t *oldest_receive(const messages_t *messages, int peer, uint64_t tag)
{
    tutti_table_link_t *link = tutti_table_oldest(&messages->receives, key_of(peer, tag));

    return link ? TUTTI_TABLE_ITEM(link, tutti_request_t, message.table_link) : NULL;
}

static tutti_request_t *take_receive(messages_t *messages, endpoint_t *endpoint, uint64_t tag)
{
    tutti_request_t *named = oldest_receive(messages, endpoint->rank, tag);
    tutti_request_t *any =
        messages->any_receives > 0 ? oldest_receive(messages, TUTTI_ANY_PEER, tag) : NULL;
    tutti_request_t *request = named && (!any || named->number < any->number) ? named : any;

    if (request) {
        tutti_table_remove(&messages->receives, &request->message.table_link);
        *(request == named ? &endpoint->expected : &messages->any_receives) -= 1;
    }
    return request;
}

void receive_submit(engine_t *engine, tutti_request_t *request)
{
    messages_t *messages = &engine->messages;
    inbound_t *inbound = take_unexpected(messages, request);

    if (inbound) {
        if (match(engine, request, inbound->endpoint, &inbound->envelope))
            deliver(engine, inbound, request);
        grant(engine, false);
        return;
    }
    tutti_table_append(&messages->receives, &request->message.table_link,
                       key_of(request->message.peer, request->message.summary.detail));
    if (request->message.peer == TUTTI_ANY_PEER)
        messages->any_receives++;
    else
        endpoint_expect(engine, &messages->endpoints[request->message.peer]);
}

/* True if the envelope withdraws an offer, whose place in the order the message keeps. */
static bool replace_offer(engine_t *engine, const endpoint_t *endpoint,
                          const message_envelope_t *envelope)
{
    inbound_t *inbound =
        envelope->staged ? read_take_offer(engine, endpoint->rank, envelope->number) : NULL;

    if (!inbound)
        return false;
    inbound->envelope = *envelope;
    inbound->cleared |= envelope->kind == ENVELOPE_EAGER;
    (inbound->request ? body_start : find_room)(engine, inbound);
    return true;
}

void receive_envelope(engine_t *engine, endpoint_t *endpoint, const message_envelope_t *envelope,
                      const void *payload)
{
    if (replace_offer(engine, endpoint, envelope))
        return;

    tutti_request_t *request = take_receive(&engine->messages, endpoint, envelope->tag);
    bool eager = envelope->kind == ENVELOPE_EAGER;

    if (request && !match(engine, request, endpoint, envelope))
        return;
    if (request && eager && envelope->inlined && !request->attributes.device) {
        store(request, payload);
        return_credit(engine, endpoint, envelope);
        message_finish(engine, request, TUTTI_OK);
        return;
    }

    size_t carried = envelope->inlined ? envelope->bytes : 0;
    inbound_t *inbound = malloc(sizeof *inbound + carried);

    if (!inbound) {
        engine_report_error(engine, NULL, out_of_memory());
        return;
    }
    *inbound = (inbound_t){.endpoint = endpoint,
                           .envelope = *envelope,
                           .buffer = envelope->inlined ? inbound->payload : NULL,
                           .cleared = eager,
                           .here = eager && envelope->inlined};
    if (carried > 0)
        memcpy(inbound->payload, payload, carried);
    TAILQ_INSERT_TAIL(&engine->messages.inbounds, inbound, link);
    if (envelope->kind == ENVELOPE_OFFER)
        read_expect(engine, inbound);
    if (request)
        deliver(engine, inbound, request);
    else
        keep(engine, inbound);
}

void receives_advance(engine_t *engine, bool idle)
{
    grant(engine, idle);
    bodies_advance(engine);
}

void receives_discard(messages_t *messages)
{
    bodies_discard(messages);
    for (inbound_t *inbound = TAILQ_FIRST(&messages->inbounds), *next; inbound; inbound = next) {
        next = TAILQ_NEXT(inbound, link);
        inbound_free(inbound);
    }
}
