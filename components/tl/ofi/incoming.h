/* What the matching of messages and the fetching of their bodies share. */
#pragma once

#include "ofi.h"

/* A message whose first head is here, but not yet both its body, if any, and its receive. */
typedef struct incoming {
    TAILQ_ENTRY(incoming) link;
    STAILQ_ENTRY(incoming) unfetched_link;
    tutti_table_link_t by_source, by_tag; /* until it has a receive */
    tutti_transfer_t *transfer;
    char *bounce; /* the body, where it could not wait for the receive or does not fit it */
    size_t eager_bytes, body_bytes;
    size_t announced, posted; /* bytes of the body */
    uint32_t sequence;        /* of the next fragment to be posted for */
    int peer;
    int references; /* one for each fragment under way, and one until the last is posted */
    bool failed;
    char eager[]; /* what came in the head */
} incoming_t;

/* receive.c */
void incoming_release(ofi_t *ofi, incoming_t *incoming, int error); /* one reference */

/* body.c */
void body_expect(ofi_t *ofi, ofi_peer_t *peer, incoming_t *incoming); /* at its first head */
void body_announce(const ofi_t *ofi, ofi_peer_t *peer,
                   incoming_t *incoming); /* at each later one */
bool body_fetch(ofi_t *ofi, ofi_peer_t *peer, bool idle);
void body_give_up(ofi_t *ofi, ofi_peer_t *peer);
