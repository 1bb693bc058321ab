/* A rank's leaving: its farewell, the comparison of the numbers of calls, and how long it waits for
 * a peer. It waits only for control threads, never for what a peer's program has yet to do. */
#include <sys/param.h>

#include "health/ward.h"

/* A process that has not answered for so long is stopped. The time is its own, not each team's. */
#define STOPPED_AFTER (3 * SECOND)
/* For the neighbours' numbers of calls. It is long enough for a peer to report a stall. */
#define FAREWELL_PATIENCE (250 * MILLISECOND)

enum { PINGED_AHEAD = 32 };

/* Several stopped peers are to cost one wait, so the silence of one has the others pinged. */
static void ping_others(health_t *health, int silent)
{
    control_ping_all();
    for (int rank = silent + 1; rank < MIN(silent + PINGED_AHEAD, health->params.size); rank++)
        if (rank != health->params.rank && health->peers[rank].fate == FATE_PRESENT)
            control_silence(control_dial(&health->peers[rank].contact));
}

bool health_is_futile(void *context, int rank)
{
    health_t *health = context;

    control_lock();
    bool futile = health->verdict.status != TUTTI_OK || health->peers[rank].fate != FATE_PRESENT ||
                  shrink_is_running();
    if (!futile && rank != health->params.rank) {
        int64_t silence = control_silence(ward_dial(health, rank));

        if (!health->peers[rank].watched)
            liveness_ask(health, rank, 0, LONGEST_PAUSE);
        futile = silence > STOPPED_AFTER;
        if (!futile && silence > FAREWELL_PATIENCE)
            ping_others(health, rank);
    }
    control_unlock();
    return futile;
}

void leaving_keep_farewell(health_t *health, const report_t *report)
{
    peer_t *peer = &health->peers[report->rank];

    loss_learn(health, report->rank, FATE_LEFT);
    if (peer->farewell || report->rank == health->params.rank)
        return;
    if (!(peer->farewell = malloc(sizeof *report))) {
        ward_lack_memory(health);
        return;
    }
    *peer->farewell = *report;
    peer->farewell->knows_counts &= report->question.serial == 0; /* else they are another's */
    if (health->leaver < 0 || report->finished < health->peers[health->leaver].farewell->finished)
        health->leaver = report->rank;
}

/* Whether any call has failed here, or was still running. */
static bool has_failures(const health_t *health)
{
    const recorder_t *recorder = &health->recorder;

    return recorder->calls.has_failures || recorder->messages.has_failures ||
           recorder->calls.started != recorder->calls.ended ||
           recorder->messages.started != recorder->messages.ended;
}

/* Returns whether some neighbour's number of calls is still worth waiting for. One that is inside a
 * further call gives the verdict itself if it waits for that call, and may instead destroy the
 * team.
 */
static bool compare_numbers(health_t *health)
{
    int self = health->params.rank;
    uint64_t mine = health->recorder.finished;
    bool waiting = false;

    for (int i = 0; i < health->neighbour_count; i++) {
        int rank = health->neighbours[i];
        const peer_t *peer = &health->peers[rank];
        bool has_left = peer->farewell && peer->farewell->is_orderly;
        uint64_t its = has_left ? peer->farewell->finished : peer->made;

        if (its > mine || (has_left && its < mine)) {
            verdict_t verdict = its > mine
                                    ? verdict_on_numbers(health, NULL, self, mine, rank, its)
                                    : verdict_on_numbers(health, NULL, rank, its, self, mine);

            ward_condemn(health, &verdict);
        }
        waiting |= peer->fate == FATE_PRESENT && (!peer->heard_farewell || peer->started > mine) &&
                   control_silence(peer->line) < FAREWELL_PATIENCE;
    }
    return waiting && health->verdict.status == TUTTI_OK;
}

static void say_farewell(health_t *health)
{
    for (int i = 0; i < health->neighbour_count; i++) {
        int rank = health->neighbours[i];
        line_t line = health->peers[rank].its_line;
        report_t report = ward_report(health, &(question_t){UINT64_MAX, .origin = rank});

        if (health->position->lineage.successors > 0)
            ward_send(health, line, rank, MESSAGE_POSITION, health->position, sizeof(position_t));
        ward_send(health, line, rank, MESSAGE_FAREWELL, &report, sizeof report);
    }
}

void health_abandon(health_t *health)
{
    control_lock();
    health->failed_here = true;
    control_unlock();
}

tutti_status_t leaving_announce(health_t *health)
{
    int64_t deadline = deadline_after(FAREWELL_PATIENCE);
    bool counts = health->was_attached && !health->failed_here && !has_failures(health) &&
                  health->shrink.began_at == 0 && !shrink_is_running();

    health->is_closing = true;
    health->is_orderly = counts && health->verdict.status == TUTTI_OK && health->mourn_at == 0;
    say_farewell(health);
    while (health->is_orderly && compare_numbers(health) && tutti_now() < deadline)
        control_wait(deadline);
    return counts && health->verdict.subject == ON_NUMBERS
               ? tutti_fail(health->verdict.status, "%s", health->verdict.text)
               : TUTTI_OK;
}
