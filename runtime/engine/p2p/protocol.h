/* What the files of send and recv share.
 *
 * A message opens with an envelope, which carries a short one whole. A longer one's body follows on
 * a tag of its own, in pieces that either end can stage. A rank takes every envelope that comes, so
 * no message lies behind another.
 *
 * An eager message goes at once, against a credit that each sender has. Beyond that, its envelope
 * is a request to send (RTS), and the send waits until the receiver clears it (CTS): for a receive,
 * or into a bounded buffer. So an unreceived message either counts against one of the two bounds,
 * or is a request that its sender still holds.
 *
 * Device memory that a peer of the host could map is first offered. The receive that takes it
 * answers, the sender lends it with its IPC handle, the receiver says when it has read it, and the
 * sender confirms; these four are notes (memory/ipc.h). Until then the sender may withdraw the
 * offer by an ordinary envelope. It does if the receiver cannot map the memory, or is long in
 * coming.
 *
 * Credit returns on envelopes that go anyway, and in shared memory also on one of its own. A
 * network carries nothing unasked, since a sender may have closed its socket, and a kernel that
 * gets bytes for a closed socket drops what it has yet to send.
 */
#pragma once

#include <sys/param.h>

#include "base/clock.h"
#include "engine/engine.h"
#include "memory/pieces.h"

/* For one rank of one team. */
#define CREDIT_OF_ALL_SENDERS ((size_t)32 << 20)
#define MOST_GRANTED ((size_t)64 << 20)
#define LEAST_GRANT ((size_t)16 << 10)

#define OFFER_PATIENCE (50 * MILLISECOND)

enum {
    MESSAGE_OVERHEAD = 256, /* what a message costs its receiver beside its bytes */
    TINY_BYTES = 256,       /* no more than a request weighs, so they go without credit too */
    INLINE_BYTES_IN_MEMORY = 4 << 10,
    INLINE_BYTES = 32 << 10,
    UNDER_WAY_PER_PEER = 32 /* of envelopes, of eager bodies and of cleared ones; the rest queue */
};

typedef enum {
    ENVELOPE_EAGER,
    ENVELOPE_RTS,
    ENVELOPE_CTS,
    ENVELOPE_CREDIT,
    ENVELOPE_OFFER
} envelope_kind_t;

typedef struct {
    uint64_t number; /* the send's */
    uint64_t tag, bytes;
    uint32_t credit; /* returned */
    uint8_t kind, dtype;
    bool inlined, staged;
} message_envelope_t;

typedef struct packet {
    STAILQ_ENTRY(packet) link;
    tutti_transfer_t transfer;
    message_envelope_t envelope;
    char payload[];
} packet_t;

/* What this rank keeps for one peer. */
typedef struct endpoint {
    int rank;
    const route_t *route;

    request_list_t queued;       /* sends beyond UNDER_WAY_PER_PEER */
    int envelopes, eager_bodies; /* under way */
    size_t credit, owed;         /* this rank's; the peer's, which is yet to be returned */
    int halvings;                /* of the patience of offers */
    uint64_t last_read;          /* the number of the latest offer to end, and when it did */
    int64_t read_at;
    message_envelope_t credit_envelope;
    tutti_transfer_t credit_transfer;

    int expected; /* receives that name it and have no message, and sends that it must clear */
    STAILQ_HEAD(, packet) incoming;
    TAILQ_ENTRY(endpoint) reading_link;
    char *loss; /* the transport's words, once no envelope can come */

    inbound_list_t waiting; /* beyond UNDER_WAY_PER_PEER, and so not yet cleared */
    int cleared_bodies;     /* under way */
} endpoint_t;

static inline size_t credit_of_each(const engine_t *engine)
{
    return CREDIT_OF_ALL_SENDERS / (size_t)MAX(engine->team->size - 1, 1);
}

static inline bool takes_credit_envelopes(const engine_t *engine, const endpoint_t *endpoint)
{
    return endpoint->route->tl->lending.reserve && endpoint->rank != engine->team->rank;
}

static inline uint64_t body_tag(uint64_t number)
{
    return BODY_TAG | (number & (BODY_TAG_SPAN - 1));
}

static inline size_t bytes_of(const tutti_request_t *request)
{
    return summary_bytes(&request->message.summary);
}

/* The envelope returns what is owed. */
static inline void envelope_send(endpoint_t *endpoint, message_envelope_t *envelope,
                                 tutti_transfer_t *transfer)
{
    envelope->credit = (uint32_t)endpoint->owed;
    endpoint->owed = 0;
    transfer->buffer = envelope;
    transfer->bytes = sizeof *envelope + (envelope->inlined ? envelope->bytes : 0);
    transfer->tag = ENVELOPE_TAG;
    transfer->peer = endpoint->rank;
    transfer->memory = TUTTI_MEMORY_HOST;
    endpoint->route->tl->send(endpoint->route->context, transfer);
}

static inline tutti_status_t of_device(tutti_request_t *request, tutti_status_t status)
{
    request->message.on_device = status != TUTTI_OK;
    return status;
}

/* A function here that meets an error gives it to engine_report_error, which halts the engine. */

/* ---- messages.c ---- */

/* Has the transport watch for the endpoint's next envelope. */
void endpoint_expect(engine_t *engine, endpoint_t *endpoint);
/* Reads the envelopes that have come, for the credit that they return. */
void endpoint_collect(engine_t *engine, endpoint_t *endpoint);
void message_finish(engine_t *engine, tutti_request_t *request, tutti_status_t status);

/* ---- sends.c ---- */

void send_submit(engine_t *engine, tutti_request_t *request);
void send_clear(engine_t *engine, uint64_t number);
void sends_advance(engine_t *engine);
/* For a send that waits for its receiver. For the second, its envelope must be over. */
void send_stop_waiting(engine_t *engine, tutti_request_t *request);
void send_withdraw_offer(engine_t *engine, tutti_request_t *request);
bool send_could_be_eager(const engine_t *engine, const tutti_request_t *request);

/* ---- offers.c ---- */

bool offer_suits(const engine_t *engine, const endpoint_t *endpoint,
                 const tutti_request_t *request);
void offer_begin(engine_t *engine, tutti_request_t *request);
void offer_end(engine_t *engine, tutti_request_t *request); /* if it has one */
/* Also those that this rank reads. */
void offers_advance(engine_t *engine);

/* ---- reads.c ---- */

void read_take_note(engine_t *engine, const ipc_message_t *note);
void reads_advance(engine_t *engine);

/* ---- receives.c ---- */

void receive_submit(engine_t *engine, tutti_request_t *request);
void receive_envelope(engine_t *engine, endpoint_t *endpoint, const message_envelope_t *envelope,
                      const void *payload);
void receives_advance(engine_t *engine, bool idle);
void receives_discard(messages_t *messages);
