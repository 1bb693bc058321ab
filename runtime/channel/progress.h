/* A network's work on the service thread: accepting, setting connections up, reading their links,
 * and driving their transports whenever no caller does. */
#pragma once

#include "channel/connection.h"

/* Both need the network's lock. The first does nothing the second time, and must have succeeded
 * before a connection is added to the network. */
tutti_status_t progress_start(tutti_network_t *network);
void progress_add(peer_connection_t *connection);

/* Under no lock. The network's connections are then the caller's. */
void progress_stop(tutti_network_t *network);
