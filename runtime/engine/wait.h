/* Waiting: spin while the rank has a core to itself, then yield, then sleep. */
#pragma once

#include "engine/engine.h"

/* Without the lock: drives every team until the request has ended. */
void wait_for(tutti_request_t *request);

/* Without the lock: drives every team once. */
void wait_poll(tutti_request_t *request);

/* Drives unattended requests, and sleeps while there are none, until `*stop`. Whoever sets that, or
 * starts such a request, then calls sleepers_wake. */
void wait_serve(const _Atomic bool *stop);

extern _Atomic int sleeper_count;
void sleepers_wake_all(void);

/* Makes sleeping threads look again. The change that they should see was made under an engine's
 * lock, which a sleeper takes after it has counted itself, or else with sequential consistency. */
static inline void sleepers_wake(void)
{
    if (__builtin_expect(sleeper_count > 0, 0))
        sleepers_wake_all();
}
