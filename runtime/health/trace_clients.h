/* Answers `tutti trace --pid`, once every team that the client found has had its query. Everything
 * here needs the control lock. */
#pragma once

#include "health/query.h"

/* False if the client just waits with earlier ones. Otherwise trace_clients_query follows for each
 * team, and then trace_clients_release. */
bool trace_clients_add(link_id_t link);
void trace_clients_query(status_query_t *query);
void trace_clients_release(void);

/* For a query that ends, whatever it was for. A team that is not `answered` is left out. */
void trace_clients_add_team(const status_query_t *query, bool answered);
