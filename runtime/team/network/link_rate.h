/* Measures the network for the cost model. Two ranks do so for all, whatever the team's size. */
#pragma once

#include "team/bootstrap_group.h"
#include "transport/table.h"

/* Collective, before anything else has used the routes. Rank 0 and `partner` time messages to each
 * other, and every rank gets the rate of the slower direction. Ranks that all know it from one
 * earlier team keep that. A measurement that fails closes the routes. */
tutti_status_t link_rate_measure(const bootstrap_group_t *group, route_table_t *table, int partner,
                                 int64_t link_timeout, int64_t *rate);
