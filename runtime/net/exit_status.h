/* Asks the kernel how a process of this host has ended. */
#pragma once

/* The status, as wait(2) gives it, of the process at the other end of a Unix socket that it has
 * closed. -1 if it is unknown. */
int peer_exit_status(int fd);
