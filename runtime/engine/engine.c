/* Runs a team's requests, and ends them all when it fails. */
#include "engine/engine.h"

#include <stdarg.h>
#include <stdio.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/hash.h"
#include "engine/roster.h"
#include "engine/wait.h"

enum { POLLS_IN_MEMORY = 1024, POLLS_ON_NETWORK = 16 };

#define IDLE_AFTER (100 * MICROSECOND)
#define SUPERVISE_EVERY MILLISECOND

void engine_open(engine_t *engine, const engine_params_t *params, const interpreter_t *interpreter)
{
    queue_clear(&engine->collectives);
    queue_clear(&engine->messages);
    queue_clear(&engine->finished);
    engine->params = *params;
    engine->interpreter = *interpreter;
    engine->polls = params->crowded ? 0 : params->networked ? POLLS_ON_NETWORK : POLLS_IN_MEMORY;
    engine->running = engine->inherited = false;
    engine->failing = false;
    engine->calls = engine->signature = 0;
    engine->open = true;
    engine->crowded = params->crowded;
    engine->generation++;
    engine->status = TUTTI_OK;
    roster_enrol(engine);
}

static void close_routes(engine_t *engine, int64_t deadline)
{
    for (int i = 0; i < engine->params.route_count; i++)
        engine->interpreter.routes[i].tl->close(engine->interpreter.routes[i].context, deadline);
    engine->params.route_count = 0;
}

__attribute__((always_inline)) inline void engine_finish(engine_t *engine, request_queue_t *queue,
                                                         tutti_request_t **link,
                                                         tutti_status_t status)
{
    tutti_request_t *request = queue_take(queue, link);

    engine->ended++;
    if (request->prepared)
        prepared_release(request->prepared);
    if (request->unattended)
        roster_count_unattended(engine, -1);
    if (request->callback || engine->finished.first) {
        request->result = status;
        queue_append(&engine->finished, request);
    } else {
        atomic_store_explicit(&request->status, status, memory_order_release);
        sleepers_wake();
    }
}

/* The routes close first, so that nothing writes to a buffer once its request has ended. */
static void wind_down(engine_t *engine)
{
    close_routes(engine, 0);
    engine->running = false;
    while (engine->collectives.first)
        engine_finish(engine, &engine->collectives, &engine->collectives.first, engine->status);
    while (engine->messages.first)
        engine_finish(engine, &engine->messages, &engine->messages.first, engine->status);
}

void engine_poison(engine_t *engine, tutti_status_t status, const char *format, ...)
{
    va_list arguments;

    if (atomic_exchange(&engine->failing, true))
        return;
    va_start(arguments, format);
    vsnprintf(engine->error, sizeof engine->error, format, arguments);
    va_end(arguments);
    atomic_store(&engine->status, status);
    sleepers_wake();
}

void engine_close(engine_t *engine)
{
    if (engine_is_usable(engine) && !engine->collectives.first && !engine->messages.first)
        close_routes(engine, deadline_after(engine->params.timeout));
    engine_poison(engine, TUTTI_ERR_ABORTED, "team \"%s\" was destroyed while this call ran",
                  engine->params.name);
    while (engine_is_usable(engine))
        continue; /* another thread has claimed the error, and is writing it */
    wind_down(engine);
    interpreter_free(&engine->interpreter);
    free(engine->params.route_of);
    engine->open = false;
    engine->crowded = false;
}

tutti_status_t engine_refusal(const engine_t *engine)
{
    if (engine->inherited)
        return tutti_fail(TUTTI_ERR_STATE,
                          "team \"%s\" belongs to the process that this one was forked from",
                          engine->params.name);
    if (!engine->open)
        return tutti_fail(TUTTI_ERR_STATE, "team \"%s\" has been destroyed or finalized",
                          engine->params.name);
    return tutti_fail(engine->status, "%s", engine->error);
}

