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
#define LEAST_SHARE_OF_RUN 0.1

/* A process's long waits without its longest, which may be a late start or a checkpoint. */
static double habitual_wait(const process_t *process)
{
    return MAX(process->long_waits - process->longest_wait, 0);
}

static double habitual_squares(const process_t *process)
{
    return MAX(process->squares - process->longest_wait * process->longest_wait, 0);
}

static int by_wait(const void *left, const void *right)
{
    return COMPARE(habitual_wait(left), habitual_wait(right));
}

/* How much of the median rank's waiting is this one's doing. It must have spent that time in its
 * own work: not in moving data, as a root does, and not in waiting for a core. */
static double delay_by(const process_t *suspect, const process_t *median)
{
    double by_waits = habitual_wait(median) - habitual_wait(suspect);
    double by_work = time_elsewhere(suspect) - time_elsewhere(median);

    return MIN(by_waits, by_work) - MAX(suspect->run_delay - median->run_delay, 0);
}

/* The longest pause between calls is left out too, since it may be the loading of a model. */
static double share_of_run(double delay, const process_t *median)
{
    return delay / MAX(median->elapsed - median->longest_wait - median->longest_pause, delay);
}

/* Where it is chance who comes last, two ranks' waits differ by about the root of the sum of their
 * squares. N equal waits make that root of N times: 5 calls prove a rank that takes all the time,
 * and 12 one that takes a tenth. */
static bool is_beyond_chance(const process_t *suspect, const process_t *median, double share)
{
    double spread = sqrt(habitual_squares(median) + habitual_squares(suspect));

    return habitual_wait(median) - habitual_wait(suspect) >= (3.5 - 1.75 * share) * spread;
}

/* A rank that stands aside waits little too, but has too few calls to be what is waited for. */
static bool takes_part(const process_t *suspect, const process_t *median)
{
    double waited = habitual_wait(median);

    return 2 * suspect->total.served * habitual_squares(median) >= waited * waited;
}

static bool is_straggler(const process_t *suspect, const process_t *median)
{
    double delay = delay_by(suspect, median);

    return suspect->has_times && delay >= LEAST_DELAY &&
           habitual_wait(suspect) <= (1 - LEAST_SHARE_OF_WAITS) * habitual_wait(median) &&
           share_of_run(delay, median) >= LEAST_SHARE_OF_RUN &&
           is_beyond_chance(suspect, median, share_of_run(delay, median)) &&
           takes_part(suspect, median);
}

static const process_t *find_median(const process_t *processes, size_t count)
{
    process_t *sorted = allocate(count, sizeof *sorted);

    for (size_t i = 0; i < count; i++)
        sorted[i] = processes[i];
    qsort(sorted, count, sizeof *sorted, by_wait);
    return &sorted[count / 2];
}

void judge_stragglers(const process_t *processes, size_t count)
{
    const process_t *median = find_median(processes, count);
    int found = 0;

    FOR_EACH (suspect, processes, count) {
        double delay = delay_by(suspect, median);

        if (is_straggler(suspect, median) && found++ < LINES_SHOWN)
            printf("  late: rank %d%s keeps the others waiting, for about %s or %.0f%% of their "
                   "time\n",
                   suspect->rank,
                   suspect->host ? phrase(" (pid %d on %s)", suspect->pid, suspect->host) : "",
                   seconds_text(delay), 100 * share_of_run(delay, median));
    }
    if (found > LINES_SHOWN)
        printf("  late: and %d more\n", found - LINES_SHOWN);
    if (found == 0)
        puts("  No rank stands out as the cause of the waiting.");
}
