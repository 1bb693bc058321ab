/* Runs a team's requests. */
#include "engine/engine.h"

#include "base/clock.h"
#include "base/hash.h"
#include "engine/metering.h"

#define IDLE_AFTER (100 * MICROSECOND)
#define IDLE_AT_LEAST_EVERY (10 * MILLISECOND)

/* A call that is under way when another rank fails may have all that it needs, so it goes on while
 * it gets further. Otherwise a barrier could fail for what a rank did after leaving it. */
#define STALL_AFTER_FAILURE (100 * MILLISECOND)
#define RUN_AFTER_FAILURE (400 * MILLISECOND)

__attribute__((always_inline)) inline void engine_finish(engine_t *engine, tutti_request_t *request,
                                                         tutti_status_t status)
{
    engine->activity.events++;
    if (__builtin_expect(request->attributes.device != NULL, 0)) {
        attributes_release(&request->attributes);
        engine->device_requests--;
    }
    if (request->nonblocking)
        engine_list_count_nonblocking(engine, -1);
    if (__builtin_expect(request->callback || engine->finished.first, 0)) {
        request->result = status;
        engine->ending++;
        queue_append(&engine->finished, request);
    } else {
        atomic_store_explicit(&request->status, status, memory_order_release);
        sleepers_wake();
    }
}

__attribute__((always_inline)) static inline void finish_collective(engine_t *engine,
                                                                    tutti_status_t status)
{
    tutti_request_t *request = queue_take(&engine->collectives);

    record_end(&engine->recorder->calls, request->number, status, request->collective.brief);
    if (status == TUTTI_OK)
        atomic_store_explicit(&engine->recorder->finished, request->number, memory_order_release);
    if (engine_is_metered(engine))
        metering_end_request(engine, request, status);
    prepared_release(request->collective.prepared);
    engine_finish(engine, request, status);
}

void engine_end_flushes(engine_t *engine)
{
    while (engine->flushes.first && !engine_is_busy(engine) &&
           (engine->ending == 0 || !engine->open)) {
        atomic_store(&queue_take(&engine->flushes)->status, engine->failure.status);
        sleepers_wake();
    }
}

void engine_flush(engine_t *engine, tutti_request_t *flush)
{
    *flush = (tutti_request_t){engine, engine->team->handle, REQUEST_FLUSH,
                               .status = TUTTI_IN_PROGRESS, .result = TUTTI_IN_PROGRESS};
    engine_activate(engine);
    queue_append(&engine->flushes, flush);
    engine_end_flushes(engine);
}

void engine_add_pending(engine_t *engine, tutti_request_t *request)
{
    atomic_store_explicit(&request->status, TUTTI_IN_PROGRESS, memory_order_relaxed);
    atomic_store_explicit(&request->slept_on, false, memory_order_relaxed);
    request->result = TUTTI_OK; /* so it does not count as queued */
    request->held_until = 0;
    request->is_pending = true;
    engine_activate(engine);
    queue_append(&engine->pending, request);
}

tutti_request_t *engine_take_pending(engine_t *engine)
{
    tutti_request_t *request = queue_take(&engine->pending);

    request->is_pending = false;
    return request;
}

void engine_end_pending(engine_t *engine, tutti_status_t status)
{
    tutti_request_t *request = engine_take_pending(engine);

    engine_list_count_nonblocking(engine, 1);
    engine_finish(engine, request, status);
}

void engine_end_requests(engine_t *engine)
{
    while (engine->collectives.first)
        finish_collective(engine, engine->failure.status);
    messages_abandon(engine);
    while (engine->pending.first)
        engine_end_pending(engine, engine->failure.status);
    engine_end_flushes(engine);
}

static bool is_purged(const engine_t *engine)
{
    return engine->failure.halted_at == TUTTI_FOREVER && !engine_is_busy(engine);
}

