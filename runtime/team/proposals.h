/* Agrees on the transport that a team tries next: the best that any rank has yet to try. */
#pragma once

#include "team/bootstrap_group.h"
#include "transport/order.h"

enum { PROPOSAL_NAME_BYTES = 59, MOST_PROPOSALS = 32 };

typedef struct {
    int32_t precedence; /* 0: there is nothing more to try */
    bool rdma;
    char name[PROPOSAL_NAME_BYTES];
} proposal_t;

/* It starts zeroed, but for the order's `setup`. */
typedef struct {
    transport_order_t order;
    bool on_demand;
    proposal_t tried[MOST_PROPOSALS];
    int tried_count;
} proposals_t;

/* Collective. Modules that wait to be needed come after all that are at hand. `*component` is NULL
 * if this rank cannot make the attempt. */
tutti_status_t proposals_next(proposals_t *proposals, const bootstrap_group_t *group,
                              proposal_t *next, const component_t **component);
