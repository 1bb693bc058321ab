/* An endpoint and its streams. Whatever takes one of them here needs the connector's lock.
 *
 * A dial may pass the handshake at several addresses of one peer, and so the dialling end sends a
 * request of one byte on the connection that it keeps. It uses that once it has the answer. */
#pragma once

#include <tutti/net.h>

#include "net/endpoint/connector.h"

enum { REQUEST = '?', ANSWER_ACCEPTED = 'y', ANSWER_REFUSED = 'n' };

typedef struct {
    uint64_t id, loopback_key, in_clear;
    secret_t secret;
    candidates_t candidates;
} endpoint_address_t;

/* The PSK's identity. */
typedef struct {
    uint64_t id; /* of the accepting endpoint */
    uint32_t from, to, stripe, zero;
} stream_name_t;

typedef enum { STREAM_DIALING, STREAM_DIALED, STREAM_ACCEPTED, STREAM_FAILED } stream_origin_t;

struct tutti_stream {
    tutti_table_link_t by_name;
    SLIST_ENTRY(tutti_stream) link;
    STAILQ_ENTRY(tutti_stream) event_link;
    tutti_endpoint_t *endpoint;
    int peer, stripe;
    stream_origin_t origin;
    stream_t stream;         /* open while it is dialling, once only the answer is missing */
    struct attempt *attempt; /* while it is dialling */
    int error;
    char *reason;
    address_text_t address;
};

struct tutti_endpoint {
    tutti_table_link_t by_id;
    LIST_ENTRY(tutti_endpoint) link;
    connector_t *connector;
    endpoint_address_t own, *addresses;
    int self, peers;
    int64_t patience; /* with a peer that is out of reach */

    tutti_table_t by_name;
    SLIST_HEAD(, tutti_stream) streams;
    STAILQ_HEAD(, tutti_stream) events;
    int shortage; /* an errno that is yet to be told */
    atomic_bool has_events;
    int wakeup;
};

/* endpoint.c */
tutti_stream_t *endpoint_find_stream(const tutti_endpoint_t *endpoint, int peer, int stripe);
tutti_stream_t *endpoint_add_stream(tutti_endpoint_t *endpoint, int peer, int stripe);
void endpoint_announce(tutti_stream_t *stream, stream_origin_t origin);
void endpoint_ran_out(tutti_endpoint_t *endpoint, int error);
bool may_open_stripe(void);

/* attempt.c */
void attempt_cancel(tutti_stream_t *stream);

/* flow.c */
void flow_keep_alive(const tutti_stream_t *stream);
