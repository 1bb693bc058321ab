/* The guard of tutti/guard.h, with the thread's signal stack kept too. Guards may nest. */
#pragma once

void signal_guard_enter(void);
void signal_guard_leave(void);

/* dlopen, after which the object is guarded, and none of the handlers that it came with is left. */
void *signal_guard_open(const char *path, int mode);
