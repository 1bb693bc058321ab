/* Telling a peer that this end has run out of descriptors or memory. Each passes the last error on.
 */
#pragma once

#include "base/report.h"
#include "channel/connection.h"

void name_this_process(char name[PEER_NAME_BYTES]);

/* A CHANNEL_REJECT, whose body is `text`. */
frame_t reject_frame(tutti_status_t status, char text[ERROR_TEXT_MAX]);

/* ---- Without a connection. These may wait a moment, and must not hold the network's lock. ---- */

/* A sender that has been accepted, whose stream it closes; and the next, or false if there is none.
 */
void reject_sender(tutti_network_t *network, stream_t stream, tutti_status_t status);
bool reject_next_sender(tutti_network_t *network, tutti_status_t status);

/* The listener that a sender cannot connect to. Returns `status`. */
tutti_status_t reject_listener(const dialer_t *dialer, uint64_t listener, tutti_status_t status);
