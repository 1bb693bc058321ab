/* Runs a team's requests. */
#include "engine/engine.h"

#include "base/clock.h"
#include "base/hash.h"
#include "base/types.h"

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
    if (__builtin_expect(request->passage.station != NULL, 0)) {
        passage_leave(&request->passage);
        engine->device_requests--;
    }
    if (request->nonblocking)
        engine_list_count_nonblocking(engine, -1);
    if (request->callback || engine->finished.first) {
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

void engine_end_requests(engine_t *engine)
{
    engine->bridged = false;
    while (engine->collectives.first)
        finish_collective(engine, engine->failure.status);
    messages_abandon(engine);
    engine_end_flushes(engine);
}

static bool is_purged(const engine_t *engine)
{
    return engine->failure.halted_at == TUTTI_FOREVER && !engine_is_busy(engine);
}

/* The interpreter only grows, so a program that has fitted once always will. */
static inline tutti_status_t begin_on_host(engine_t *engine, schedule_entry_t *entry,
                                           operands_t operands)
{
    interpreter_t *interpreter = &engine->interpreter;

    if (!entry->fitted) {
        tutti_status_t status = interpreter_prepare(interpreter, entry->program, true);

        if (status != TUTTI_OK)
            return status;
        entry->fitted = true;
    }
    interpreter_start(interpreter, entry->program, operands.src, operands.dst, interpreter->scratch,
                      entry->kernel, operands.signature);
    return TUTTI_OK;
}

static tutti_status_t begin_on_bridge(engine_t *engine, tutti_request_t *request)
{
    const schedule_entry_t *entry = request->collective.cursor.entry;
    const summary_t *summary = &request->collective.prepared->summary;
    passage_t *passage = &request->passage;
    tutti_kernel_fn kernel = NULL;
    tutti_status_t status = passage->station ? passage_ready(passage) : TUTTI_OK;

    if (status == TUTTI_OK && collective_info[summary->collective].reduces)
        status =
            passage_kernel(engine->bridge, passage->station, summary->dtype, summary->op, &kernel);
    if (status == TUTTI_OK)
        status = bridge_start(
            engine->bridge,
            entry->kind == SCHEDULE_ZERO_COPY ? request->collective.shared : passage,
            entry->program, request->src, request->dst, kernel, request->collective.signature);
    engine->bridged = status == TUTTI_OK;
    return status;
}

__attribute__((noinline)) static tutti_status_t begin_any_entry(engine_t *engine,
                                                                tutti_request_t *request)
{
    const prepared_t *prepared = request->collective.prepared;
    cursor_t *cursor = &request->collective.cursor;

    if (cursor->entry->kind == SCHEDULE_CALL || cursor->entry->kind == SCHEDULE_ZERO_COPY)
        return begin_on_bridge(engine, request);
    if (cursor->entry->kind == SCHEDULE_VOTE) {
        request->collective.shared =
            prepared->zero_copy.tiles > 0 && !request->passage.station
                ? bridge_find_shared(engine->bridge, request->src, prepared->src_bytes,
                                     request->dst, prepared->dst_bytes)
                : NULL;
        cursor_cast_vote(cursor, request->collective.shared != NULL);
    }
    return begin_on_host(engine, cursor->entry,
                         cursor_operands(cursor, (operands_t){request->src, request->dst,
                                                              request->collective.signature}));
}

/* TUTTI_IN_PROGRESS: the caller's stream has work that comes first. */
__attribute__((always_inline)) static inline tutti_status_t begin_entry(engine_t *engine,
                                                                        tutti_request_t *request)
{
    schedule_entry_t *entry = request->collective.cursor.entry;

    if (entry->kind != SCHEDULE_CALL || request->passage.station || entry->program->by_reference)
        return begin_any_entry(engine, request);
    return begin_on_host(engine, entry,
                         (operands_t){request->src, request->dst, request->collective.signature});
}

/* A message that is not of this call may yet be a reference to one that is. */
static tutti_status_t look_again(engine_t *engine)
{
    tutti_status_t status = bridge_adopt(engine->bridge);

    engine->bridged = true;
    return status == TUTTI_OK ? bridge_advance(engine->bridge) : status;
}

/* A failed engine starts no call, but one that has begun goes on to the end of its schedule. */
__attribute__((always_inline)) static inline void advance_collectives(engine_t *engine, int polls)
{
    bool continues = false;

    for (tutti_request_t *request; (request = engine->collectives.first);) {
        tutti_status_t status = TUTTI_OK;

        if (!request->collective.running) {
            if (!continues && !engine_is_usable(engine))
                return;
            status = begin_entry(engine, request);
            request->collective.running = status == TUTTI_OK;
        }
        engine->interpreter.polls = polls;
        if (status == TUTTI_OK)
            status = engine->bridged ? bridge_advance(engine->bridge)
                                     : interpreter_advance(&engine->interpreter);
        if (status == TUTTI_ERR_MISMATCH && !engine->bridged)
            status = look_again(engine);
        if (status == TUTTI_IN_PROGRESS)
            return;
        if (status != TUTTI_OK) {
            engine_report_error(engine, request, status);
            return;
        }
        request->collective.running = engine->bridged = false;
        continues = cursor_next(&request->collective.cursor);
        if (!continues)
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
    if (!engine->failure.halted_at)
        advance_collectives(engine, polls);
    if (messages_are_busy(&engine->messages) && !engine->failure.halted_at)
        messages_advance(engine, false);
    if (!engine_is_usable(engine) && !is_purged(engine) &&
        (engine->failure.halted_at || engine->failure.aborted ||
         (!engine_is_running(engine) && !messages_run(&engine->messages))))
        engine_purge(engine);
}

static inline void submit_collective(engine_t *engine, tutti_request_t *request)
{
    prepared_t *prepared = request->collective.prepared;
    recorder_t *recorder = engine->recorder;

    prepared->holders++;
    if (prepared->counts)
        recorder_keep_counts(recorder, recorder->calls.started + 1, prepared->counts);
    request->collective.signature = engine->signature = hash_mix(engine->signature, prepared->hash);
    request->number = record_start(&recorder->calls, &prepared->summary,
                                   request->collective.signature, request->tick);
    request->collective.brief = prepared->small;
    request->collective.running = false;
    cursor_start(&request->collective.cursor, &prepared->schedule);
    if (engine->collectives.first)
        timeouts_note_queued(engine, request);
    queue_append(&engine->collectives, request);
    advance(engine, request->nonblocking ? 0 : engine->polls);
    request->collective.brief = false;
}

void engine_submit(engine_t *engine, tutti_request_t *request)
{
    atomic_store_explicit(&request->status, TUTTI_IN_PROGRESS, memory_order_relaxed);
    engine_activate(engine);
    request->result = TUTTI_IN_PROGRESS;
    timeouts_start(request);
    engine->activity.events++;
    if (request->nonblocking)
        engine_list_count_nonblocking(engine, 1);
    if (__builtin_expect(request->passage.station != NULL, 0))
        engine->device_requests++;
    if (request_is_collective(request)) {
        submit_collective(engine, request);
        return;
    }
    messages_submit(engine, request);
    if (!request->nonblocking && !request_ended(request))
        engine_spin(engine, request);
}

void engine_spin(engine_t *engine, const tutti_request_t *request)
{
    if (!engine->open)
        return;
    if (!messages_run(&engine->messages)) {
        advance(engine, engine->polls);
        return;
    }
    for (int polls = engine->polls; polls > 0 && !request_ended(request) && !engine->finished.first;
         polls--) {
        progress_routes(engine, false);
        advance(engine, 0);
    }
}

static uint64_t place_of(const interpreter_t *interpreter)
{
    return hash_mix(hash_mix(interpreter->tag, interpreter->pass),
                    (uintptr_t)interpreter->next + interpreter->landed);
}

/* A sender may be waiting for this rank to take a message that it has not asked for. That costs a
 * copy, so it is put off while the rank has better things to do, but not for ever. */
static void take_unexpected_messages(engine_t *engine, int64_t now)
{
    bool quiet = activity_is_quiet(&engine->activity, now - IDLE_AFTER);

    if (!engine->failure.halted_at &&
        (quiet || now - engine->activity.idle_at > IDLE_AT_LEAST_EVERY)) {
        engine->activity.idle_at = now;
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

    bool bytes_moved = progress_routes(engine, now - engine->activity.moved_at > IDLE_AFTER);
    advance(engine, 0);
    take_unexpected_messages(engine, now);
    engine_end_flushes(engine);

    bool moved = activity_note(&engine->activity, place_of(&engine->interpreter), bytes_moved, now);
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
