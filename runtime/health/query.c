/* A census asks every rank where it stands. The question spreads between neighbours, and each
 * answer goes back the way that it came, so it passes around a rank that is stopped.
 *
 * Many ranks may want a verdict at the same moment. Low ranks start first, a rank that hears
 * another's census holds its own back, and where two have started, the lower one's goes on. */
#include <stdio.h>
#include <sys/param.h>

#include "health/ward.h"

#define STAGGER (3 * MILLISECOND)
#define PATIENCE (600 * MILLISECOND) /* with a silent rank */
#define RIVAL_LASTS (800 * MILLISECOND)
#define LONGEST_DIAGNOSIS (950 * MILLISECOND)

/* To tell who is in the minority, a mismatch waits for ranks that have yet to make the call. */
#define RECOUNT_AFTER (25 * MILLISECOND)
#define WAIT_FOR_ALL (200 * MILLISECOND)
#define WAIT_FOR_MAJORITY (500 * MILLISECOND)

static void stop(census_t *census)
{
    free(census->reports);
    census->reports = NULL;
}

void census_request(health_t *health, unsigned purpose, const stall_t *stall)
{
    census_t *census = &health->census;
    int place = 32 - __builtin_clz((unsigned)health->params.rank + 1);

    if (!(census->purposes & FOR_VERDICT) && (stall || census->purposes == 0)) {
        stop(census);
        census->stall = stall ? *stall : (stall_t){.peer = -1};
        census->begins_at = deadline_after(stall ? (place - 1) * STAGGER : 0);
    }
    if (purpose == FOR_MISMATCH && !(census->purposes & FOR_MISMATCH))
        census->stall = *stall;
    census->purposes |= purpose;
    ward_wake(health);
}

/* Returns whether this rank takes part. */
static bool yield_to(health_t *health, const question_t *question, int64_t now)
{
    census_t *census = &health->census;
    bool outranked = !census->reports || question->origin < health->params.rank;

    if (question->purposes & FOR_WARNING) {
        health->warned_at = now;
        if (outranked)
            census->purposes &= ~(unsigned)FOR_WARNING;
        trace_dump(health, "stall");
    }
    if (question->purposes & FOR_DEADLOCK) {
        health->deadlock_sought_at = now;
        if (outranked)
            census->purposes &= ~(unsigned)FOR_DEADLOCK;
    }
    if (!(question->purposes & FOR_VERDICT))
        return true;
    if ((!outranked && (census->purposes & FOR_VERDICT)) ||
        (now < census->rival_until && census->rival < question->origin))
        return false;
    if (now >= census->rival_until || census->rival != question->origin)
        census->rival_until = now + RIVAL_LASTS;
    census->rival = question->origin;
    return true;
}

static void send_back(health_t *health, const report_t *report)
{
    const peer_t *origin = &health->peers[report->question.origin];

    ward_send(health, origin->census_line, origin->census_from, MESSAGE_COUNTED, report,
              sizeof *report);
}

/* A rank also speaks for the neighbours that have left. */
static void report_all(health_t *health, const question_t *question)
{
    report_t report = ward_report(health, question);

    census_count(health, &report);
    for (int i = 0; i < health->neighbour_count; i++) {
        if (health->peers[health->neighbours[i]].farewell) {
            report = *health->peers[health->neighbours[i]].farewell;
            report.question = *question;
            report.has_left = true;
            census_count(health, &report);
        }
    }
}

void census_hear(health_t *health, link_id_t line, int from, const question_t *question)
{
    peer_t *origin = &health->peers[question->origin];

    if (question->origin == health->params.rank || question->serial <= origin->census_serial)
        return;
    origin->census_serial = question->serial;
    origin->census_line = line;
    origin->census_from = from;
    if (yield_to(health, question, tutti_now())) {
        ward_spread(health, from, MESSAGE_CENSUS, question, sizeof *question);
        report_all(health, question);
    }
}

void census_count(health_t *health, const report_t *report)
{
    census_t *census = &health->census;

    if (report->question.origin != health->params.rank) {
        send_back(health, report);
    } else if (census->reports && report->question.serial >= census->first_serial &&
               report->question.serial > census->reports[report->rank].question.serial) {
        census->reports[report->rank] = *report;
        census->answers++;
        if (report->has_left)
            leaving_keep_farewell(health, report);
    }
}

static void ask_everybody(health_t *health, int64_t now)
{
    census_t *census = &health->census;
    int peer = census->stall.peer;
    question_t question = {census->stall.number ? census->stall.number : UINT64_MAX,
                           health->params.rank, ++census->serial, census->purposes, 0};

    census->round_ends_at = now + RECOUNT_AFTER;
    ward_spread(health, -1, MESSAGE_CENSUS, &question, sizeof question);
    /* The ranks in between may all have left. */
    if (peer >= 0 && peer != health->params.rank && health->peers[peer].fate == FATE_PRESENT)
        ward_send(health, ward_dial(health, peer), peer, MESSAGE_CENSUS, &question,
                  sizeof question);
    report_all(health, &question);
}

static int count_silent(const health_t *health)
{
    int silent = 0;

    for (int rank = 0; rank < health->params.size; rank++)
        silent += health->census.reports[rank].question.serial == 0 &&
                  health->peers[rank].fate == FATE_PRESENT;
    return silent;
}

static const report_t *find_trouble(const health_t *health, tutti_status_t trouble)
{
    for (int rank = 0; rank < health->params.size; rank++)
        if (health->census.reports[rank].trouble == trouble)
            return &health->census.reports[rank];
    return NULL;
}

