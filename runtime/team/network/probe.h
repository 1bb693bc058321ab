/* Finds out whether a network that all ranks have opened joins them, which for RDMA no address
 * shows: two fabrics, or two rails of one, may look alike. */
#pragma once

#include "team/bootstrap_group.h"
#include "transport/rdma_ports.h"
#include "transport/route.h"

/* Collective. Each rank trades a message with the next rank that is on another host, and these
 * pairs link all ranks. TUTTI_ERR_MISMATCH names one that cannot. After any failure the route,
 * which is open on `port`, is closed. */
tutti_status_t probe_route(const bootstrap_group_t *group, const core_settings_t *core,
                           route_t *route, const rdma_port_t *port, const int *host_of);
