/* Agrees on the transport of each pair of ranks. */
#pragma once

#include "health/health.h"
#include "memory/contexts.h"
#include "select/selection.h"
#include "team/addresses.h"
#include "transport/table.h"

typedef struct {
    route_table_t table;

    /* The same on every rank. */
    topology_t topology; /* all but `crowded` and `link_rate` */
    size_t slot_bytes;
    int depth;
} routing_t;

/* Whatever comes of it, routing_discard follows, unless an engine has taken the routes over. */
tutti_status_t routing_agree(const bootstrap_group_t *group, setup_t *setup, health_t *health,
                             const team_device_t *device, const team_addresses_t *addresses,
                             routing_t *routing);
void routing_discard(routing_t *routing);