/* A timeout is the last resort: a rank's leaving explains more. */
static verdict_t explain_timeout(const health_t *health)
{
    const census_t *census = &health->census;
    const stall_t *stall = &census->stall;
    int leaver = liveness_find_leaver(health, stall);

    if (leaver < 0 && stall->peer >= 0 && health->peers[stall->peer].fate != FATE_PRESENT)
        leaver = stall->peer;
    return leaver >= 0 ? verdict_on_leaver(health, stall, leaver)
                       : verdict_on_absence(health, census->reports, stall, "timed out after",
                                            census->timeout);
}

/* False while it is worth waiting for more. */
static bool reach_verdict(health_t *health, int64_t age, verdict_t *verdict)
{
    const census_t *census = &health->census;
    const stall_t *stall = &census->stall;
    difference_t difference = verdict_find_difference(health, census->reports);
    const report_t *misled = find_trouble(health, TUTTI_ERR_MISMATCH);
    int size = health->params.size;

    if (age < PATIENCE && count_silent(health) > 0)
        return false;
    if (difference.number > 0) {
        if (difference.entered < size &&
            age < (difference.majority > size / 2 ? WAIT_FOR_ALL : WAIT_FOR_MAJORITY))
            return false;
        *verdict = verdict_on_difference(health, census->reports, difference.number);
    } else if (misled) {
        if (age < WAIT_FOR_MAJORITY)
            return false;
        *verdict = verdict_of(health, stall, TUTTI_ERR_MISMATCH,
                              "rank %d made another call than rank %d, and does not say which",
                              misled->trouble_with, misled->rank);
    } else if (age < PATIENCE && find_trouble(health, TUTTI_ERR_PEER_LOST)) {
        return false; /* that rank is about to give its own */
    } else {
        *verdict = explain_timeout(health);
    }
    return true;
}

static bool conclude(health_t *health, int64_t now)
{
    census_t *census = &health->census;
    int64_t age = now - census->begins_at;
    verdict_t verdict;

    if (census->purposes & FOR_VERDICT) {
        if (health->mourn_at || !reach_verdict(health, age, &verdict))
            return false;
        ward_condemn(health, &verdict);
    } else if (age < PATIENCE && count_silent(health) > 0) {
        return false;
    } else if (census->purposes & FOR_WARNING) {
        verdict = verdict_on_absence(health, census->reports, &census->stall, "has waited",
                                     now - census->stall.since);
        tutti_log(TUTTI_LOG_WARN, "%s", verdict.text);
        trace_dump(health, "stall");
    }
    if (census->purposes & FOR_DEADLOCK)
        loss_check_deadlock(health, census->reports);
    for (diagnosis_t *diagnosis = LIST_FIRST(&census->diagnoses); diagnosis;
         diagnosis = LIST_NEXT(diagnosis, link))
        diagnosis->finding = verdict_on_absence(health, census->reports, diagnosis->stall,
                                                "has waited", now - diagnosis->stall->since);
    trace_census_done(health, census->reports);
    return true;
}

static bool begin(health_t *health, int64_t now)
{
    census_t *census = &health->census;

    census->reports = calloc((size_t)health->params.size, sizeof *census->reports);
    if (census->reports) {
        census->begins_at = now;
        census->first_serial = census->serial + 1;
        ask_everybody(health, now);
    } else {
        trace_census_done(health, NULL);
        census->purposes = 0;
        ward_lack_memory(health);
    }
    return census->reports != NULL;
}

int64_t census_tick(health_t *health, int64_t now)
{
    census_t *census = &health->census;

    if (health->verdict.status != TUTTI_OK)
        census->purposes &= FOR_VISITOR;
    if ((census->purposes & FOR_VERDICT) && now < census->rival_until) {
        stop(census);
        return census->rival_until;
    }
    if (census->purposes == 0) {
        stop(census);
        return TUTTI_FOREVER;
    }
    if (!census->reports && now < census->begins_at)
        return census->begins_at;
    if (!census->reports && !begin(health, now))
        return now;

    /* Looking through all the answers after each one would take a large team too long. */
    if (now < census->round_ends_at && census->answers < health->params.size)
        return census->round_ends_at;
    census->answers = 0;
    if (conclude(health, now)) {
        census->purposes = 0;
        stop(census);
        return health->suspicion_due ? now : TUTTI_FOREVER; /* which may have waited for it */
    }
    if (now >= census->round_ends_at) {
        census->round_ends_at = now + RECOUNT_AFTER;
        if (census->purposes & FOR_MISMATCH)
            ask_everybody(health, now);
    }
    return census->round_ends_at;
}

void health_diagnose(health_t *health, const stall_t *stall, char *text, size_t bytes)
{
    int64_t deadline = deadline_after(LONGEST_DIAGNOSIS);
    diagnosis_t diagnosis = {.stall = stall};

    control_lock();
    LIST_INSERT_HEAD(&health->census.diagnoses, &diagnosis, link);
    census_request(health, FOR_DIAGNOSIS, health->census.purposes ? NULL : stall);
    while (!health->verdict.status && !diagnosis.finding.status && tutti_now() < deadline)
        control_wait(deadline);
    LIST_REMOVE(&diagnosis, link);
    if (!diagnosis.finding.status)
        diagnosis.finding = verdict_of(health, stall, TUTTI_ERR_TIMEOUT,
                                       "it has not ended, and the ranks could not be asked why");
    snprintf(text, bytes, "%s",
             health->verdict.status ? health->verdict.text : diagnosis.finding.text);
    control_unlock();
}
