/* Times a trial's calls, and draws its conclusion. */
#include "interpreter/trial.h"

#include <math.h>
#include <string.h>
#include <sys/param.h>
#include <time.h>

#include "base/clock.h"

enum { FIRST_PAUSE = 16, SHORTEST_PAUSE = 64, LONGEST_PAUSE = 4096, PAUSE_GROWTH = 4 };

#define REFUSED INT64_MAX
#define TRIALS_SHARE_OF_TIME 0.0025 /* the calls that follow a change of way lose as much again */

/* What no timing shows. A sender by reference waits for its readers, and must win its buffer's
 * lines back when it next writes there. A streamed output is in no cache for the program. */
static const double handicaps[TRIAL_WAYS] = {1, 1.06, 1.06};

static trial_way_t ways_of(const trial_t *trial)
{
    return trial->rules.tries_streaming ? TRIAL_WAYS : TRIAL_STREAMING;
}

int64_t trial_now(const trial_t *trial)
{
    struct timespec now;

    clock_gettime(trial->rules.crowded ? CLOCK_PROCESS_CPUTIME_ID : CLOCK_MONOTONIC, &now);
    return now.tv_sec * SECOND + now.tv_nsec;
}

void trial_start_call(trial_t *trial, int64_t now)
{
    trial->timings.starts[trial->calls] = now;
}

bool trial_end_call(trial_t *trial, int64_t now, bool refused)
{
    int64_t *start = &trial->timings.starts[trial->calls],
            origin = trial->rules.crowded ? *start : 0;

    *start -= origin;
    trial->timings.ends[trial->calls] = refused ? REFUSED : now - origin;
    return ++trial->calls == (int)ways_of(trial) * CALLS_OF_A_WAY;
}

tutti_status_t trial_fold(void *context, const tutti_fold_t *fold)
{
    (void)context;
    for (size_t at = 0; at < fold->bytes; at += sizeof(int64_t)) {
        int64_t most = INT64_MIN, one;

        for (int i = 0; i < fold->input_count; i++) {
            memcpy(&one, (const char *)fold->inputs[i] + at, sizeof one);
            most = MAX(most, one);
        }
        memcpy((char *)fold->output + at, &most, sizeof most);
        if (fold->second_output)
            memcpy((char *)fold->second_output + at, &most, sizeof most);
    }
    return TUTTI_OK;
}

/* Page faults, cold caches and other tasks only ever add time. */
static double time_of(const timings_t *timings, trial_way_t way)
{
    int64_t least = INT64_MAX;

    for (int i = 0, call = (int)way * CALLS_OF_A_WAY; i < CALLS_OF_A_WAY; i++, call++) {
        if (timings->ends[call] == REFUSED)
            return INFINITY;
        least = MIN(least, timings->ends[call] - timings->starts[call]);
    }
    return (double)MAX(least, 1);
}

/* The more that the slower calls cost, the later they are tried again. But a cold or disturbed
 * trial finds a large cost too, so only a choice that is confirmed is kept for long. */
static int pause_after(const trial_t *trial, trial_way_t choice, double calls_lost)
{
    double longest = choice == trial->choice ? PAUSE_GROWTH * trial->last_pause : 0;

    if (isinf(calls_lost) && (!trial->rules.tries_streaming || longest > 0))
        return LONGEST_PAUSE;
    if (trial->last_pause == 0)
        return FIRST_PAUSE;
    longest = MIN(longest, LONGEST_PAUSE);
    return (int)MAX(MIN(calls_lost / TRIALS_SHARE_OF_TIME, longest), SHORTEST_PAUSE);
}

void trial_decide(trial_t *trial)
{
    double times[TRIAL_WAYS] = {0}, loss = 0;
    trial_way_t choice = TRIAL_SLOTS;

    for (trial_way_t way = 0; way < ways_of(trial); way++) {
        times[way] = time_of(&trial->timings, way);
        if (times[way] * handicaps[way] < times[choice] * handicaps[choice])
            choice = way;
    }
    for (trial_way_t way = 0; way < ways_of(trial); way++)
        loss += times[way] > times[choice] ? times[way] / times[choice] - 1 : 0;

    int pause = pause_after(trial, choice, loss * CALLS_OF_A_WAY);
    *trial = (trial_t){trial->rules, .pause = pause, .last_pause = pause, .choice = choice};
}
