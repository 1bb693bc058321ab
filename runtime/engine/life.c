/* An engine's life: opening, purging and closing. */
#include <stdio.h>
#include <time.h>

#include "base/clock.h"
#include "engine/engine.h"

enum { POLLS_IN_MEMORY = 1024, POLLS_ON_NETWORK = 16 };

#define BUSY_CLOSE (200 * MILLISECOND)

void engine_open(engine_t *engine, team_info_t *team, const interpreter_t *interpreter,
                 health_t *health)
{
    bool is_new = !engine->team;

    if (is_new) /* threads without the lock may be reading it otherwise */
        engine->team = team;
    queue_clear(&engine->collectives);
    queue_clear(&engine->finished);
    queue_clear(&engine->flushes);
    queue_clear(&engine->pending);
    engine->interpreter = *interpreter;
    engine->health = health;
    engine->recorder = health_recorder(health);
    engine->polls = team->crowded ? 0 : team->networked ? POLLS_ON_NETWORK : POLLS_IN_MEMORY;
    engine->signature = 0;
    engine->timeouts = (timeouts_t){.queue_due = TUTTI_FOREVER};
    engine->open = true;
    engine->activity.events++;
    failure_clear(&engine->failure);
    engine_list_add(engine, is_new);
    health_attach(health, failure_set, &engine->failure);
    engine->health_is_open = true;
}

/* A device's queue may hold copies to and from a route's memory, so it stops first. */
static void close_routes(engine_t *engine, int64_t deadline)
{
    engine_activate(engine);
    if (engine_polls_memory(engine))
        memory_manager_halt(engine->interpreter.memory);
    route_table_close(&engine->team->routes, deadline);
}

/* The devices and routes stop first, so that nothing writes to a buffer once its request has ended.
 * The engine halts, so that a request which is submitted after all never reaches them. */
void engine_purge(engine_t *engine)
{
    engine->failure.halted_at = TUTTI_FOREVER;
    close_routes(engine, 0);
    engine_end_requests(engine);
}

static bool starts_in(const tutti_request_t *request, const void *start, size_t bytes)
{
    return (request_src_bytes(request) > 0 && (uintptr_t)request->src - (uintptr_t)start < bytes) ||
           (request_dst_bytes(request) > 0 && (uintptr_t)request->dst - (uintptr_t)start < bytes);
}

bool engine_uses_memory(const engine_t *engine, const void *start, size_t bytes)
{
    const tutti_request_t *request;

    for (request = engine->collectives.first; request; request = request->next)
        if (starts_in(request, start, bytes))
            return true;
    for (request = engine->pending.first; request; request = request->next)
        if (starts_in(request, start, bytes))
            return true;
    for (request = TAILQ_FIRST(&engine->messages.requests); request;
         request = TAILQ_NEXT(request, message.link))
        if (starts_in(request, start, bytes))
            return true;
    return false;
}

bool engine_hold_health(engine_t *engine, const tutti_team_t *handle)
{
    engine->health_holders++;
    if (engine->health_is_open && engine->team->handle == handle)
        return true;
    engine->health_holders--;
    return false;
}

void engine_release_health(engine_t *engine)
{
    engine->health_holders--;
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
    char text[TITLE_MAX + 64];
    bool busy = engine_is_busy(engine);

    /* Peers hear of the leaving only once this rank's last bytes are on their way. A send that
     * nobody receives must not hold that up for long. */
    close_routes(engine, !engine_is_usable(engine)
                             ? 0
                             : deadline_after(busy ? BUSY_CLOSE : engine->team->timeout));
    snprintf(text, sizeof text, "%s was destroyed while this call ran",
             engine->team->wording.title);
    health_attach(engine->health, NULL, NULL);
    failure_set(&engine->failure, TUTTI_ERR_ABORTED, text);
    engine_purge(engine);
    await_health_holders(engine);

    tutti_status_t status = health_close(engine->health);
    interpreter_close(&engine->interpreter);
    engine->open = false;
    engine_list_remove(engine);
    engine_end_flushes(engine);
    return engine->failure.reported ? TUTTI_OK : status;
}
