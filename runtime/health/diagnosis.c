/* When a query has enough answers, and what follows from them. */
#include "health/diagnosis.h"

#include <stdio.h>

#include "base/types.h"
#include "health/mismatch.h"
#include "health/stragglers.h"
#include "health/trace_clients.h"

#define PATIENCE (600 * MILLISECOND) /* with a silent rank */
#define LONGEST_DIAGNOSIS (950 * MILLISECOND)

/* To tell who is in the minority, a mismatch waits for ranks that have yet to make the call. */
#define WAIT_FOR_ALL (200 * MILLISECOND)
#define WAIT_FOR_MAJORITY (500 * MILLISECOND)

typedef struct diagnosis_request {
    LIST_ENTRY(diagnosis_request) link;
    const stall_t *stall;
    verdict_t finding; /* TUTTI_OK so far */
} diagnosis_request_t;

static const rank_status_t *find_error(const status_query_t *query, tutti_status_t error)
{
    FOR_EACH_RANK (query->peers, rank)
        if (query->answers[rank].error == error)
            return &query->answers[rank];
    return NULL;
}

/* A timeout is the last resort: a rank's leaving explains more. */
static verdict_t explain_timeout(const status_query_t *query, int64_t timeout)
{
    const stall_t *stall = &query->stall;
    int missing = leaving_find_early(query->leaving, stall);

    if (missing < 0 && stall->peer >= 0 && !peer_is_present(query->peers, stall->peer))
        missing = stall->peer;
    return missing >= 0 ? leaving_describe(query->leaving, stall, missing)
                        : stragglers_describe(query, stall, "timed out after", timeout);
}

/* It gives none while it is worth waiting for more. */
static void give_verdict(const status_query_t *query, int64_t age, int64_t timeout)
{
    const peers_t *peers = query->peers;
    mismatch_t mismatch = mismatch_find(peers, query->answers);
    const rank_status_t *met_mismatch = find_error(query, TUTTI_ERR_MISMATCH);

    if (mismatch.number > 0) {
        if (mismatch.entered == peers->size ||
            age >= (mismatch.majority > peers->size / 2 ? WAIT_FOR_ALL : WAIT_FOR_MAJORITY))
            failure_declare(query->failure,
                            mismatch_describe(peers, query->answers, mismatch.number));
    } else if (met_mismatch) {
        if (age >= WAIT_FOR_MAJORITY)
            failure_declare(
                query->failure,
                verdict_of(peers, &query->stall, TUTTI_ERR_MISMATCH,
                           "rank %d %s than rank %d, and does not say which",
                           met_mismatch->error_peer,
                           collective_info[query->stall.summary.collective].pairwise_counts
                               ? "made another call, or passed another count"
                               : "made another call",
                           met_mismatch->rank));
    } else if (age >= PATIENCE || !find_error(query, TUTTI_ERR_PEER_LOST)) {
        /* Otherwise the rank with that error is about to give its own. */
        failure_declare(query->failure, explain_timeout(query, timeout));
    }
}

static verdict_t explain_wait(const status_query_t *query, const stall_t *stall, int64_t now)
{
    return stragglers_describe(query, stall, "has waited", now - stall->since);
}

/* False while the query is to go on. */
static bool conclude(diagnosis_t *diagnosis, int64_t now)
{
    const status_query_t *query = diagnosis->query;
    int64_t age = now - query->begins_at;

    FOR_EACH_RANK (query->peers, rank)
        if (age < PATIENCE && query_awaits(query, rank))
            return false;
    if (query->purposes & FOR_VERDICT) {
        if (!query->failure->losses_due)
            give_verdict(query, age, diagnosis->timeout);
        if (!has_failed(query->failure))
            return false;
    } else if (query->purposes & FOR_WARNING) {
        tutti_log(TUTTI_LOG_WARN, "%s", explain_wait(query, &query->stall, now).text);
        trace_files_write(diagnosis->trace_file, "stall");
    }
    if (query->purposes & FOR_DEADLOCK)
        monitor_check_deadlock(diagnosis->monitor);
    for (diagnosis_request_t *request = LIST_FIRST(&diagnosis->requests); request;
         request = LIST_NEXT(request, link))
        request->finding = explain_wait(query, request->stall, now);
    return true;
}

int64_t diagnosis_tick(diagnosis_t *diagnosis, int64_t now)
{
    status_query_t *query = diagnosis->query;
    int64_t due = query_tick(query, now);

    if (due != QUERY_READY)
        return due;
    if (query->answers && !conclude(diagnosis, now))
        return query_continue(query, now);
    trace_clients_add_team(query, query->answers != NULL);
    query_finish(query);
    return TUTTI_FOREVER;
}

void diagnosis_await(diagnosis_t *diagnosis, const stall_t *stall, char *text, size_t bytes)
{
    int64_t deadline = deadline_after(LONGEST_DIAGNOSIS);
    status_query_t *query = diagnosis->query;
    diagnosis_request_t request = {.stall = stall};

    LIST_INSERT_HEAD(&diagnosis->requests, &request, link);
    query_request(query, FOR_DIAGNOSIS, query->purposes ? NULL : stall);
    while (!has_failed(query->failure) && !request.finding.status && tutti_now() < deadline)
        control_wait(deadline);
    LIST_REMOVE(&request, link);
    if (!request.finding.status)
        request.finding = verdict_of(query->peers, stall, TUTTI_ERR_TIMEOUT,
                                     "it has not ended, and the ranks could not be asked why");
    snprintf(text, bytes, "%s",
             has_failed(query->failure) ? query->failure->verdict.text : request.finding.text);
}
