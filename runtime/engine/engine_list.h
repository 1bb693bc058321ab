/* The process's engines, so that a wait on one team can drive all the others. One that has been
 * idle for a while is parked: one descriptor then watches for all such, and a waiter never visits
 * them. */
#pragma once

#include "engine/engine.h"

/* Each team holds that descriptor open. */
tutti_status_t engine_list_hold(void);
void engine_list_release(void);

/* ---- Under the engine's lock ---- */

void engine_list_add(engine_t *engine);
void engine_list_unpark(engine_t *engine);
/* Of an engine that is not parked, and closes. */
void engine_list_remove(engine_t *engine);

static inline void engine_list_activate(engine_t *engine)
{
    if (__builtin_expect(engine->parked, 0))
        engine_list_unpark(engine);
}

/* Adds to an engine's count of non-blocking requests, and to the process's. */
void engine_list_count_nonblocking(engine_t *engine, int change);

/* ---- Under no lock ---- */

/* The engines that are not parked, by `next_active`. A walk meets each that is active all through
 * it, and may meet others, closed ones too. */
engine_t *engine_list_first(void);

int engine_list_nonblocking(void);
bool engine_list_has_crowded(void);

/* It turns readable when something has come for a parked engine, which engine_list_wake_parked
 * activates. */
int engine_list_descriptor(void);
void engine_list_wake_parked(void);

/* Now and then drives the engines that have no request, and parks those that are idle. Cheap to
 * call often. */
void engine_list_park_idle(int64_t now);
