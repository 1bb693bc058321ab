/* Tells the team's health of requests that get no further, and of those whose time is up. */
#include <sys/param.h>

#include "engine/engine.h"

/* The verdict takes under a second, unless the control thread gets no time at all. */
#define VERDICT_OVERDUE (10 * SECOND)

/* Of the time between two looks at a send or recv, no more than this counts as waiting. */
#define LONGEST_GAP (100 * MILLISECOND)

/* Calls are counted only while a test wants to know, so that threads share no line that changes. */
_Atomic bool calls_are_watched;
static _Atomic unsigned calls_seen;

stall_t request_stall(const engine_t *engine, const tutti_request_t *request, int64_t now)
{
    stall_t stall = {.since = request->waiting_since ? request->waiting_since : now,
                     .quiet_since = engine->activity.active_at,
                     .polled_at = now};

    if (request_is_collective(request)) {
        stall.summary = engine->collectives.first->collective.prepared->summary;
        stall.number = engine->collectives.first->number;
        stall.site = engine->collectives.first->nonblocking
                         ? request_site(engine->collectives.first)
                         : record_read_site(&engine->recorder->calls, stall.number);
        stall.signature = engine->collectives.first->collective.signature;
        stall.peer = engine_is_running(engine) ? interpreter_awaited(&engine->interpreter) : -1;
        stall.since = MAX(stall.since, engine->activity.moved_at);
    } else {
        stall.summary = request->message.summary;
        stall.site = request_site(request);
        stall.peer = request->message.on_device ? engine->team->rank : request->message.peer;
    }
    stall.shares_memory =
        stall.peer >= 0 && route_to_peer(&engine->team->routes, stall.peer)->tl->lending.reserve;
    return stall;
}

static void time_out(engine_t *engine, const tutti_request_t *request, const stall_t *stall)
{
    engine->failure.halted_at = stall->polled_at;
    if (request_is_collective(request)
            ? stall->peer < 0 && engine->collectives.first->attributes.device
            : request->message.on_device)
        health_fail(engine->health, stall, TUTTI_ERR_TIMEOUT,
                    "it timed out after %.4g s on rank %d, whose device has not run the work that "
                    "the call waits for; does a kernel there wait for this call?",
                    (double)request->timeout / SECOND, engine->team->rank);
    else
        health_timed_out(engine->health, stall, request->timeout);
}

/* ---- Collectives ---- */

/* Returns the earliest that it can time out. */
static int64_t check_collective(engine_t *engine, const tutti_request_t *request, int64_t now)
{
    const tutti_request_t *first = engine->collectives.first;
    int64_t since =
        MAX(MAX(request->waiting_since, first->waiting_since), engine->activity.moved_at);
    int64_t due = deadline_from(since, request->timeout);

    if (first->number <= engine->timeouts.held_through && now <= engine->timeouts.held_until)
        return MAX(due, MIN(engine->timeouts.held_until, now + LONGEST_GAP));
    if (now > due) {
        stall_t stall = request_stall(engine, request, now);

        time_out(engine, request, &stall);
    }
    return due;
}

static void check_queue(engine_t *engine, int64_t now)
{
    engine->timeouts.queue_due = TUTTI_FOREVER;
    for (const tutti_request_t *request = engine->collectives.first->next;
         request && !engine->failure.halted_at; request = request->next) {
        int64_t due = check_collective(engine, request, now);

        engine->timeouts.queue_due = MIN(engine->timeouts.queue_due, due);
    }
}

void timeouts_note_queued(engine_t *engine, tutti_request_t *request)
{
    int64_t due = deadline_from(request->waiting_since = tutti_now(), request->timeout);

    engine->timeouts.queue_due = MIN(engine->timeouts.queue_due, due);
}

void timeouts_check(engine_t *engine, int64_t now)
{
    tutti_request_t *first = engine->collectives.first;

    if (first && !engine->failure.halted_at) {
        if (first->waiting_since == 0)
            first->waiting_since = now;
        check_collective(engine, first, now);
        if (now > engine->timeouts.queue_due)
            check_queue(engine, now);

        stall_t stall = request_stall(engine, first, now);
        if (!engine->failure.halted_at && now - stall.since >= STALL_REPORTED_AFTER)
            health_stalled(engine->health, &stall);
    }
    if (engine->failure.halted_at && now - engine->failure.halted_at > VERDICT_OVERDUE)
        health_fail(engine->health, NULL, TUTTI_ERR_TIMEOUT,
                    "a call has failed on rank %d, which could not find out why",
                    engine->team->rank);
}

void timeouts_extend(engine_t *engine, tutti_request_t *request, int64_t until)
{
    request->held_until = MAX(request->held_until, until);
    if (!request_is_collective(request)) {
        if (request->waiting_since != 0)
            request->waiting_since = request->message.looked_at; /* its clock starts again */
        return;
    }
    if (engine->collectives.first->number > engine->timeouts.held_through)
        engine->timeouts.held_until = 0;
    engine->timeouts.held_until = MAX(engine->timeouts.held_until, until);
    engine->timeouts.held_through = MAX(engine->timeouts.held_through, request->number);
}

/* ---- Sends and receives ---- */

void timeouts_note_call(void)
{
    calls_are_watched = false;
    calls_seen++;
}

static bool has_called_since(tutti_request_t *request)
{
    unsigned before = request->message.calls_seen;

    if (!calls_are_watched)
        calls_are_watched = true;
    request->message.calls_seen = calls_seen;
    return request->message.calls_seen != before;
}

void timeouts_check_message(engine_t *engine, tutti_request_t *request, int64_t now, bool polls)
{
    if (!request_is_queued(request) || request_is_collective(request) ||
        engine->failure.halted_at || !engine_is_usable(engine))
        return;
    if (request->kind == REQUEST_FLUSH && /* a flush waits for the oldest */
        !(request = TAILQ_FIRST(&engine->messages.requests)))
        return;
    if (request->waiting_since == 0) {
        request->waiting_since = request->message.looked_at = request->message.first_looked_at =
            now;
        request->message.calls_seen = calls_seen;
    }

    int64_t gap = now - request->message.looked_at;
    if (gap < TIMEOUTS_CHECKED_EVERY)
        return;
    request->waiting_since +=
        gap - (polls && has_called_since(request) ? 0 : MIN(gap, LONGEST_GAP));
    request->message.looked_at = now;
    messages_check_peer(engine, request);
    if (engine->failure.halted_at)
        return;

    /* Even with its clock held, it must hear of a peer that has ended. */
    stall_t stall = request_stall(engine, request, now);
    if (now - stall.since > request->timeout && now > request->held_until)
        time_out(engine, request, &stall);
    else if (now - request->message.first_looked_at >= STALL_REPORTED_AFTER)
        health_stalled(engine->health, &stall);
}
