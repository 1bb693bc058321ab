/* Gives each rank of a team its RDMA port. */
#pragma once

#include "memory/contexts.h"
#include "team/bootstrap_group.h"
#include "transport/order.h"

/* Collective. Sorts this rank's ports, the nearest first. Ranks of a machine that have the same
 * nearest ones take turns at being first. `*rails` is how many ports every rank has, or 0 if none
 * has a choice. Where one has none, the result is TUTTI_ERR_UNSUPPORTED and names it. */
tutti_status_t nearest_ports_agree(const bootstrap_group_t *group, transport_order_t *order,
                                   const team_device_t *device, size_t *rails);

/* Puts first the port of a rail: the one with that index by name. */
void nearest_ports_take_rail(rdma_ports_t *ports, size_t rail);
