/* Times a call of `tutti bench`, in the ways that nccl-tests' -m, -z and -a ask for. */
#include <stdlib.h>

#include "bench.h"

/* With -z 0, a rank waits once it has posted this many. */
enum { QUEUED_MAX = 4096 };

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

static tutti_status_t run_series(series_t *series, double *seconds)
{
    const bench_options_t *options = series->options;
    tutti_status_t status = TUTTI_OK;
    double start = seconds_now();

    for (int i = 0; i < options->iterations && status == TUTTI_OK; i++) {
        status = run_iteration(series);
        if (status == TUTTI_OK && options->blocking == BLOCKING_UNTIMED_BARRIER) {
            double paused = seconds_now();

            status = tutti_barrier(tutti_world());
            start += seconds_now() - paused;
        }
    }
    status = wait_for_all(series, status);
    *seconds = (seconds_now() - start) / options->iterations / options->aggregated;
    return status;
}

tutti_status_t timing_measure(const bench_case_t *row, const bench_options_t *options,
                              tutti_team_t *team, const tutti_call_t *call, double *seconds)
{
    static const tutti_op_t ops[] = {
        [AVERAGE_MEAN] = TUTTI_AVG, [AVERAGE_MIN] = TUTTI_MIN, [AVERAGE_MAX] = TUTTI_MAX};
    size_t room = QUEUED_MAX + 2 * (size_t)options->aggregated; /* sendrecv posts two */
    series_t series = {row, options, team, call, calloc(room, sizeof(tutti_request_t *)), 0};

    if (!series.requests)
        return tutti_fail(TUTTI_ERR_NO_MEMORY, "there is no memory for %zu requests", room);

    tutti_status_t status = tutti_barrier(tutti_world());
    if (status == TUTTI_OK)
        status = run_series(&series, seconds);
    free((void *)series.requests);
    if (status != TUTTI_OK)
        return status;
    if (options->average == AVERAGE_RANK_0)
        return tutti_bcast(tutti_world(), seconds, 1, TUTTI_FLOAT64, 0);
    return tutti_allreduce(tutti_world(), seconds, seconds, 1, TUTTI_FLOAT64,
                           ops[options->average]);
}
