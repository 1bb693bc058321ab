/* What the matching of messages and the fetching of their bodies share. */
#ifndef TUTTI_TL_OFI_ARRIVAL_H
#define TUTTI_TL_OFI_ARRIVAL_H

#include "ofi.h"

/* A message whose first head is here, but not yet both its body, if any, and its receive. */
typedef struct arrival {
    TAILQ_ENTRY(arrival) link;
    STAILQ_ENTRY(arrival) unfetched_link;
    entry_t by_source, by_tag; /* until it has a receive */
    tutti_transfer_t *transfer;
    char *stash; /* the body, where it could not wait for the receive or does not fit it */
    size_t lead_bytes, body_bytes;
    size_t announced, posted; /* bytes of the body */
    uint32_t sequence;        /* of the next piece to be posted for */
    int peer;
    int holds; /* one for each piece under way, and one until the last is posted */
    int error;
    char lead[]; /* what came in the head */
} arrival_t;

/* receive.c */
void arrival_release(ofi_t *ofi, arrival_t *arrival, int error); /* one hold */

/* body.c */
void body_expect(ofi_t *ofi, peer_t *peer, arrival_t *arrival);         /* at its first head */
void body_announce(const ofi_t *ofi, peer_t *peer, arrival_t *arrival); /* at each later one */
bool body_fetch(ofi_t *ofi, peer_t *peer, bool idle);
void body_give_up(ofi_t *ofi, peer_t *peer);

#endif
