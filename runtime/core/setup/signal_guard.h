/* Outside libraries install signal handlers as they load or start: UCX takes SIGSEGV, and libfabric
 * SIGINT. Between these calls they may, and then the process gets its own handlers back. Guards may
 * nest, and overlap between threads. */
#pragma once

void signal_guard_enter(void);
void signal_guard_leave(void);
