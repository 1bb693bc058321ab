/* Waiting: spin while the rank has a core to itself, then yield, then sleep. */
#pragma once

#include "engine/engine.h"

/* Without the lock: drives every team until the request has ended, or `patience` has run out. */
void wait_at_most(tutti_request_t *request, int64_t patience);

static inline void wait_for(tutti_request_t *request)
{
    wait_at_most(request, TUTTI_FOREVER);
}

/* Without the lock: drives every team once. */
void wait_poll(tutti_request_t *request);

/* Drives unattended requests, and sleeps while there are none, until `*stop`. Whoever sets that
 * then calls server_wake, and whoever starts such a request, server_summon. */
void wait_serve(const _Atomic bool *stop);
void server_wake(void);
void server_summon(void);

/* Between these, the calling thread waits for a request, and wait_serve leaves the work to it. */
void deputy_begin(void);
void deputy_end(void);

extern _Atomic int sleeper_count;
void sleepers_wake_all(void);

/* Makes sleeping threads look again. The change that they should see was made under an engine's
 * lock, which a sleeper takes after it has counted itself, or else with sequential consistency. */
static inline void sleepers_wake(void)
{
    if (__builtin_expect(sleeper_count > 0, 0))
        sleepers_wake_all();
}
