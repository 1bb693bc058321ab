/* Finds the ranks that habitually keep the others waiting. As in `tutti trace`, whoever waits least
 * came last, so no clocks are compared. Each rank is held against the median one. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>

#include "stats.h"

enum { LINES_SHOWN = 8 };

#define LEAST_DELAY 0.02
#define LEAST_SHARE_OF_WAITS 0.7
#define LEAST_SHARE_OF_WORK (1.0 / 3)
#define LEAST_SHARE_OF_RUN 0.1

/* Without the longest, which may be a late start, the loading of a model or a checkpoint. */
static double habitual(spans_t spans)
{
    return MAX(spans.total - spans.longest, 0);
}

static double habitual_squares(spans_t spans)
{
    return MAX(spans.squares - spans.longest * spans.longest, 0);
}

static double habitual_work(const process_t *process)
{
    return time_elsewhere(process) - process->run_delay - process->pauses.longest;
}

typedef struct {
    double seconds, share; /* of the waiter's run */
} delay_t;

/* Where it is chance who comes last, two ranks' spans differ by about the root of the sum of their
 * squares. N equal spans make that root of N times: 5 calls prove a rank that takes all the time,
 * and 12 one that takes a tenth. */
static bool is_beyond_chance(spans_t more, spans_t less, delay_t delay)
{
    double spread = sqrt(habitual_squares(more) + habitual_squares(less));

    return habitual(more) - habitual(less) >= (3.5 - 1.75 * delay.share) * spread;
}

/* A rank that stands aside waits little too, but has too few calls to be what is waited for. */
static bool takes_part(const process_t *suspect, const process_t *waiter)
{
    double waited = habitual(waiter->waits);

    return 2 * suspect->total.served * habitual_squares(waiter->waits) >= waited * waited;
}

/* How much of the waiter's waiting is the suspect's doing, or none if that is too little to name.
 * It must have spent that time in work of its own that the usual rank does not have: not in moving
 * data, as a root does, and not in waiting for a core. */
static delay_t delay_by(const process_t *suspect, const process_t *waiter, const process_t *usual)
{
    double by_waits = habitual(waiter->waits) - habitual(suspect->waits);
    double by_work = habitual_work(suspect) - habitual_work(usual);
    double seconds = MIN(by_waits, by_work);
    double run = waiter->elapsed - waiter->waits.longest - waiter->pauses.longest;

    if (seconds < LEAST_DELAY || seconds < LEAST_SHARE_OF_RUN * run)
        return (delay_t){0};
    return (delay_t){seconds, seconds / MAX(run, seconds)};
}

/* The others wait, and it hardly does. */
static delay_t judge_by_waits(const process_t *suspect, const process_t *median)
{
    delay_t delay = delay_by(suspect, median, median);

    return habitual(suspect->waits) <= (1 - LEAST_SHARE_OF_WAITS) * habitual(median->waits) &&
                   is_beyond_chance(median->waits, suspect->waits, delay) &&
                   takes_part(suspect, median)
               ? delay
               : (delay_t){0};
}

/* It works far longer than the others. That also tells where all wait, as on a slow link, and where
 * few do, as a gather's root or a pipeline's later stages. */
static delay_t judge_by_pauses(const process_t *suspect, const process_t *median,
                               const process_t *waiter)
{
    delay_t delay = delay_by(suspect, waiter, median);

    return habitual(median->pauses) < (1 - LEAST_SHARE_OF_WORK) * habitual(suspect->pauses) &&
                   is_beyond_chance(suspect->pauses, median->pauses, delay)
               ? delay
               : (delay_t){0};
}

static int by_rising_waits(const void *left, const void *right)
{
    const process_t *a = left, *b = right;

    return COMPARE(habitual(a->waits), habitual(b->waits));
}

static int by_falling_pauses(const void *left, const void *right)
{
    const process_t *a = left, *b = right;

    return COMPARE(habitual(b->pauses), habitual(a->pauses));
}

static const process_t *sorted(const process_t *processes, size_t count,
                               int (*compare)(const void *, const void *))
{
    process_t *copy = allocate(count, sizeof *copy);

    for (size_t i = 0; i < count; i++)
        copy[i] = processes[i];
    qsort(copy, count, sizeof *copy, compare);
    return copy;
}

void judge_stragglers(const process_t *processes, size_t count)
{
    const process_t *by_waits = sorted(processes, count, by_rising_waits);
    const process_t *by_pauses = sorted(processes, count, by_falling_pauses);
    int found = 0;

    FOR_EACH (suspect, processes, count) {
        delay_t delay = judge_by_waits(suspect, &by_waits[count / 2]);

        if (delay.seconds == 0)
            delay = judge_by_pauses(suspect, &by_pauses[count / 2], &by_waits[count - 1]);
        if (suspect->has_times && delay.seconds > 0 && found++ < LINES_SHOWN)
            printf("  late: rank %d%s keeps the others waiting, for about %s or %.0f%% of their "
                   "time\n",
                   suspect->rank,
                   suspect->host ? phrase(" (pid %d on %s)", suspect->pid, suspect->host) : "",
                   seconds_text(delay.seconds), 100 * delay.share);
    }
    if (found > LINES_SHOWN)
        printf("  late: and %d more\n", found - LINES_SHOWN);
    if (found == 0)
        puts("  No rank stands out as the cause of the waiting.");
}
