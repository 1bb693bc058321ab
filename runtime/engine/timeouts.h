/* Stalls and timeouts. The caller holds the engine's lock. */
#pragma once

#include "base/clock.h"
#include "engine/request.h"
#include "health/health.h"

#define TIMEOUTS_CHECKED_EVERY MILLISECOND

/* Collectives share a clock, which starts again whenever the first of them gets further. */
typedef struct {
    int64_t checked_at;
    int64_t queue_due;     /* no collective behind the first can time out before that */
    int64_t held_until;    /* nor any at all, */
    uint64_t held_through; /* until the one of this number has ended */
} timeouts_t;

/* The collectives, whoever drives the engine. */
void timeouts_check(engine_t *engine, int64_t now);
/* For a collective that starts behind others. */
void timeouts_note_queued(engine_t *engine, tutti_request_t *request);

/* The clock of a send or recv runs only while a thread waits for it, and calls this after each
 * look. `polls`: the thread merely tests it, and is not waiting if it has made other calls since.
 */
void timeouts_check_message(engine_t *engine, tutti_request_t *request, int64_t now, bool polls);

extern _Atomic bool calls_are_watched;
void timeouts_note_call(void);

/* As any request starts. */
static inline void timeouts_start(tutti_request_t *request)
{
    request->waiting_since = request->held_until = 0;
    if (__builtin_expect(atomic_load_explicit(&calls_are_watched, memory_order_relaxed), 0))
        timeouts_note_call();
}

/* Neither a running request nor any collective that shares its clock times out before `until`. */
void timeouts_extend(engine_t *engine, tutti_request_t *request, int64_t until);

/* What a running request waits for. */
stall_t request_stall(const engine_t *engine, const tutti_request_t *request, int64_t now);
