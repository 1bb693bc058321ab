/* How the process at the other end of a Unix stream has ended. */
#pragma once

#include "net/stream.h"

/* As wait(2) gives it, once the peer has closed the stream. -1 if it is unknown. */
int stream_peer_exit_status(const stream_t *stream);
