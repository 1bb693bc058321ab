/* Finds the ranks that habitually keep the others waiting. A call that needs every rank ends at
 * about the same moment on all, so whoever spent least time in it came last: no clocks are
 * compared. */
#include <stdlib.h>
#include <sys/param.h>

#include "trace.h"

enum { LEAST_DELAY = 100 * 1000, FEWEST_TIMES = 4, RAREST_ONE_IN = 20, LINES_SHOWN = 8 };

/* Of all the time that the team has lost, a habitual rank has had a part in this much. */
#define LEAST_SHARE 0.7

typedef struct {
    int times;
    double delay;
} lateness_t;

static int by_value(const void *left, const void *right)
{
    return COMPARE(*(const int64_t *)left, *(const int64_t *)right);
}

static bool collect_durations(const trace_team_t *team, int64_t number, int64_t *durations)
{
    FOR_EACH (dump, team->dumps, team->count) {
        const trace_entry_t *entry = ring_entry(&dump->calls, number);

        if (!entry || entry->status != TUTTI_OK || !entry->form->synchronizes)
            return false;
        *durations++ = entry->duration;
    }
    return true;
}

/* Returns how long the last rank kept the median one waiting. */
static double charge_call(const trace_team_t *team, int64_t number, int64_t *durations,
                          lateness_t *ranks)
{
    qsort(durations, team->count, sizeof *durations, by_value);

    int64_t median = durations[team->count / 2], worst = median - durations[0];
    if (worst < LEAST_DELAY)
        return 0;
    for (size_t i = 0; i < team->count; i++) {
        int64_t delay = median - ring_entry(&team->dumps[i].calls, number)->duration;

        if (delay >= worst / 2) {
            ranks[i].times++;
            ranks[i].delay += (double)delay;
        }
    }
    return (double)worst;
}

void judge_lateness(const trace_team_t *team)
{
    const ring_t *ring = &team->dumps->calls;
    int64_t *durations = allocate(team->count, sizeof *durations);
    lateness_t *ranks = allocate(team->count, sizeof *ranks);
    double lost = 0;
    int calls = 0, lines = 0;

    for (int64_t number = ring->total; ring_entry(ring, number); number--) {
        if (collect_durations(team, number, durations)) {
            lost += charge_call(team, number, durations, ranks);
            calls++;
        }
    }
    for (size_t i = 0; i < team->count; i++)
        if (ranks[i].times >= MAX(FEWEST_TIMES, calls / RAREST_ONE_IN) &&
            ranks[i].delay >= LEAST_SHARE * lost && lines++ < LINES_SHOWN)
            printf(
                "  late: rank %d (%s) kept the others waiting in %d of %d calls, %s on average\n",
                team->dumps[i].rank, process_text(&team->dumps[i]), ranks[i].times, calls,
                duration_text(ranks[i].delay / ranks[i].times));
    if (lines > LINES_SHOWN)
        printf("  late: and %d more\n", lines - LINES_SHOWN);
}
