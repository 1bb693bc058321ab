/* Times a call of `tutti bench`, in the ways that nccl-tests' -m, -z and -a ask for. */
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "bench.h"

/* With -z 0, a rank waits once it has posted this many. */
enum { QUEUED_MAX = 4096 };

/* The percentiles are over so many of the latest iterations, at most. */
enum { SAMPLES_MAX = 1 << 20 };

enum { CLOCK_TRIES = 4, CLOCK_READINGS = 16 };

/* The part of an iteration that reading the clock may take. */
static const double NEGLIGIBLE = 0.01;

typedef struct {
    const bench_case_t *row;
    const bench_options_t *options;
    tutti_team_t *team;
    const tutti_call_t *call;
    tutti_request_t **requests;
    size_t posted;
} series_t;

static tutti_status_t post_one(series_t *series, const tutti_call_t *call)
{
    tutti_status_t status = tutti_post(series->team, call, &series->requests[series->posted]);

    series->posted += status == TUTTI_OK;
    return status;
}

static tutti_status_t post(series_t *series)
{
    tutti_call_t send = case_send(series->row, series->call);
    tutti_status_t status =
        series->row->collective->point_to_point ? post_one(series, &send) : TUTTI_OK;

    return status == TUTTI_OK ? post_one(series, series->call) : status;
}

static tutti_status_t wait_for_all(series_t *series, tutti_status_t status)
{
    for (size_t i = 0; i < series->posted; i++) {
        tutti_status_t ended = tutti_request_wait(series->requests[i]);

        status = status == TUTTI_OK ? ended : status;
        tutti_request_free(series->requests[i]);
    }
    series->posted = 0;
    return status;
}

static tutti_status_t run_iteration(series_t *series)
{
    const bench_options_t *options = series->options;
    bool queues = options->blocking == BLOCKING_NONE;
    bool posts = queues || (options->aggregated > 1 && options->blocking != BLOCKING_EACH_BARRIER);
    tutti_status_t status = TUTTI_OK;

    for (int i = 0; i < options->aggregated && status == TUTTI_OK; i++) {
        status = posts ? post(series) : case_call(series->row, series->team, series->call);
        if (status == TUTTI_OK && options->blocking == BLOCKING_EACH_BARRIER)
            status = tutti_barrier(tutti_world());
    }
    return queues && series->posted < QUEUED_MAX ? status : wait_for_all(series, status);
}

/* With `samples`, it also reads the clock after each iteration. */
static tutti_status_t run_series(series_t *series, double *samples, double *seconds)
{
    const bench_options_t *options = series->options;
    bool pauses = options->blocking == BLOCKING_UNTIMED_BARRIER;
    tutti_status_t status = tutti_barrier(tutti_world());
    double start = seconds_now(), last = start;

    for (int i = 0; i < options->iterations && status == TUTTI_OK; i++) {
        status = run_iteration(series);
        if (!samples && !pauses)
            continue;

        double ended = seconds_now();

        if (samples)
            samples[i % SAMPLES_MAX] = ended - last;
        last = ended;
        if (status == TUTTI_OK && pauses) {
            status = tutti_barrier(tutti_world());
            last = seconds_now();
            start += last - ended;
        }
    }
    status = wait_for_all(series, status);
    *seconds = (seconds_now() - start) / options->iterations / options->aggregated;
    return status;
}

/* Of one reading. The least of several tries, since any may be interrupted. */
static double clock_seconds(void)
{
    double least = INFINITY;

    for (int try = 0; try < CLOCK_TRIES; try++) {
        double start = seconds_now(), end = start;

        for (int i = 0; i < CLOCK_READINGS; i++)
            end = seconds_now();
        least = MIN(least, (end - start) / CLOCK_READINGS);
    }
    return least;
}

static int ascending(const void *left, const void *right)
{
    const double *a = left, *b = right;

    return (*a > *b) - (*a < *b);
}

/* The least sample that so many percent do not exceed. */
static double percentile(const double *sorted, size_t count, size_t percent)
{
    return sorted[howmany(count * percent, 100) - 1];
}

static double median(const double *sorted, size_t count)
{
    return (sorted[(count - 1) / 2] + sorted[count / 2]) / 2;
}

/* Each sample holds one reading of the clock, which is taken off. That is too rough for the mean of
 * short calls, so that comes from a second series, which leaves the clock alone. */
static tutti_status_t time_each(series_t *series, double *samples, size_t count,
                                bench_times_t *times)
{
    const bench_options_t *options = series->options;
    double clock = clock_seconds();

    explicit_bzero(samples, count * sizeof *samples); /* so that no page faults amid the calls */

    tutti_status_t status = run_series(series, samples, &times->mean);
    if (status != TUTTI_OK)
        return status;
    qsort(samples, count, sizeof *samples, ascending);
    times->median = MAX(median(samples, count) - clock, 0) / options->aggregated;
    times->p99 = MAX(percentile(samples, count, 99) - clock, 0) / options->aggregated;

    bool distorted = options->blocking != BLOCKING_UNTIMED_BARRIER &&
                     clock > NEGLIGIBLE * times->median * options->aggregated;

    status = tutti_allreduce(tutti_world(), &distorted, &distorted, 1, TUTTI_BOOL, TUTTI_LOR);
    return status == TUTTI_OK && distorted ? run_series(series, NULL, &times->mean) : status;
}

static tutti_status_t agree(int average, bench_times_t *times)
{
    static const tutti_op_t ops[] = {
        [AVERAGE_MEAN] = TUTTI_AVG, [AVERAGE_MIN] = TUTTI_MIN, [AVERAGE_MAX] = TUTTI_MAX};
    size_t count = isnan(times->median) ? 1 : sizeof *times / sizeof times->mean;

    if (average == AVERAGE_RANK_0)
        return tutti_bcast(tutti_world(), times, count, TUTTI_FLOAT64, 0);
    return tutti_allreduce(tutti_world(), times, times, count, TUTTI_FLOAT64, ops[average]);
}

tutti_status_t timing_measure(const bench_case_t *row, const bench_options_t *options,
                              tutti_team_t *team, const tutti_call_t *call, bench_times_t *times)
{
    size_t room = QUEUED_MAX + 2 * (size_t)options->aggregated; /* sendrecv posts two */
    size_t count = MIN(options->iterations, SAMPLES_MAX);
    series_t series = {row, options, team, call, calloc(room, sizeof(tutti_request_t *)), 0};
    double *samples = malloc(count * sizeof *samples);
    tutti_status_t status;

    times->median = times->p99 = NAN;
    if (!series.requests || !samples)
        status = tutti_fail(TUTTI_ERR_NO_MEMORY,
                            "there is no memory for %zu requests and %zu times", room, count);
    else if (options->blocking == BLOCKING_NONE)
        status = run_series(&series, NULL, &times->mean);
    else
        status = time_each(&series, samples, count, times);
    free((void *)series.requests);
    free(samples);
    return status == TUTTI_OK ? agree(options->average, times) : status;
}
