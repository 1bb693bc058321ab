/* How an engine fails. It meets an error, halts and tells the team's health. The verdict comes back
 * on any thread, and the next thread to drive the engine purges it. */
#pragma once

#include "base/report.h"
#include "engine/request.h"

typedef struct {
    _Atomic tutti_status_t status; /* the first failure, which sticks */
    _Atomic bool claimed;          /* somebody writes `text`, or has */
    _Atomic bool aborted;  /* by this rank, so that its requests get no time to end by themselves */
    _Atomic bool reported; /* a call has been refused for it */
    _Atomic bool seen;     /* or a request's end has told of it */
    _Atomic bool inherited; /* the team is that of the process that this one was forked from */
    int64_t halted_at;      /* it awaits a verdict; TUTTI_FOREVER once it is purged; else 0 */
    int64_t seen_at;        /* when a driver first saw `status`; else 0 */
    char text[ERROR_TEXT_MAX];
} failure_t;

void failure_clear(failure_t *failure);
/* Without the lock, from any thread. It takes a failure_t, and has the form for health_attach. */
void failure_set(void *context, tutti_status_t status, const char *text);
void failure_inherit(failure_t *failure);

/* ---- Under the engine's lock ---- */

/* Halts the engine. This thread's last error says why. `request` is NULL if it is nobody's. */
void engine_report_error(engine_t *engine, const tutti_request_t *request, tutti_status_t status);
/* The same, for a recv that the send of that number does not fit. */
void engine_report_bad_message(engine_t *engine, const tutti_request_t *request, uint64_t number);

/* Fails the team for this thread's last error, which a call has met before it could start. Returns
 * the team's refusal. */
tutti_status_t engine_fail(engine_t *engine, tutti_status_t status);

/* Sorts what a call has met into the caller's mistake, or the team's failure, as a driver's is. */
tutti_status_t engine_sort_error(engine_t *engine, const summary_t *summary, tutti_status_t status);

/* Why it is not usable, as this thread's error. */
tutti_status_t engine_refusal(engine_t *engine);

/* ---- Without it ---- */

/* Fails that team on every rank, and ends its shrink. This rank's requests end at once, or, if the
 * lock is not free in a moment, as soon as another thread looks. False: it is not open. */
bool engine_abort(engine_t *engine, const tutti_team_t *handle);

/* The error of a request that has failed, as this thread's. */
void request_explain(const tutti_request_t *request);

/* Of a request that has ended. */
static inline tutti_status_t request_result(const tutti_request_t *request)
{
    tutti_status_t status = atomic_load_explicit(&request->status, memory_order_acquire);

    if (status != TUTTI_OK)
        request_explain(request);
    return status;
}