/* The interpreter's room only grows, so a program that has fitted once always will. */
static inline tutti_status_t begin(engine_t *engine, const tutti_request_t *request)
{
    prepared_t *prepared = request->prepared;

    if (!prepared->fitted) {
        tutti_status_t status = interpreter_prepare(&engine->interpreter, &prepared->program);

        if (status != TUTTI_OK)
            return status;
        prepared->fitted = true;
    }
    interpreter_start(&engine->interpreter, &prepared->program, request->src, request->dst,
                      prepared->kernel, request->signature);
    engine->running = true;
    return TUTTI_OK;
}

static inline void advance_collectives(engine_t *engine, int polls)
{
    for (tutti_request_t *request; (request = engine->collectives.first);) {
        tutti_status_t status = engine->running ? TUTTI_OK : begin(engine, request);

        engine->interpreter.polls = polls;
        if (status == TUTTI_OK)
            status = interpreter_advance(&engine->interpreter);
        if (status == TUTTI_IN_PROGRESS)
            return;
        if (status != TUTTI_OK) {
            failure_of_collective(engine, request, status);
            return;
        }
        engine->running = false;
        engine_finish(engine, &engine->collectives, &engine->collectives.first, TUTTI_OK);
    }
}

static bool progress_routes(engine_t *engine, bool idle)
{
    const route_t *routes = engine->interpreter.routes;
    bool moved = false;

    for (int i = 0; i < engine->params.route_count; i++)
        moved |= routes[i].tl->progress(routes[i].context, idle);
    return moved;
}

__attribute__((always_inline)) static inline void advance(engine_t *engine, int polls)
{
    if (engine_is_usable(engine))
        advance_collectives(engine, polls);
    if (engine->messages.first && engine_is_usable(engine))
        messages_advance(engine);
    if (!engine_is_usable(engine))
        wind_down(engine);
}

void engine_submit(engine_t *engine, tutti_request_t *request)
{
    atomic_store_explicit(&request->status, TUTTI_IN_PROGRESS, memory_order_relaxed);
    request->waiting_since = 0;
    if (request->prepared) {
        request->prepared->holders++;
        request->number = ++engine->calls;
        request->signature = engine->signature =
            hash_mix(engine->signature, request->prepared->hash);
        queue_append(&engine->collectives, request);
    } else {
        request->posted = false;
        queue_append(&engine->messages, request);
    }
    if (request->unattended)
        roster_count_unattended(engine, 1);
    advance(engine, request->unattended || !request->prepared ? 0 : engine->polls);
}

void engine_spin(engine_t *engine, const tutti_request_t *request)
{
    if (!engine->messages.first) {
        advance(engine, engine->polls);
        return;
    }
    for (int polls = engine->polls; polls > 0 && !request_ended(request) && !engine->finished.first;
         polls--) {
        progress_routes(engine, false);
        advance(engine, 0);
    }
}

/* Collectives share a clock, which starts again whenever the first of them gets further. */
static void supervise(engine_t *engine, const request_queue_t *queue, int64_t since, int64_t now)
{
    for (tutti_request_t *request = queue->first; request; request = request->next) {
        if (request->waiting_since == 0)
            request->waiting_since = now;
        if (now - MAX(since, request->waiting_since) > request->timeout) {
            failure_by_timeout(engine, request);
            return;
        }
    }
}

bool engine_drive(engine_t *engine, int64_t now)
{
    const interpreter_t *interpreter = &engine->interpreter;

    if (!engine->open || engine->inherited)
        return false;

    uint64_t ended = engine->ended;
    bool moved = progress_routes(engine, now - engine->moved_at > IDLE_AFTER);

    advance(engine, 0);

    /* Spinning also moves a collective on, so its place is compared with the last one seen here. */
    uint64_t place = hash_mix(hash_mix(interpreter->tag, interpreter->pass),
                              (uintptr_t)interpreter->next + interpreter->landed);
    if (place != engine->place) {
        engine->place = place;
        engine->moved_at = now;
        moved = true;
    }
    if (now - engine->supervised_at > SUPERVISE_EVERY && engine_is_usable(engine)) {
        engine->supervised_at = now;
        supervise(engine, &engine->collectives, engine->moved_at, now);
        supervise(engine, &engine->messages, 0, now);
        if (!engine_is_usable(engine))
            wind_down(engine);
    }
    return moved || engine->ended != ended;
}
