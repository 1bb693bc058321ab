/* Closing channels. These need the connection's lock. */
#pragma once

#include "channel/connection.h"

/* Takes all of the channel's buffers back. It may drop the lock meanwhile. */
void channel_stop(tutti_channel_t *channel);

void channel_handle_started(tutti_channel_t *channel, uint64_t peer_started);
void channel_handle_close(tutti_channel_t *channel, uint64_t peer_started, bool aborted);

/* Returns whether any close still waits for the transport. */
bool channels_progress_closes(peer_connection_t *connection);
