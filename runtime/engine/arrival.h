/* A message on its receiver's side, from its envelope until a receive has all of it. receives.c
 * matches it and says where it goes, and fetches.c brings it there. */
#pragma once

#include "engine/protocol.h"

typedef struct arrival {
    TAILQ_ENTRY(arrival) link, queue_link; /* the second is in `unanswered` or `unfetched` */
    table_link_t by_peer, by_tag;          /* while it has no receive */
    endpoint_t *endpoint;
    message_envelope_t envelope;
    tutti_request_t *request;
    char *buffer;  /* where it waits for its receive; NULL if it goes straight there */
    bool answered; /* its sender has, or is about to have, leave to send it */
    bool granted;  /* for `buffer`, and not for a receive */
    bool fetching; /* it has a fetch, or waits for its turn */
    bool here;     /* all of it has come */
    bool lost;     /* its sender has gone, and it will not come */
    char payload[];
} arrival_t;

/* ---- receives.c ---- */

/* Ends its receive, and frees it. */
void arrival_finish(engine_t *engine, arrival_t *arrival);

/* ---- fetches.c ---- */

/* Clears its sender if that is still to do, takes its body, and fills its receive if it has one. */
void fetch_start(engine_t *engine, arrival_t *arrival);
void fetches_advance(engine_t *engine);
void fetches_discard(messages_t *messages);
