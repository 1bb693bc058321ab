/* Agrees on the transport of each pair of ranks. */
#pragma once

#include "health/health.h"
#include "select/selection.h"
#include "team/bootstrap_group.h"
#include "transport/table.h"

typedef struct {
    route_table_t table;

    /* The same on every rank. */
    topology_t topology; /* all but `crowded` */
    size_t slot_bytes;
    int depth;
} routing_t;

/* Whatever comes of it, routing_discard follows, unless an engine has taken the routes over. */
tutti_status_t routing_agree(const bootstrap_group_t *group, setup_t *setup, health_t *health,
                             routing_t *routing);
void routing_discard(routing_t *routing);
