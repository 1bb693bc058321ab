/* A network's transport, and its devices. */
#pragma once

#include "channel/network.h"

/* Checks the settings, takes the best transport that starts, and lists its devices that work. */
tutti_status_t devices_choose(tutti_network_t *network);

/* Opens one end of a route on a device. It can take 0.3 s. Over TCP it takes `address`, this end of
 * a link to the peer, even where that lies on another device: it is known to work. */
tutti_status_t device_open_route(const tutti_network_t *network, int device, int end,
                                 address_t address, route_t *route);

/* Fills in what the kernel knows of the device of that name. */
void device_describe(tutti_network_device_t *device);
