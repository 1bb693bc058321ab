/* A send or recv goes in pieces, and ends with a shorter one. Where it is staged, one piece is
 * copied while another is on the wire. It has no program: it may be short, and from any peer. */
#pragma once

#include "memory/attributes.h"

/* It is no round number, so that few messages end with an empty piece. */
#define MESSAGE_PIECE_BYTES (((size_t)4 << 20) + 4096)

#define MOST_PINNED_FOR_PIECES ((size_t)32 << 20) /* by all of a device context's messages */

/* For a request that has a device context. Each is given the transfer of the piece that starts
 * `done` bytes into the buffer, and gives TUTTI_IN_PROGRESS until it can go on. The first two wait
 * for the caller's stream, and point the transfer at memory that the route reaches. */
tutti_status_t pieces_before_send(buffer_attributes_t *attributes, const route_t *route,
                                  size_t done, size_t total, tutti_transfer_t *transfer);
tutti_status_t pieces_before_recv(buffer_attributes_t *attributes, const route_t *route,
                                  size_t done, size_t total, tutti_transfer_t *transfer);
tutti_status_t pieces_after_recv(buffer_attributes_t *attributes, char *buffer, size_t done,
                                 const tutti_transfer_t *transfer);
