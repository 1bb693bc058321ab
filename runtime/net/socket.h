/* Stream sockets with deadlines. Descriptors are non-blocking and close on exec; no call raises
 * SIGPIPE or fails for a signal. A failure is -1 or false, with errno: ETIMEDOUT for the deadline,
 * and ECONNRESET for the end of the stream. */
#pragma once

#include <poll.h>

#include "net/address.h"

/* Fills in the port or name that the kernel chose. [::] also takes IPv4. */
int socket_listen(address_t *address);
int socket_accept(int listener); /* EAGAIN when nobody is there */

/* Ends a listener even where a forked process still holds it. */
void socket_stop_listening(int listener);
void socket_stop_all(const int *listeners, int count); /* but for those that are negative */

int socket_connect(const address_t *address, int64_t deadline);

/* The same in two steps: once the descriptor polls writable, ask whether it has connected. A Unix
 * listener with a full queue gives EAGAIN at the start. */
int socket_connect_start(const address_t *address);
bool socket_connected(int fd);

address_t socket_address(int fd);  /* of this end */
bool socket_stays_on_host(int fd); /* both ends are in one network namespace */

bool socket_read(int fd, void *buffer, size_t bytes, int64_t deadline);
bool socket_write(int fd, const void *buffer, size_t bytes, int64_t deadline);

/* poll(2) until a deadline. With no descriptors it sleeps. */
int poll_until(struct pollfd *fds, int count, int64_t deadline);

/* Closes, keeps errno and returns -1. */
int socket_discard(int fd);