/* A failed engine starts no call, but one that has begun goes on to the end of its schedule. */
__attribute__((always_inline)) static inline void advance_collectives(engine_t *engine, int polls)
{
    for (tutti_request_t *request; (request = engine->collectives.first);) {
        if (__builtin_expect(!engine_is_usable(engine), 0) && !request->collective.cursor.running)
            return;
        engine->interpreter.polls = polls;

        tutti_status_t status = cursor_advance(&request->collective.cursor, &engine->interpreter);
        if (status == TUTTI_IN_PROGRESS)
            return;
        if (status != TUTTI_OK) {
            engine_report_error(engine, request, status);
            return;
        }
        finish_collective(engine, TUTTI_OK);
    }
}

static bool progress_routes(engine_t *engine, bool idle)
{
    const route_t *routes = engine->team->routes.routes;
    bool moved = false;

    for (int i = 0; i < engine->team->routes.count; i++)
        moved |= routes[i].tl->progress(routes[i].context, idle);
    return moved;
}

__attribute__((always_inline)) static inline void advance(engine_t *engine, int polls)
{
    if (__builtin_expect(!engine->failure.halted_at, 1))
        advance_collectives(engine, polls);
    if (__builtin_expect(messages_are_busy(&engine->messages), 0) && !engine->failure.halted_at)
        messages_advance(engine, false);
    if (__builtin_expect(!engine_is_usable(engine), 0) && !is_purged(engine) &&
        (engine->failure.halted_at || engine->failure.aborted ||
         (!engine_is_running(engine) && !messages_run(&engine->messages))))
        engine_purge(engine);
}

__attribute__((always_inline)) static inline void
submit_collective(engine_t *engine, tutti_request_t *request, int polls)
{
    prepared_t *prepared = request->collective.prepared;
    recorder_t *recorder = engine->recorder;

    prepared->holders++;
    if (__builtin_expect(prepared->counts != NULL, 0))
        recorder_keep_counts(recorder, recorder->calls.started + 1, prepared->counts);
    request->collective.signature = engine->signature = hash_mix(engine->signature, prepared->hash);
    request->number = record_start(&recorder->calls, &prepared->summary,
                                   request->collective.signature, request->tick);
    request->collective.brief = prepared->small;
    cursor_start(&request->collective.cursor, &prepared->schedule,
                 (operands_t){request->src, request->dst, request->collective.signature,
                              prepared->kernel_context},
                 &request->attributes);
    if (__builtin_expect(engine->collectives.first != NULL, 0))
        timeouts_note_queued(engine, request);
    queue_append(&engine->collectives, request);
    advance(engine, polls);
    request->collective.brief = false;
}

__attribute__((always_inline)) static inline void submit(engine_t *engine, tutti_request_t *request,
                                                         bool spins)
{
    atomic_store_explicit(&request->status, TUTTI_IN_PROGRESS, memory_order_relaxed);
    engine_activate(engine);
    request->result = TUTTI_IN_PROGRESS;
    timeouts_start(request);
    engine->activity.events++;
    if (request->nonblocking)
        engine_list_count_nonblocking(engine, 1);
    if (__builtin_expect(request->attributes.device != NULL, 0))
        engine->device_requests++;
    if (__builtin_expect(request_is_collective(request), 1)) {
        submit_collective(engine, request, spins ? engine->polls : 0);
        return;
    }
    messages_submit(engine, request);
    if (spins && !request_ended(request))
        engine_spin(engine, request);
}

static inline bool spins_on(const engine_t *engine, const tutti_request_t *request)
{
    return !request_ended(request) && !engine->finished.first;
}

/* These two are cold, so that their copies of the engine stay out of the unmetered code.
 * The interpreter must not poll by itself here, or its waiting would pass for moving. A step has
 * just ended, so the first can begin at its tick. */
__attribute__((noinline, cold)) static void spin_metered(engine_t *engine,
                                                         const tutti_request_t *request)
{
    for (int polls = engine->polls;
         polls > 0 && spins_on(engine, request) && engine_is_busy(engine); polls--) {
        step_t step = metering_begin_step(engine, engine_meter(engine)->tick);
        bool moved = messages_run(&engine->messages) && progress_routes(engine, false);

        advance(engine, 0);
        metering_end_step(engine, step, moved, true);
    }
}

