/* What a network's connections tell its listeners, which senders know by their numbers. Each of
 * these takes the network's lock. */
#pragma once

#include "channel/connection.h"

/* Whether there is such a listener, which then has the channel. */
bool listeners_offer(tutti_channel_t *channel, uint64_t number);

/* The connection is about to bring that one a channel. */
void listeners_expect(const peer_connection_t *connection, uint64_t number);

/* These pass the last error to one listener, and to those that expect the connection. */
void listeners_fail(tutti_network_t *network, uint64_t number, tutti_status_t status);
void listeners_fail_expecting(const peer_connection_t *connection, tutti_status_t status);
