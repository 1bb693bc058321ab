/* Times a cell's candidates on a team: round after round, each takes a turn at the same calls. */
#include <string.h>
#include <sys/param.h>
#include <tutti/explain.h>

#include "tune.h"

enum {
    MOST_CANDIDATES = 24,
    MOST_CALLS = 100000,
    FORCED_ABOVE = 1000, /* a verdict's score, once the team has no tuned choices */
    CALLS_IN_A_TURN = 2, /* at least: one to warm up, and one to time */
};

/* A candidate modelled as this much slower would only use up the time. */
static const double MODELLED_FAR_SLOWER = 10;

/* No cell takes more than this part of the time that is left. */
static const double GREATEST_SHARE = 0.4;

typedef struct {
    trials_t *trials;
    const tune_cell_t *cell;
    tutti_call_t call;
    int calls; /* in a turn */
    int count;
    timed_candidate_t candidates[MOST_CANDIDATES]; /* the first is the default */
} trial_t;

/* Every rank gets the slowest one's time, and its clock. */
static tutti_status_t agree_on_time(trials_t *trials, double *seconds)
{
    double times[] = {*seconds, seconds_now() - trials->start};
    tutti_status_t status =
        tutti_allreduce(tutti_world(), times, times, 2, TUTTI_FLOAT64, TUTTI_MAX);

    *seconds = times[0];
    trials->now = times[1];
    return status;
}

tutti_status_t trials_read_clock(trials_t *trials)
{
    return agree_on_time(trials, &(double){0});
}

static tutti_status_t repeat(const trial_t *trial, int times)
{
    tutti_status_t status = TUTTI_OK;

    for (int i = 0; i < times && status == TUTTI_OK; i++)
        status = tutti_call(trial->trials->team, &trial->call);
    return status;
}

static tutti_status_t take_turn(const trial_t *trial, int candidate, double *seconds)
{
    const bench_case_t *row = &trial->cell->row;
    char choice[RULE_MAX];

    /* Without its datatype, a choice that rounds again would be passed over. */
    snprintf(choice, sizeof choice, "%s:%s:@%s", row->collective->name,
             tutti_dtype_name(row->dtype), trial->candidates[candidate].name);

    tutti_status_t status = tutti_team_prefer(trial->trials->team, candidate > 0 ? choice : NULL);
    if (status == TUTTI_OK)
        status = repeat(trial, 1 + trial->calls / 4);
    if (status == TUTTI_OK)
        status = tutti_barrier(tutti_world());

    double start = seconds_now();
    if (status == TUTTI_OK)
        status = repeat(trial, trial->calls);
    *seconds = MAX(seconds_now() - start, 1e-9) / trial->calls;
    return status == TUTTI_OK ? agree_on_time(trial->trials, seconds) : status;
}

/* ---- The candidates ---- */

static void add_candidate(trial_t *trial, const tutti_verdict_t *verdict, double handicap)
{
    char *name = trial->candidates[trial->count].name;
    int length = verdict->parameter_name ? snprintf(name, CANDIDATE_NAME_MAX, "%s/%d",
                                                    verdict->name, verdict->parameter)
                                         : snprintf(name, CANDIDATE_NAME_MAX, "%s", verdict->name);

    trial->candidates[trial->count].handicap = handicap;
    trial->count += trial->count == 0 || length < CANDIDATE_NAME_MAX;
}

static tutti_status_t add_candidates(trial_t *trial, tune_cell_t *cell)
{
    tutti_question_t question = {.size = sizeof question,
                                 .collective = cell->row.collective->collective,
                                 .dtype = cell->row.dtype,
                                 .memory = cell->row.memory,
                                 .bytes = cell->bytes};
    tutti_explanation_t *explanation;
    tutti_status_t status = tutti_team_prefer(trial->trials->team, NULL);

    if (status != TUTTI_OK)
        return status;
    status = tutti_team_explain(trial->trials->team, &question, &explanation);
    if (status != TUTTI_OK) /* where the settings leave no candidate, there is nothing to tune */
        return status == TUTTI_ERR_CONFIG || status == TUTTI_ERR_UNSUPPORTED ? TUTTI_OK : status;

    const tutti_verdict_t *usual = tutti_explanation_verdict(explanation, 0);

    cell->modelled_seconds = usual->modelled_ns * 1e-9;
    cell->compressed = usual->compression != NULL;
    for (int i = 0; usual->score <= FORCED_ABOVE && trial->count < MOST_CANDIDATES; i++) {
        const tutti_verdict_t *verdict = tutti_explanation_verdict(explanation, i);

        if (!verdict)
            break;

        double handicap = MAX(verdict->handicap / usual->handicap, 1);
        if (!verdict->refusal &&
            handicap * verdict->modelled_ns <= MODELLED_FAR_SLOWER * usual->modelled_ns)
            add_candidate(trial, verdict, handicap);
    }
    tutti_explanation_free(explanation);
    return TUTTI_OK;
}

