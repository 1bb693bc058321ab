/* The optional thread that advances non-blocking requests. It runs while any team holds it. */
#pragma once

#include <tutti.h>

tutti_status_t progress_thread_hold(void);
void progress_thread_release(void);
