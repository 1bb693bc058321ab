/* Tells an engine's meter what its requests do. It has one only under TUTTI_STATS. */
#pragma once

#include "engine/engine.h"

static inline meter_t *engine_meter(const engine_t *engine)
{
    return atomic_load_explicit(&engine->meter, memory_order_acquire);
}

static inline bool engine_is_metered(const engine_t *engine)
{
    return __builtin_expect(engine_meter(engine) != NULL, 0);
}

/* ---- Under the lock ---- */

/* A step is one try to get further. Its time is waiting if it got nowhere, and moving otherwise. */
typedef struct {
    uint64_t place, events;
} step_t;

step_t metering_begin_step(engine_t *engine, uint64_t tick);
/* `moved` adds to what the engine can tell by itself. `waits`: as in meter_end_step. */
void metering_end_step(engine_t *engine, step_t step, bool moved, bool waits);

void metering_start_request(engine_t *engine, tutti_request_t *request);
/* While it still holds its prepared call. */
void metering_end_request(engine_t *engine, const tutti_request_t *request, tutti_status_t status);

/* ---- Without the lock, around a thread's wait ---- */

/* True if metering_leave_wait must follow. */
static inline bool metering_enter_wait(engine_t *engine)
{
    if (!engine_is_metered(engine))
        return false;
    meter_enter_wait(engine_meter(engine));
    return true;
}

void metering_leave_wait(engine_t *engine);
