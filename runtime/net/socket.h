/* What streams and listeners ask of the kernel. Only runtime/net includes this. */
#pragma once

#include <poll.h>

#include "net/address.h"

/* Non-blocking, and closed on exec. A failure is -1 with errno. */
int socket_open(int family);

/* Closes, keeps errno and returns -1. */
int socket_discard(int fd);

address_t socket_address(int fd);
address_t socket_peer_address(int fd);

/* poll(2) until a deadline, which no signal cuts short. */
int poll_until(struct pollfd *fds, size_t count, int64_t deadline);
