/* The caller's allgather may be open to the network, so only an id goes through it, and the ranks
 * then meet at rank 0 like all others. */
#pragma once

#include "bootstrap/exchange.h"

/* Collective over `callback`. A rank that cannot take part calls group_decline. */
tutti_status_t callback_meet(exchange_t *callback, const join_options_t *given,
                             exchange_t **exchange);
