/* Asks the kernel how a process of this host has ended. */
#pragma once

#include <stdbool.h>

/* Whether the process at the other end of a Unix socket, which it has closed, is known to have been
 * killed or to have exited with a status other than 0. */
bool peer_has_failed(int fd);
