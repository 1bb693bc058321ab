/* Which way a large call is fastest depends on the processor, and on how far apart the ranks' cores
 * are, which can change. So now and then a team times a few of its own calls in each way, as a
 * trial, and keeps to the fastest until the next. Only what all ranks have agreed on decides, so
 * they all choose alike. */
#pragma once

#include <tutti/ec.h>

/* Streaming is by slot too, with the output stored past the caches. */
typedef enum { TRIAL_SLOTS, TRIAL_REFERENCES, TRIAL_STREAMING, TRIAL_WAYS } trial_way_t;

enum { CALLS_OF_A_WAY = 3, MOST_TRIAL_CALLS = TRIAL_WAYS * CALLS_OF_A_WAY };

/* The ranks of one host have one clock. The maximum over them gives the time from the last one's
 * start to the last one's end, which leaves out any wait for a rank that came late. */
typedef struct {
    int64_t starts[MOST_TRIAL_CALLS], ends[MOST_TRIAL_CALLS];
} timings_t;

/* Alike on all ranks. */
typedef struct {
    bool tries_streaming;
    /* A rank then waits while another has its core, for this call or for the program's own work.
     * So the time of a call is the most CPU time that any rank spent in it. */
    bool crowded;
} trial_rules_t;

/* For the calls of one collective and about one size. It starts zeroed, but for its rules. */
typedef struct {
    trial_rules_t rules;
    int calls;          /* that have been timed */
    int pause;          /* calls until the next trial */
    int last_pause;     /* as it began */
    trial_way_t choice; /* for that pause */
    timings_t timings;
} trial_t;

static inline bool trial_is_running(const trial_t *trial)
{
    return trial->pause == 0;
}

/* Of the call that is about to start, or is under way. */
static inline trial_way_t trial_way(const trial_t *trial)
{
    return trial_is_running(trial) ? (trial_way_t)(trial->calls / CALLS_OF_A_WAY) : trial->choice;
}

/* On the clock that its rules call for. */
int64_t trial_now(const trial_t *trial);

/* For each call of a running trial. `refused`: this rank had to ask for bytes that it should have
 * read itself. True: the timings are now to be reduced over the team, by trial_fold, and
 * trial_decide follows. */
void trial_start_call(trial_t *trial, int64_t now);
bool trial_end_call(trial_t *trial, int64_t now, bool refused);

/* For each other call. */
static inline void trial_skip_call(trial_t *trial)
{
    trial->pause--;
}

/* A kernel of the runtime's own, so that no EC needs one for 64-bit integers. */
tutti_status_t trial_fold(void *context, const tutti_fold_t *fold);

void trial_decide(trial_t *trial);
