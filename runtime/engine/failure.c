/* The engine stands still until the verdict comes, since the rank that notices a fault is seldom
 * the one at fault. */
#include <sched.h>
#include <stdio.h>

#include "engine/engine.h"

#define ABORT_LOCK_TIMEOUT (100 * MILLISECOND)

void failure_clear(failure_t *failure)
{
    failure->halted_at = failure->seen_at = 0;
    failure->inherited = false;
    failure->claimed = false;
    failure->aborted = false;
    failure->reported = failure->seen = false;
    failure->status = TUTTI_OK;
}

void failure_set(void *context, tutti_status_t status, const char *text)
{
    failure_t *failure = context;

    if (atomic_exchange(&failure->claimed, true))
        return;
    snprintf(failure->text, sizeof failure->text, "%s", text);
    atomic_store(&failure->status, status);
    sleepers_wake();
}

void failure_inherit(failure_t *failure)
{
    failure->inherited = true;
    failure->claimed = true;
    failure->status = TUTTI_ERR_STATE;
}

void engine_report_error(engine_t *engine, const tutti_request_t *request, tutti_status_t status)
{
    int rank = engine->team->rank;

    engine->failure.halted_at = tutti_now();
    if (!request) {
        health_fail(engine->health, NULL, status, "a message failed on rank %d: %s", rank,
                    tutti_last_error());
        return;
    }

    stall_t stall = request_stall(engine, request, engine->failure.halted_at);
    if (status == TUTTI_ERR_MISMATCH && request_is_collective(request))
        health_met_other_call(engine->health, &stall);
    else if (status == TUTTI_ERR_MISMATCH)
        health_fail(engine->health, &stall, status, "%s", tutti_last_error());
    else if (stall.peer >= 0 && stall.peer != rank)
        health_transfer_failed(engine->health, &stall, status, tutti_last_error());
    else
        health_fail(engine->health, &stall, status, "it failed on rank %d: %s", rank,
                    tutti_last_error());
}

void engine_report_bad_message(engine_t *engine, const tutti_request_t *request, uint64_t number)
{
    engine->failure.halted_at = tutti_now();

    stall_t stall = request_stall(engine, request, engine->failure.halted_at);
    health_met_bad_message(engine->health, &stall, number, tutti_last_error());
}

tutti_status_t engine_fail(engine_t *engine, tutti_status_t status)
{
    health_fail(engine->health, NULL, status, "a call failed on rank %d: %s", engine->team->rank,
                tutti_last_error());
    engine_purge(engine);
    return engine_refusal(engine);
}

tutti_status_t engine_sort_error(engine_t *engine, const summary_t *summary, tutti_status_t status)
{
    const team_info_t *team = engine->team;

    if (status == TUTTI_ERR_INVALID || status == TUTTI_ERR_UNSUPPORTED)
        return tutti_fail(status, "%s on %s, rank %d: %s",
                          collective_term(&team->wording, summary->collective), team->wording.title,
                          team->rank, tutti_last_error());
    return status == TUTTI_OK ? status : engine_fail(engine, status);
}

tutti_status_t engine_refusal(engine_t *engine)
{
    if (engine->failure.inherited)
        return tutti_fail(TUTTI_ERR_STATE,
                          "%s belongs to the process that this one was forked from",
                          engine->team->wording.title);
    if (!engine->open)
        return tutti_fail(TUTTI_ERR_STATE, "%s has been %s", engine->team->wording.title,
                          team_term(&engine->team->wording, "destroyed or finalized"));
    engine->failure.reported = true;
    return tutti_fail(engine->failure.status, "%s", engine->failure.text);
}

/* Programs take their buffers back once an abort returns, so it purges the engine itself. A
 * thread that keeps the lock for longer is closing the engine or driving it, and does the same. */
bool engine_abort(engine_t *engine, const tutti_team_t *handle)
{
    if (!engine_hold_health(engine, handle))
        return false;
    health_fail(engine->health, NULL, TUTTI_ERR_ABORTED, "rank %d has aborted it",
                engine->team->rank);
    health_abort_shrink(engine->health, true);
    engine->failure.aborted = true;
    engine_release_health(engine);
    sleepers_wake();
    for (int64_t deadline = deadline_after(ABORT_LOCK_TIMEOUT); !engine_try_lock(engine);
         sched_yield())
        if (tutti_now() > deadline)
            return true;
    if (engine->open && engine->team->handle == handle)
        engine_purge(engine);
    engine_unlock(engine);
    return true;
}

void request_explain(const tutti_request_t *request)
{
    engine_t *engine = request->engine;

    engine_lock(engine);
    if (engine->team->handle == request->handle) {
        engine->failure.seen = true;
        tutti_set_error("%s", engine->failure.text);
    } else {
        tutti_set_error("the request failed, and its %s has since been destroyed",
                        process_term("team"));
    }
    engine_unlock(engine);
}
