/* A message on its receiver's side, from its envelope until a receive has all of it. receives.c
 * matches it and says where it goes, and bodies.c brings it there. */
#pragma once

#include "engine/p2p/protocol.h"

typedef struct inbound {
    TAILQ_ENTRY(inbound) link, queue_link; /* the second is in `deferred`, `waiting` or `reads` */
    tutti_table_link_t by_peer, by_tag;    /* while it has no receive */
    tutti_table_link_t by_number;          /* while it is an offer */
    struct ipc_read *read;                 /* once that is lent */
    endpoint_t *endpoint;
    message_envelope_t envelope;
    tutti_request_t *request;
    char *buffer;    /* where it waits for its receive; NULL if it goes straight there */
    bool cleared;    /* its sender may send it, or is about to hear so */
    bool granted;    /* for `buffer`, and not for a receive */
    bool in_transit; /* it has a body_t, or is among `waiting` */
    bool here;       /* all of it has come */
    bool lost;       /* its sender has gone, and it will not come */
    bool answered;   /* of an offer */
    char payload[];
} inbound_t;

/* ---- receives.c ---- */

/* Ends its receive, and frees it. */
void inbound_finish(engine_t *engine, inbound_t *inbound);

/* ---- reads.c ---- */

/* An offer has come; it has got its receive; its sender has decided. NULL: it was no offer. */
void read_expect(engine_t *engine, inbound_t *inbound);
void read_match(engine_t *engine, inbound_t *inbound);
inbound_t *read_take_offer(engine_t *engine, int peer, uint64_t number);
void read_end(inbound_t *inbound); /* if it is being read, and the queue has been drained */

/* ---- bodies.c ---- */

/* Clears its sender if that is still to do, takes its body, and fills its receive if it has one. */
void body_start(engine_t *engine, inbound_t *inbound);
void bodies_advance(engine_t *engine);
void bodies_discard(messages_t *messages);
