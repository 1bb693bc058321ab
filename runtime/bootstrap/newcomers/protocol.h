/* What a newcomer and rank 0 say on the link at the program's id. That link only hands out a ticket
 * for an ordinary rendezvous, at a second id, and later tells whether the members have taken the
 * team that came of it. Either end may send a TREE_FAILURE instead. */
#pragma once

#include "bootstrap/tree.h"

enum {
    NEWCOMER_HELLO = TREE_FAILURE + 1, /* a hello_t with no rank, and then the settings' text */
    NEWCOMER_TICKET,                   /* from rank 0: ticket_t */
    NEWCOMER_COMMIT                    /* from rank 0 */
};

enum { NEWCOMER_HELLO_MAX = 1 << 20 };

typedef struct {
    tutti_id_t id;
    int32_t rank, size;
    int64_t patience; /* for making the team */
    char name[64];
} ticket_t;
