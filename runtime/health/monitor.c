/* What the engine has seen, and what this rank learns by asking the peer that it waits for. Silence
 * is never held against a rank. */
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/param.h>

#include "health/ward.h"

/* A rank that has gone may have died, or failed first, and that news may be on its way. */
#define NEWS_TRAVELS (150 * MILLISECOND)
/* Its last bytes may be on their way too, over a network. */
#define BYTES_TRAVEL (700 * MILLISECOND)
/* Those of a process that has ended left before the end of its line did. This allows for one of
 * them to be sent again, and for the most that can still be under way while other traffic flows. */
#define LAST_BYTES_TRAVEL (250 * MILLISECOND)
#define LAST_BYTES_DRAIN (3 * SECOND)

void liveness_ask(health_t *health, int rank, uint64_t number, int64_t pause)
{
    peer_t *peer = &health->peers[rank];
    int64_t now = tutti_now();

    if (rank == health->params.rank || peer->fate != FATE_PRESENT)
        return;

    link_id_t line = ward_dial(health, rank);
    if (peer->owes_answer == line || now - peer->asked_at < pause)
        return;
    peer->owes_answer = line;
    peer->asked_at = now;
    ward_send(health, line, rank, MESSAGE_QUESTION,
              &(question_t){number, .origin = health->params.rank}, sizeof(question_t));
}

static void condemn_pair(health_t *health, const stall_t *call, int sender, int receiver,
                         uint64_t sent, uint64_t expected)
{
    verdict_t verdict =
        verdict_of(health, call, TUTTI_ERR_MISMATCH,
                   "a pair disagrees on the count: rank %d sends %" PRIu64
                   " %s to rank %d, which expects %" PRIu64,
                   sender, sent, tutti_dtype_name(call->summary.dtype), receiver, expected);

    ward_condemn(health, &verdict);
}

/* A signature covers all earlier calls, so the latest call that both have made tells for them all.
 * Returns whether they differ. */
static bool compare(health_t *health, const report_t *report)
{
    uint64_t number = MIN(report->window_end, health->recorder.calls.started), sends, receives;
    int self = health->params.rank;
    glimpse_t mine;

    if (report->window_end - number >= report->window_length || !ward_recall(health, number, &mine))
        return false;

    stall_t call = {.summary = mine.summary, .number = number, .peer = report->rank};
    if (mine.signature != report->window[report->window_end - number].signature) {
        census_request(health, FOR_MISMATCH, &call);
        return true;
    }
    if (mine.summary.collective != TUTTI_ALLTOALLV || number != report->window_end ||
        !report->knows_counts ||
        !recorder_read_counts(&health->recorder, number, report->rank, 1, &sends, &receives))
        return false;
    if (report->sends != receives)
        condemn_pair(health, &call, report->rank, self, report->sends, receives);
    else if (sends != report->receives)
        condemn_pair(health, &call, self, report->rank, sends, report->receives);
    return health->verdict.status != TUTTI_OK;
}

/* A rank that only sends can run further ahead than its recorder reaches. Its first messages must
 * have come by then, so the one that is awaited is not among them. */
static void check_for_runaway(health_t *health, const report_t *report)
{
    const stall_t *stall = &health->stall;

    if (report->window_length > 0 || stall->number == 0 ||
        stall->number != report->question.number || report->finished < stall->number ||
        health->recorder.finished >= stall->number || stall->peer != report->rank)
        return;
    if (health->peers[report->rank].ran_away_at <= stall->since)
        health->peers[report->rank].ran_away_at = tutti_now();
}

void liveness_answer(health_t *health, const report_t *report)
{
    peer_t *peer = &health->peers[report->rank];

    if (report->question.purposes & FOR_LEAVER) {
        peer->heard_farewell = true;
        peer->started = report->started;
        peer->made = report->waits_in >= 0 && report->waits_in < TUTTI_SEND ? report->started
                                                                            : report->finished;
        return;
    }
    peer->owes_answer = 0;
    if (report->has_left) {
        liveness_farewell(health, report);
    } else if (health->verdict.status == TUTTI_OK && !compare(health, report)) {
        check_for_runaway(health, report);
        loss_check_laggard(health, report);
    }
}

void liveness_farewell(health_t *health, const report_t *report)
{
    leaving_keep_farewell(health, report);
    if (health->verdict.status == TUTTI_OK)
        compare(health, report);
}

/* The engine has looked for the rank's bytes, in vain, well after it had gone. */
static bool is_given_up(const stall_t *stall, int64_t gone_at)
{
    if (stall->shares_memory)
        return stall->polled_at - gone_at > NEWS_TRAVELS;
    return stall->polled_at - MAX(gone_at, stall->quiet_since) > BYTES_TRAVEL;
}

static bool is_awaited_in_vain(const stall_t *stall, const peer_t *peer)
{
    if (peer->fate == FATE_PRESENT)
        return false;
    return is_given_up(stall, peer->fate_at) ||
           stall->polled_at - MAX(peer->fate_at, stall->since) > LAST_BYTES_DRAIN ||
           (peer->fate >= FATE_ENDED &&
            stall->polled_at - MAX(peer->fate_at, stall->quiet_since) > LAST_BYTES_TRAVEL);
}

int liveness_find_leaver(const health_t *health, const stall_t *stall)
{
    return health->leaver >= 0 && health->peers[health->leaver].farewell->finished < stall->number
               ? health->leaver
               : -1;
}

