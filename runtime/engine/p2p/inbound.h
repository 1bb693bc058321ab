/* A message on its receiver's side, from its envelope until a receive has all of it. receives.c
 * matches it and says where it goes, and bodies.c brings it there. */
#pragma once

#include "engine/p2p/protocol.h"

typedef struct inbound {
    TAILQ_ENTRY(inbound) link, queue_link; /* the second is in `deferred` or `waiting` */
    tutti_table_link_t by_peer, by_tag;    /* while it has no receive */
    endpoint_t *endpoint;
    message_envelope_t envelope;
    tutti_request_t *request;
    char *buffer;    /* where it waits for its receive; NULL if it goes straight there */
    bool cleared;    /* its sender may send it, or is about to hear so */
    bool granted;    /* for `buffer`, and not for a receive */
    bool in_transit; /* it has a body_t, or is among `waiting` */
    bool here;       /* all of it has come */
    bool lost;       /* its sender has gone, and it will not come */
    char payload[];
} inbound_t;

/* ---- receives.c ---- */

/* Ends its receive, and frees it. */
void inbound_finish(engine_t *engine, inbound_t *inbound);

/* ---- bodies.c ---- */

/* Clears its sender if that is still to do, takes its body, and fills its receive if it has one. */
void body_start(engine_t *engine, inbound_t *inbound);
void bodies_advance(engine_t *engine);
void bodies_discard(messages_t *messages);
