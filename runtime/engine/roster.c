/* The list of engines, and what becomes of them in a forked child. */
#include "engine/roster.h"

#include <pthread.h>

static _Atomic(engine_t *) first;
static _Atomic int unattended;

/* The threads that held locks are not in the child, and what it sent would reach the peers as the
 * parent's. Calls that were running end at once, untouched by the transports. */
static void disown_in_child(void)
{
    for (engine_t *engine = first; engine; engine = engine->next_enrolled) {
        engine->locked = false;
        engine->unattended = 0;
        queue_clear(&engine->finished);
        if (engine->open) {
            engine->inherited = true;
            engine->failing = true;
            engine->status = TUTTI_ERR_STATE;
        }
    }
    unattended = 0;
}

static void watch_forks(void)
{
    pthread_atfork(NULL, NULL, disown_in_child);
}

void roster_enrol(engine_t *engine)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    pthread_once(&once, watch_forks);
    if (engine->enrolled)
        return;
    engine->enrolled = true;
    engine->next_enrolled = first;
    while (!atomic_compare_exchange_weak(&first, &engine->next_enrolled, engine))
        continue;
}

engine_t *roster_first(void)
{
    return first;
}

void roster_count_unattended(engine_t *engine, int change)
{
    engine->unattended += change;
    unattended += change;
}

int roster_unattended(void)
{
    return unattended;
}
