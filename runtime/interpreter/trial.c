/* Times a trial's calls, and draws its conclusion. */
#include "interpreter/trial.h"

#include <string.h>
#include <sys/param.h>

enum { SHORTEST_PAUSE = 64, LONGEST_PAUSE = 4096 };

/* By slot, a sender need not wait for its readers, which is worth this much. */
#define SLOTS_ADVANTAGE 1.03
#define TRIALS_SHARE_OF_TIME 0.01

void trial_start_call(trial_t *trial, int64_t now)
{
    if (trial_is_running(trial))
        trial->timings.starts[trial->calls] = now;
}

bool trial_end_call(trial_t *trial, int64_t now, bool refused)
{
    if (!trial_is_running(trial)) {
        trial->pause--;
        return false;
    }
    trial->timings.ends[trial->calls] = refused ? INT64_MAX : now;
    return ++trial->calls == TRIAL_CALLS;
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
static double fastest(const timings_t *timings, int first)
{
    int64_t least = INT64_MAX;

    for (int call = first; call < first + TRIAL_CALLS / 2; call++)
        least = MIN(least, timings->ends[call] - timings->starts[call]);
    return (double)MAX(least, 1);
}

/* The more that the slower calls cost, the later they are tried again. */
void trial_decide(trial_t *trial)
{
    double by_slot = fastest(&trial->timings, 0);
    double by_reference = fastest(&trial->timings, TRIAL_CALLS / 2);
    double loss = MAX(by_slot / by_reference, by_reference / by_slot) - 1;
    double pause = loss * TRIAL_CALLS / 2 / TRIALS_SHARE_OF_TIME;

    *trial = (trial_t){.pause = (int)MAX(MIN(pause, LONGEST_PAUSE), SHORTEST_PAUSE),
                       .by_reference = by_reference * SLOTS_ADVANTAGE < by_slot};
}
