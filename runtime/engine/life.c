/* An engine's life: opening, failing, and closing. */
#include <sched.h>
#include <stdio.h>
#include <time.h>

#include "base/clock.h"
#include "engine/engine_list.h"
#include "engine/wait.h"

enum { POLLS_IN_MEMORY = 1024, POLLS_ON_NETWORK = 16 };

#define ABORT_LOCK_TIMEOUT (100 * MILLISECOND)
#define BUSY_CLOSE (200 * MILLISECOND)

/* Without the lock, from any thread. The requests end when the engine is next driven. */
static void set_failed(void *context, tutti_status_t status, const char *text)
{
    engine_t *engine = context;

    if (atomic_exchange(&engine->failing, true))
        return;
    snprintf(engine->error, sizeof engine->error, "%s", text);
    atomic_store(&engine->status, status);
    sleepers_wake();
}

void engine_open(engine_t *engine, const engine_params_t *params, const interpreter_t *interpreter,
                 bridge_t *bridge, health_t *health)
{
    queue_clear(&engine->collectives);
    queue_clear(&engine->finished);
    queue_clear(&engine->flushes);
    engine->params = *params;
    engine->interpreter = *interpreter;
    engine->bridge = bridge;
    bridge_bind(bridge, &engine->interpreter);
    engine->health = health;
    engine->recorder = health_recorder(health);
    engine->polls = params->crowded ? 0 : params->networked ? POLLS_ON_NETWORK : POLLS_IN_MEMORY;
    engine->bridged = false;
    engine->inherited = false;
    engine->halted_at = engine->failed_at = 0;
    engine->signature = 0;
    engine->queue_due = TUTTI_FOREVER;
    engine->held_through = 0;
    engine->open = true;
    engine->crowded = params->crowded;
    engine->generation = params->generation;
    engine->failing = false;
    engine->aborted = false;
    engine->refused = false;
    engine->status = TUTTI_OK;
    engine->events++;
    engine_list_add(engine);
    health_attach(health, set_failed, engine);
    engine->health_is_open = true;
}

static bool uses_bridge(const engine_t *engine)
{
    return engine->device_requests > 0 || engine->bridged;
}

/* A device's queue may hold copies to and from a route's memory, so it stops first. */
static void close_routes(engine_t *engine, int64_t deadline)
{
    engine_list_activate(engine);
    if (uses_bridge(engine))
        bridge_halt(engine->bridge);
    for (int i = 0; i < engine->params.route_count; i++)
        route_close(&engine->interpreter.routes[i], deadline);
    engine->params.route_count = 0;
}

/* The devices and routes stop first, so that nothing writes to a buffer once its request has ended.
 * The engine halts, so that a request which is submitted after all never reaches them. */
void engine_purge(engine_t *engine)
{
    engine->halted_at = TUTTI_FOREVER;
    close_routes(engine, 0);
    engine_end_requests(engine);
}

bool engine_hold_health(engine_t *engine, uintptr_t generation)
{
    engine->health_holders++;
    if (engine->health_is_open && engine->generation == generation)
        return true;
    engine->health_holders--;
    return false;
}

void engine_release_health(engine_t *engine)
{
    engine->health_holders--;
}

/* Programs take their buffers back once an abort returns, so it purges the engine itself. A
 * thread that keeps the lock for longer is closing the engine or driving it, and does the same. */
bool engine_abort(engine_t *engine, uintptr_t generation)
{
    if (!engine_hold_health(engine, generation))
        return false;
    health_fail(engine->health, NULL, TUTTI_ERR_ABORTED, "rank %d has aborted it",
                engine->params.rank);
    health_abort_shrink(engine->health, true);
    engine->aborted = true;
    engine_release_health(engine);
    sleepers_wake();
    for (int64_t deadline = deadline_after(ABORT_LOCK_TIMEOUT); !engine_try_lock(engine);
         sched_yield())
        if (tutti_now() > deadline)
            return true;
    if (engine->open && engine->generation == generation)
        engine_purge(engine);
    engine_unlock(engine);
    return true;
}

tutti_status_t engine_fail(engine_t *engine, tutti_status_t status)
{
    health_fail(engine->health, NULL, status, "a call failed on rank %d: %s", engine->params.rank,
                tutti_last_error());
    engine_purge(engine);
    return engine_refusal(engine);
}

/* Its holders are in a shrink, which now ends, or in something that takes a moment. */
static void await_health_holders(engine_t *engine)
{
    engine->health_is_open = false;
    if (engine->health_holders > 0)
        health_abort_shrink(engine->health, true);
    while (engine->health_holders > 0)
        nanosleep(&(struct timespec){.tv_nsec = 100 * MICROSECOND}, NULL);
}

tutti_status_t engine_close(engine_t *engine)
{
    char text[TEAM_NAME_MAX + 64];
    bool busy = engine_is_busy(engine);

    /* Peers hear of the leaving only once this rank's last bytes are on their way. A send that
     * nobody receives must not hold that up for long. */
    close_routes(engine, !engine_is_usable(engine)
                             ? 0
                             : deadline_after(busy ? BUSY_CLOSE : engine->params.timeout));
    snprintf(text, sizeof text, "team \"%s\" was destroyed while this call ran",
             engine->params.name);
    health_attach(engine->health, NULL, NULL);
    set_failed(engine, TUTTI_ERR_ABORTED, text);
    engine_purge(engine);
    await_health_holders(engine);

    tutti_status_t status = health_close(engine->health);
    interpreter_free(&engine->interpreter);
    bridge_destroy(engine->bridge);
    free(engine->params.route_of);
    engine->open = false;
    engine->crowded = false;
    engine_list_remove(engine);
    engine_end_flushes(engine);
    return engine->refused ? TUTTI_OK : status;
}

tutti_status_t engine_refusal(engine_t *engine)
{
    if (engine->inherited)
        return tutti_fail(TUTTI_ERR_STATE,
                          "team \"%s\" belongs to the process that this one was forked from",
                          engine->params.name);
    if (!engine->open)
        return tutti_fail(TUTTI_ERR_STATE, "team \"%s\" has been destroyed or finalized",
                          engine->params.name);
    engine->refused = true;
    return tutti_fail(engine->status, "%s", engine->error);
}