__attribute__((noinline, cold)) static void submit_metered(engine_t *engine,
                                                           tutti_request_t *request)
{
    step_t step = metering_begin_step(engine, request->tick);
    bool spins = !request->nonblocking; /* any other may be gone once it has ended */

    metering_start_request(engine, request);
    submit(engine, request, false);
    metering_end_step(engine, step, true, spins);
    if (spins)
        spin_metered(engine, request);
}

void engine_submit(engine_t *engine, tutti_request_t *request)
{
    if (engine_is_metered(engine))
        submit_metered(engine, request);
    else
        submit(engine, request, !request->nonblocking);
}

void engine_submit_again(engine_t *engine, tutti_request_t *request)
{
    if (request->shapes.count > 0)
        recorder_keep_shapes(engine->recorder, !request_is_collective(request), &request->shapes);
    if (request->site)
        record_keep_site(request_is_collective(request) ? &engine->recorder->calls
                                                        : &engine->recorder->messages,
                         site_texts(request->site));
    atomic_store_explicit(&request->slept_on, false, memory_order_relaxed);
    engine_submit(engine, request);
}

void engine_spin(engine_t *engine, const tutti_request_t *request)
{
    if (!engine->open)
        return;
    if (engine_is_metered(engine)) {
        spin_metered(engine, request);
        return;
    }
    if (!messages_run(&engine->messages)) {
        advance(engine, engine->polls);
        return;
    }
    for (int polls = engine->polls; polls > 0 && spins_on(engine, request); polls--) {
        progress_routes(engine, false);
        advance(engine, 0);
    }
}

/* Spinning also moves requests on, so they are compared with what was last seen here. True if
 * anything has moved. */
static bool note_activity(engine_activity_t *activity, uint64_t place, bool bytes_moved,
                          int64_t now)
{
    bool moved =
        bytes_moved || place != activity->place || activity->events != activity->events_seen;

    if (place != activity->place)
        activity->moved_at = now;
    if (moved)
        activity->active_at = now;
    activity->place = place;
    activity->events_seen = activity->events;
    return moved;
}

/* A sender may be waiting for this rank to take a message that it has not asked for. That costs a
 * copy, so it is put off while the rank has better things to do, but not for ever. */
static void take_unexpected_messages(engine_t *engine, int64_t now)
{
    engine_activity_t *activity = &engine->activity;
    bool quiet =
        activity->active_at < now - IDLE_AFTER && activity->events == activity->events_seen;

    if (!engine->failure.halted_at && (quiet || now - activity->idle_at > IDLE_AT_LEAST_EVERY)) {
        activity->idle_at = now;
        messages_advance(engine, true);
    }
}

static bool is_given_up(engine_t *engine, int64_t now)
{
    failure_t *failure = &engine->failure;

    failure->seen_at = failure->seen_at ?: now;
    return failure->halted_at || now - engine->activity.active_at > STALL_AFTER_FAILURE ||
           now - failure->seen_at > RUN_AFTER_FAILURE;
}

bool engine_drive(engine_t *engine, int64_t now)
{
    if (!engine->open || engine->failure.inherited)
        return false;

    bool is_metered = engine_is_metered(engine) && engine_is_busy(engine);
    step_t step = is_metered ? metering_begin_step(engine, recorder_tick()) : (step_t){0};
    bool bytes_moved = progress_routes(engine, now - engine->activity.moved_at > IDLE_AFTER);
    advance(engine, 0);
    take_unexpected_messages(engine, now);
    if (is_metered)
        metering_end_step(engine, step, bytes_moved, false);
    engine_end_flushes(engine);

    bool moved = note_activity(&engine->activity, engine_place(engine), bytes_moved, now);
    if (moved)
        engine_activate(engine);
    if (engine_is_usable(engine) && now - engine->timeouts.checked_at > TIMEOUTS_CHECKED_EVERY) {
        engine->timeouts.checked_at = now;
        timeouts_check(engine, now);
    }
    if (!engine_is_usable(engine) && !is_purged(engine) && is_given_up(engine, now))
        engine_purge(engine);
    return moved;
}
