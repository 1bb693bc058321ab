/* Stalls, timeouts and errors. The caller holds the engine's lock. */
#pragma once

#include "base/clock.h"
#include "engine/engine.h"

#define SUPERVISE_EVERY MILLISECOND

/* The collectives, whoever drives the engine. */
void supervise(engine_t *engine, int64_t now);
/* For a collective that starts behind others. */
void supervise_queued(engine_t *engine, tutti_request_t *request);

/* The clock of a send or recv runs only while a thread waits for it, and calls this after each
 * look. `polls`: the thread merely tests it, and is not waiting if it has made other calls since.
 */
void supervise_wait(engine_t *engine, tutti_request_t *request, int64_t now, bool polls);

extern _Atomic bool calls_are_watched;
void supervise_note_call(void);

/* As any request starts. */
static inline void supervise_start(tutti_request_t *request)
{
    request->waiting_since = request->held_until = 0;
    if (__builtin_expect(atomic_load_explicit(&calls_are_watched, memory_order_relaxed), 0))
        supervise_note_call();
}

/* Neither a running request nor any collective that shares its clock times out before `until`. */
void supervise_hold(engine_t *engine, tutti_request_t *request, int64_t until);

/* What a running request waits for. */
stall_t supervise_stall(const engine_t *engine, const tutti_request_t *request, int64_t now);

/* Halts the engine. This thread's last error says why. `request` is NULL if it is nobody's. */
void supervise_failure(engine_t *engine, const tutti_request_t *request, tutti_status_t status);
