/* A tag of a channel is a channel too, with its own order, slots and flow control. Its id follows
 * from its parent's, so each end makes it when it first needs it, and it opens with no message.
 * It closes with its parent, and says so first: so the parent's close covers all that the other end
 * has not heard of. These need the connection's lock. */
#pragma once

#include "channel/connection.h"

/* An id has a number above its tag. Times TAG_KINDS, it is a transport's tag. */
enum { CHANNEL_TAG_BITS = 20, CHANNEL_NUMBER_BITS = 22 };

/* For a new channel that is no tag of another. */
uint64_t tagged_next_id(peer_connection_t *connection);

/* The channel that a frame is for. `*found` is NULL if that is gone. */
tutti_status_t tagged_find(peer_connection_t *connection, uint64_t id, tutti_channel_t **found);
