/* The runtime's own side of tutti/guard.h. */
#pragma once

#include <signal.h>
#include <tutti/guard.h>

/* Removes a handler that a library installed before it was guarded. That library can then no longer
 * put `before` back, over what the program may have installed by then. */
void guard_restore(int number, const struct sigaction *before);
