/* Waiting: spin while the rank has a core to itself, then yield, then sleep. */
#pragma once

#include "engine/engine.h"

/* Without the lock: drives every team until the request has ended, or the time is up. */
void wait_at_most(tutti_request_t *request, int64_t longest_wait);

static inline void wait_for(tutti_request_t *request)
{
    wait_at_most(request, TUTTI_FOREVER);
}

/* The same, but it drives only the request's own team, and calls no progress hook. */
void wait_alone(tutti_request_t *request);

/* Without the lock: drives every team once. */
void wait_poll(tutti_request_t *request);

/* Drives non-blocking requests, and sleeps while there are none, until `*stop`. Whoever sets that
 * then calls progress_thread_wake, and whoever starts such a request, progress_thread_notify. */
void progress_thread_run(const _Atomic bool *stop);
void progress_thread_wake(void);
void progress_thread_notify(void);

/* Between these, the calling thread waits for a request, and progress_thread_run leaves the work to
 * it. */
void waiter_enter(void);
void waiter_leave(void);
