/* What the ends of a peer connection tell each other over its link. These need its lock. */
#pragma once

#include "channel/connection.h"

/* The types of the frames, whose `id` is a channel's. Only the first two have a body. */
typedef enum {
    CHANNEL_ADDRESS,  /* each end's transport's, once */
    CHANNEL_REJECT,   /* an end gives the connection up: a status, and its text */
    CHANNEL_ANNOUNCE, /* before the addresses: the listener of that number is to get a channel */
    CHANNEL_OPEN,     /* a new channel, for the listener of that number */
    CHANNEL_OPENED,   /* the answer; 0 if there is no such listener */
    CHANNEL_GRANT,    /* how many receives have been posted */
    CHANNEL_HELD,     /* the message of that number is too long to go without a grant */
    CHANNEL_CLOSED,   /* how many messages this end has handed to its transport */
    CHANNEL_ABORTED,  /* the same from a sender, some of whose sends had not ended */
    CHANNEL_STARTED,  /* the same from a sender that is still open, to a receiver that has closed */
    CHANNEL_DELIVERED /* the sender's end mark has arrived, and so has all before it */
} channel_message_t;

void protocol_send(const tutti_channel_t *channel, channel_message_t type, uint64_t value);
void protocol_send_address(peer_connection_t *connection, uint64_t domain);

/* peer_connection_fail, which also tells the peer why. */
void protocol_reject(peer_connection_t *connection, tutti_status_t status);

/* Handles what has come. On the service thread, since that may open the transport. */
void protocol_receive(peer_connection_t *connection);

/* The same for a sender that is up and waits: the service thread may have no core while it polls.
 */
void protocol_poll(peer_connection_t *connection);
