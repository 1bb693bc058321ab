/* Finds the ranks that a stalled call is waiting for in the end, and says where they stand. */
#pragma once

#include "health/query.h"

/* From the query's answers. The text is "CALL `what` DURATION: RANKS". */
verdict_t stragglers_describe(const status_query_t *query, const stall_t *stall, const char *what,
                              int64_t duration);
