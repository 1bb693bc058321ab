/* The slow ends of an engine's lock: waiting for it, and running callbacks once it is given up. */
#include <sched.h>
#include <time.h>

#include "base/clock.h"
#include "engine/engine.h"

enum { YIELDS_BEFORE_SLEEP = 200 };

/* A holder never waits for a peer, but it may be moving a gigabyte. */
void engine_lock_contended(engine_t *engine)
{
    for (unsigned tries = 0;
         atomic_load_explicit(&engine->locked, memory_order_relaxed) || !engine_try_lock(engine);
         tries++) {
        if (tries < YIELDS_BEFORE_SLEEP)
            sched_yield();
        else
            nanosleep(&(struct timespec){.tv_nsec = 50 * MICROSECOND}, NULL);
    }
}

static _Thread_local request_queue_t *outer; /* the callbacks that this thread is running */

bool engine_is_calling_back(void)
{
    return outer != NULL;
}

static void call_back(tutti_request_t *request)
{
    engine_t *engine = request->engine;

    if (request->callback) {
        bool ignored = meter_ignores_thread; /* what a callback starts is the program's */

        meter_ignores_thread = false;
        if (request->result != TUTTI_OK)
            tutti_set_error("%s", engine->failure.text);
        request->callback(request->result, request->context);
        meter_ignores_thread = ignored;
    }
    atomic_store(&request->status, request->result);
    engine->ending--;
}

/* A callback may start a request that ends at once. That one's callback waits its turn in the
 * outermost call here, so that a long chain does not use up the stack. */
void engine_unlock_and_call_back(engine_t *engine)
{
    request_queue_t due = engine->finished;

    queue_clear(&engine->finished);
    atomic_store_explicit(&engine->locked, false, memory_order_release);
    if (outer) {
        *outer->end = due.first;
        outer->end = due.end;
        return;
    }
    outer = &due;
    while (due.first)
        call_back(queue_take(&due));
    outer = NULL;
    sleepers_wake();
}
