/* Beside its port, rank 0 listens on a Unix socket. The ranks of its own host take that, and so
 * need neither a key file nor OpenSSL. */
#pragma once

#include "bootstrap/rendezvous.h"

/* Call it before binding the port, so that a joiner that finds the port finds the socket too.
 * `bound` is the address at which that will be, or NULL for all. A failure has errno. */
bool root_socket_listen(const rendezvous_t *rendezvous, const address_t *bound, uint16_t port,
                        listener_t *listener);

/* Runs a round of rank 0's dial, as dial_until does, but by that socket if there is one. */
bool root_socket_dial(const rendezvous_t *rendezvous, dial_t *dial, stream_t *stream,
                      int64_t deadline);

/* The sockets that a rank 0 with the addresses `found` may have beside one of its ports. */
address_list_t root_socket_names(const rendezvous_t *rendezvous, const address_list_t *found,
                                 int port_index);

typedef struct {
    char text[256];
} holder_text_t;

/* "user nobody (uid 65534) holds @name", if another user holds a Unix socket at which rank 0 would
 * listen; else empty. That user is sent nothing. */
holder_text_t root_socket_holder(const rendezvous_t *rendezvous, const address_list_t *found);
