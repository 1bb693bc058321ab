/* Whether a large call is faster by slot or by reference depends on the processor, and on how far
 * apart the ranks' cores are, which can change. So now and then a team times a few of its own calls
 * of each kind, as a trial, and keeps to the faster until the next. Only what all ranks have agreed
 * on decides, so they all choose alike. */
#pragma once

#include <tutti/ec.h>

enum { TRIAL_CALLS = 6 }; /* the first half by slot, and the rest by reference */

/* The ranks of one host have one clock. The maximum over them gives the time from the last one's
 * start to the last one's end, which leaves out any wait for a rank that came late. */
typedef struct {
    int64_t starts[TRIAL_CALLS], ends[TRIAL_CALLS];
} timings_t;

/* For the calls of one collective and about one size. It starts zeroed. */
typedef struct {
    int calls;         /* that have been timed */
    int pause;         /* calls until the next trial */
    bool by_reference; /* in that pause */
    timings_t timings;
} trial_t;

static inline bool trial_is_running(const trial_t *trial)
{
    return trial->pause == 0;
}

/* Of the call that is about to start, or is under way. */
static inline bool trial_goes_by_reference(const trial_t *trial)
{
    return trial_is_running(trial) ? trial->calls >= TRIAL_CALLS / 2 : trial->by_reference;
}

void trial_start_call(trial_t *trial, int64_t now);

/* `refused`: this rank had to ask for bytes that it should have read itself. True: the timings are
 * now to be reduced over the team, by trial_fold, and trial_decide follows. */
bool trial_end_call(trial_t *trial, int64_t now, bool refused);

/* A kernel of the runtime's own, so that no EC needs one for 64-bit integers. */
tutti_status_t trial_fold(void *context, const tutti_fold_t *fold);

void trial_decide(trial_t *trial);
