/* Send and recv. They stand outside the order and the hash of collectives, and are matched here and
 * not by the transports; protocol.h says how. The caller holds the engine's lock. */
#pragma once

#include "engine/request.h"

typedef TAILQ_HEAD(, tutti_request) request_list_t;
typedef TAILQ_HEAD(, inbound) inbound_list_t;

typedef struct {
    request_list_t requests;        /* all that run */
    struct endpoint *endpoints;     /* by rank */
    TAILQ_HEAD(, endpoint) reading; /* those that have envelopes on their way in */
    struct packet *spare_packets;
    int spare_count;
    size_t packet_bytes;

    request_list_t sending;  /* those that have a transfer under way, or wait for their device */
    tutti_table_t uncleared; /* sends that wait for their CTS, by number */
    request_list_t offering; /* those of them that are offers */
    int64_t patience;        /* of an offer */

    tutti_table_t receives; /* that have no message yet, by peer and tag */
    int any_receives;       /* those of them that take any peer's */
    tutti_table_t
        unexpected; /* messages that have no receive yet, by peer and tag, and by tag alone */
    inbound_list_t inbounds, deferred; /* all; the unexpected whose senders are held back */
    tutti_table_t offered;             /* by peer and number */
    inbound_list_t reads;              /* offers that have a receive */
    int answered;                      /* of those */
    TAILQ_HEAD(, body) bodies;
    size_t granted; /* bytes that are held for unexpected messages beyond their senders' credit */
} messages_t;

static inline bool messages_run(const messages_t *messages)
{
    return !TAILQ_EMPTY(&messages->requests);
}

/* Also with messages that no receive has asked for yet. */
static inline bool messages_are_busy(const messages_t *messages)
{
    return messages_run(messages) || !TAILQ_EMPTY(&messages->bodies);
}

/* `messages` must not move. After an error too, messages_close follows. */
tutti_status_t messages_open(messages_t *messages, int ranks, bool networked);
void messages_close(messages_t *messages, int ranks);
/* Once the routes are closed: ends the requests with the engine's status, and closes. */
void messages_abandon(engine_t *engine);

void messages_submit(engine_t *engine, tutti_request_t *request);
/* `idle`: there is nothing better to do than to take in what no receive has asked for. */
void messages_advance(engine_t *engine, bool idle);

/* Fails the team if the request waits for a peer that the transport has lost. */
void messages_check_peer(engine_t *engine, const tutti_request_t *request);
