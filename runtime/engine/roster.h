/* The process's engines, so that a wait on one team can drive all the others. One that has been
 * idle for a while is parked: one descriptor then watches for all such, and a waiter never visits
 * them. */
#pragma once

#include "engine/engine.h"

/* Each team holds that descriptor open. */
tutti_status_t roster_hold(void);
void roster_release(void);

/* ---- Under the engine's lock ---- */

void roster_enrol(engine_t *engine);
void roster_unpark(engine_t *engine);
/* Of an engine that is not parked, and closes. */
void roster_remove(engine_t *engine);

static inline void roster_activate(engine_t *engine)
{
    if (__builtin_expect(engine->parked, 0))
        roster_unpark(engine);
}

/* Adds to an engine's count of unattended requests, and to the process's. */
void roster_count_unattended(engine_t *engine, int change);

/* ---- Under no lock ---- */

/* The engines that are not parked, by `next_active`. A walk meets each that is active all through
 * it, and may meet others, closed ones too. */
engine_t *roster_first(void);

int roster_unattended(void);
bool roster_has_crowded(void);

/* It turns readable when something has come for a parked engine, which roster_rouse activates. */
int roster_descriptor(void);
void roster_rouse(void);

/* Now and then drives the engines that have no request, and parks those that are idle. Cheap to
 * call often. */
void roster_tidy(int64_t now);