static void add_default_and_better(trial_t *trial)
{
    memcpy(trial->candidates[0].name, trial->cell->usual, CANDIDATE_NAME_MAX);
    memcpy(trial->candidates[1].name, trial->cell->better, CANDIDATE_NAME_MAX);
    trial->candidates[1].handicap = trial->cell->handicap;
    trial->count = 2;
}

/* ---- The trial ---- */

static bool can_afford(const trial_t *trial, double call_seconds)
{
    /* Of many candidates, most drop out early. */
    double turns = MIN(trial->count, 2 + trial->count / 2) * FEWEST_ROUNDS;

    return turns * CALLS_IN_A_TURN * call_seconds <=
           GREATEST_SHARE * (trial->trials->end - trial->trials->now);
}

/* Lengthens a turn until it takes `wanted` seconds, or says that time is too short. */
static tutti_status_t fit_calls(trial_t *trial, double wanted, bool *affordable)
{
    double seconds;

    for (trial->calls = 1;;) {
        tutti_status_t status = take_turn(trial, 0, &seconds);
        int calls = (int)MIN(wanted / seconds, MOST_CALLS);

        *affordable = can_afford(trial, seconds);
        if (status != TUTTI_OK || !*affordable || calls < 2 * trial->calls)
            return status;
        trial->calls = calls;
    }
}

static bool is_running(const trial_t *trial, int candidate, int round)
{
    const timed_candidate_t *other = &trial->candidates[candidate];

    return other->rounds == round &&
           (candidate == 0 || round == 0 || !is_far_slower(&trial->candidates[0], other));
}

/* A round that the deadline cuts short counts for nothing. */
static tutti_status_t run_round(trial_t *trial, int round, int *remaining)
{
    bool running[MOST_CANDIDATES];

    *remaining = 0;
    for (int i = 0; i < trial->count; i++) {
        running[i] = is_running(trial, i, round);
        *remaining += running[i];
    }
    if (*remaining <= 1)
        return TUTTI_OK;
    for (int place = 0; place < trial->count; place++) {
        int i = candidate_at(round, place, trial->count);

        if (trial->trials->now >= trial->trials->end)
            return TUTTI_OK;
        if (!running[i])
            continue;

        tutti_status_t status = take_turn(trial, i, &trial->candidates[i].seconds[round]);
        if (status != TUTTI_OK)
            return status;
    }
    for (int i = 0; i < trial->count; i++)
        trial->candidates[i].rounds += running[i];
    return TUTTI_OK;
}

static tutti_status_t run_rounds(trial_t *trial, tune_cell_t *cell, double end_of_share)
{
    const trials_t *trials = trial->trials;
    int remaining = trial->count;

    for (int round = 0; round < trials->rounds && remaining > 1 && trials->now < trials->end &&
                        (round < FEWEST_ROUNDS || trials->now < end_of_share);
         round++) {
        tutti_status_t status = run_round(trial, round, &remaining);

        if (status != TUTTI_OK)
            return status;
    }
    if (remaining == 1 || trial->candidates[0].rounds >= FEWEST_ROUNDS)
        cell_judge(cell, trial->candidates, trial->count);
    return TUTTI_OK;
}

tutti_status_t trials_run(trials_t *trials, tune_cell_t *cell, const tune_cell_t *smaller,
                          double share)
{
    trial_t trial = {.trials = trials, .cell = cell};
    tutti_status_t status = TUTTI_OK;
    double end_of_share = trials->now + share;
    bool affordable;

    if (cell->state == CELL_PROMISING)
        add_default_and_better(&trial);
    else
        status = add_candidates(&trial, cell);
    if (status != TUTTI_OK || trial.count < 2) {
        cell->state = CELL_FIXED;
        return status;
    }
    if (smaller && !can_afford(&trial, smaller->usual_seconds * cell->modelled_seconds /
                                           smaller->modelled_seconds))
        return TUTTI_OK;
    trial.call = case_describe(&cell->row, &trials->buffers, false);
    case_fill(&cell->row, &trials->buffers, &trial.call, 0);
    trial.call = buffers_place(&trials->buffers, &trial.call);
    status = buffers_upload(&trials->buffers, cell->row.bytes);
    if (status != TUTTI_OK)
        return status;

    double turn = share / (CALLS_IN_A_TURN * trial.count * trials->rounds);
    status = fit_calls(&trial, MIN(turn, trials->longest_turn), &affordable);
    return status == TUTTI_OK && affordable ? run_rounds(&trial, cell, end_of_share) : status;
}
