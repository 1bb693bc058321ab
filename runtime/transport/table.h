/* A team's routes, and which of them leads to each rank. */
#pragma once

#include "transport/route.h"

enum { MAX_ROUTES = 8, NO_ROUTE = UINT8_MAX };

typedef struct {
    route_t routes[MAX_ROUTES];
    int count;
    uint8_t *route_of; /* by rank; at this rank's own place, the route for loopback */
    int self_route;    /* the best one from this rank to itself */
    unsigned lending;  /* a bit for each route that lends */
} route_table_t;

/* It begins with NO_ROUTE to every rank. False: out of memory. */
bool route_table_init(route_table_t *table, int ranks);

/* Afterwards `count` is 0, and nothing touches a transfer or its buffer. */
void route_table_close(route_table_t *table, int64_t deadline);

/* Also closes what is still open, without waiting. A table that is all zero may be freed. */
void route_table_free(route_table_t *table);

static inline const route_t *route_to_peer(const route_table_t *table, int peer)
{
    return &table->routes[table->route_of[peer]];
}