/* Only a rank's neighbours have its farewell, which tells how many calls it made. */
static void seek_farewell(health_t *health, const stall_t *stall)
{
    peer_t *peer = &health->peers[stall->peer];

    if (stall->number > 0 && (peer->fate == FATE_GONE || peer->fate == FATE_LEFT) &&
        !peer->farewell && !peer->was_sought) {
        peer->was_sought = true;
        census_request(health, FOR_LEAVER, NULL);
    }
}

/* For a recv from any peer. Once the neighbours are gone, nobody else's leaving is heard of
 * unasked. */
static bool is_left_alone(health_t *health, const stall_t *stall)
{
    int64_t last_gone_at = 0;
    int present = 0;

    for (int i = 0; i < health->neighbour_count; i++)
        if (health->peers[health->neighbours[i]].fate == FATE_PRESENT)
            return false;
    for (int rank = 0; rank < health->params.size && present < MOST_NEIGHBOURS; rank++) {
        if (rank != health->params.rank && health->peers[rank].fate == FATE_PRESENT) {
            present++;
            liveness_ask(health, rank, 0, LONGEST_PAUSE);
        }
        last_gone_at = MAX(last_gone_at, health->peers[rank].fate_at);
    }
    return health->params.size > 1 && present == 0 && is_given_up(stall, last_gone_at);
}

static void inquire(health_t *health, const stall_t *stall)
{
    int leaver = liveness_find_leaver(health, stall);
    verdict_t verdict;

    if (leaver < 0 && stall->peer >= 0) {
        seek_farewell(health, stall);
        if (is_awaited_in_vain(stall, &health->peers[stall->peer]) &&
            !(health->census.purposes & FOR_LEAVER))
            leaver = stall->peer;
    }
    if (leaver >= 0) {
        if (health->peers[leaver].farewell && compare(health, health->peers[leaver].farewell))
            return;
        verdict = verdict_on_leaver(health, stall, leaver);
        ward_condemn(health, &verdict);
    } else if (stall->peer >= 0 && health->peers[stall->peer].ran_away_at > stall->since &&
               is_given_up(stall, health->peers[stall->peer].ran_away_at)) {
        verdict = verdict_of(health, stall, TUTTI_ERR_MISMATCH,
                             "rank %d made another call than rank %d, too many calls ago to say "
                             "which; raise TUTTI_TRACE_LENGTH to see it",
                             stall->peer, health->params.rank);
        ward_condemn(health, &verdict);
    } else if (stall->peer >= 0) {
        liveness_ask(health, stall->peer, stall->number ? stall->number : UINT64_MAX,
                     health->peers[stall->peer].asked_at < health->ended_at
                         ? 0
                         : MIN((stall->polled_at - stall->since) / 2, LONGEST_PAUSE));
    } else if (stall->number == 0 && is_left_alone(health, stall)) {
        verdict = health->lost_at ? verdict_on_deaths(health)
                                  : verdict_of(health, stall, TUTTI_ERR_PEER_LOST,
                                               "it is from any peer, but every other rank has "
                                               "finalized, destroyed the team or ended");
        ward_condemn(health, &verdict);
    } else if (stall->number == 0) {
        loss_seek_deadlock(health, stall);
    }
}

static void note_stall(health_t *health, const stall_t *stall)
{
    health->stall = *stall;
    if (stall->number > 0)
        health->stalled_call = *stall;
}

void health_stalled(health_t *health, const stall_t *stall)
{
    control_lock();
    note_stall(health, stall);
    if (health->verdict.status == TUTTI_OK && health->mourn_at == 0 &&
        !(health->census.purposes & FOR_VERDICT)) {
        inquire(health, stall);
        if (stall->since > health->warned_at &&
            stall->polled_at - stall->since >= health->params.stall_warning) {
            health->warned_at = stall->polled_at;
            census_request(health, FOR_WARNING, stall);
        }
    }
    control_unlock();
}

void health_timed_out(health_t *health, const stall_t *stall, int64_t timeout)
{
    control_lock();
    note_stall(health, stall);
    health->census.timeout = timeout;
    census_request(health, FOR_TIMEOUT, stall);
    control_unlock();
}

void health_met_other_call(health_t *health, const stall_t *stall)
{
    control_lock();
    note_stall(health, stall);
    census_request(health, FOR_MISMATCH, stall);
    health->peers[stall->peer].owes_answer = 0;
    if (health->peers[stall->peer].farewell)
        compare(health, health->peers[stall->peer].farewell);
    liveness_ask(health, stall->peer, stall->number, 0);
    control_unlock();
}

/* A peer that fails closes its transports, so such an error is mostly the echo of another. */
void health_transfer_failed(health_t *health, const stall_t *stall, tutti_status_t status,
                            const char *reason)
{
    const contact_t *contact = &health->peers[stall->peer].contact;

    control_lock();
    note_stall(health, stall);
    health->suspicion =
        verdict_of(health, stall, status,
                   "the transport failed between rank %d and rank %d (pid %d on host %s): %s",
                   health->params.rank, stall->peer, contact->pid, contact->host, reason);
    health->suspicion_due = deadline_after(2 * NEWS_TRAVELS);
    health->suspect = stall->peer;
    if (health->peers[stall->peer].fate >= FATE_ENDED)
        loss_mourn(health);
    seek_farewell(health, stall);
    liveness_ask(health, stall->peer, UINT64_MAX, 0);
    ward_wake(health);
    control_unlock();
}

void health_fail(health_t *health, const stall_t *stall, tutti_status_t status, const char *format,
                 ...)
{
    char text[ERROR_TEXT_MAX];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);

    verdict_t verdict = verdict_of(health, stall, status, "%s", text);
    control_lock();
    health->failed_here = true;
    ward_condemn(health, &verdict);
    control_unlock();
}
