/* Races a cell's candidates on a team: round after round, each takes a turn at the same calls. */
#include <string.h>
#include <sys/param.h>
#include <tutti/explain.h>

#include "tune.h"

enum {
    MOST_ENTRANTS = 24,
    MOST_CALLS = 100000,
    FORCED_ABOVE = 1000, /* a verdict's score, once the team has no tuned choices */
    CALLS_IN_A_TURN = 2, /* at least: one to warm up, and one to time */
};

/* A candidate modelled as this much slower would only use up the time. */
static const double MODELLED_HOPELESS = 10;

/* No cell takes more than this part of the time that is left. */
static const double GREATEST_SHARE = 0.4;

typedef struct {
    trials_t *trials;
    const cell_t *cell;
    tutti_call_t call;
    int calls; /* in a turn */
    int count;
    entrant_t entrants[MOST_ENTRANTS]; /* the first is the default */
} race_t;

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

static tutti_status_t repeat(const race_t *race, int times)
{
    tutti_status_t status = TUTTI_OK;

    for (int i = 0; i < times && status == TUTTI_OK; i++)
        status = tutti_call(race->trials->team, &race->call);
    return status;
}

static tutti_status_t take_turn(const race_t *race, int entrant, double *seconds)
{
    char choice[RULE_MAX];

    snprintf(choice, sizeof choice, "%s:@%s", race->cell->row.collective->name,
             race->entrants[entrant].name);

    tutti_status_t status = tutti_team_prefer(race->trials->team, entrant > 0 ? choice : NULL);
    if (status == TUTTI_OK)
        status = repeat(race, 1 + race->calls / 4);
    if (status == TUTTI_OK)
        status = tutti_barrier(tutti_world());

    double start = seconds_now();
    if (status == TUTTI_OK)
        status = repeat(race, race->calls);
    *seconds = MAX(seconds_now() - start, 1e-9) / race->calls;
    return status == TUTTI_OK ? agree_on_time(race->trials, seconds) : status;
}

/* ---- Who enters ---- */

static void enter(race_t *race, const tutti_verdict_t *verdict)
{
    char *name = race->entrants[race->count].name;
    int length = verdict->parameter_name ? snprintf(name, CANDIDATE_NAME_MAX, "%s/%d",
                                                    verdict->name, verdict->parameter)
                                         : snprintf(name, CANDIDATE_NAME_MAX, "%s", verdict->name);

    race->count += race->count == 0 || length < CANDIDATE_NAME_MAX;
}

static tutti_status_t enter_candidates(race_t *race, cell_t *cell)
{
    tutti_question_t question = {.size = sizeof question,
                                 .collective = cell->row.collective->collective,
                                 .dtype = cell->row.dtype,
                                 .memory = cell->row.memory,
                                 .bytes = cell->bytes};
    tutti_explanation_t *explanation;
    tutti_status_t status = tutti_team_prefer(race->trials->team, NULL);

    if (status != TUTTI_OK)
        return status;
    status = tutti_team_explain(race->trials->team, &question, &explanation);
    if (status != TUTTI_OK) /* where the settings leave no candidate, there is nothing to tune */
        return status == TUTTI_ERR_CONFIG || status == TUTTI_ERR_UNSUPPORTED ? TUTTI_OK : status;

    const tutti_verdict_t *usual = tutti_explanation_verdict(explanation, 0);

    cell->modelled_seconds = usual->modelled_ns * 1e-9;
    for (int i = 0; usual->score <= FORCED_ABOVE && race->count < MOST_ENTRANTS; i++) {
        const tutti_verdict_t *verdict = tutti_explanation_verdict(explanation, i);

        if (!verdict)
            break;
        if (!verdict->refusal && verdict->modelled_ns <= MODELLED_HOPELESS * usual->modelled_ns)
            enter(race, verdict);
    }
    tutti_explanation_free(explanation);
    return TUTTI_OK;
}

static void enter_finalists(race_t *race)
{
    memcpy(race->entrants[0].name, race->cell->usual, CANDIDATE_NAME_MAX);
    memcpy(race->entrants[1].name, race->cell->better, CANDIDATE_NAME_MAX);
    race->count = 2;
}

/* ---- The race ---- */

static bool can_afford(const race_t *race, double call_seconds)
{
    /* Of many entrants, most drop out early. */
    double turns = MIN(race->count, 2 + race->count / 2) * FEWEST_ROUNDS;

    return turns * CALLS_IN_A_TURN * call_seconds <=
           GREATEST_SHARE * (race->trials->end - race->trials->now);
}

/* Lengthens a turn until it takes `wanted` seconds, or says that time is too short. */
static tutti_status_t fit_calls(race_t *race, double wanted, bool *affordable)
{
    double seconds;

    for (race->calls = 1;;) {
        tutti_status_t status = take_turn(race, 0, &seconds);
        int calls = (int)MIN(wanted / seconds, MOST_CALLS);

        *affordable = can_afford(race, seconds);
        if (status != TUTTI_OK || !*affordable || calls < 2 * race->calls)
            return status;
        race->calls = calls;
    }
}

static bool is_running(const race_t *race, int entrant, int round)
{
    const entrant_t *other = &race->entrants[entrant];

    return other->rounds == round &&
           (entrant == 0 || round == 0 || !is_hopeless(&race->entrants[0], other));
}

/* A round that the deadline cuts short counts for nothing. */
static tutti_status_t run_round(race_t *race, int round, int *runners)
{
    bool running[MOST_ENTRANTS];

    *runners = 0;
    for (int i = 0; i < race->count; i++) {
        running[i] = is_running(race, i, round);
        *runners += running[i];
    }
    if (*runners <= 1)
        return TUTTI_OK;
    for (int place = 0; place < race->count; place++) {
        int i = entrant_at(round, place, race->count);

        if (race->trials->now >= race->trials->end)
            return TUTTI_OK;
        if (!running[i])
            continue;

        tutti_status_t status = take_turn(race, i, &race->entrants[i].seconds[round]);
        if (status != TUTTI_OK)
            return status;
    }
    for (int i = 0; i < race->count; i++)
        race->entrants[i].rounds += running[i];
    return TUTTI_OK;
}

static tutti_status_t run_rounds(race_t *race, cell_t *cell, double end_of_share)
{
    const trials_t *trials = race->trials;
    int runners = race->count;

    for (int round = 0; round < trials->rounds && runners > 1 && trials->now < trials->end &&
                        (round < FEWEST_ROUNDS || trials->now < end_of_share);
         round++) {
        tutti_status_t status = run_round(race, round, &runners);

        if (status != TUTTI_OK)
            return status;
    }
    if (runners == 1 || race->entrants[0].rounds >= FEWEST_ROUNDS)
        cell_judge(cell, race->entrants, race->count);
    return TUTTI_OK;
}

tutti_status_t trials_run(trials_t *trials, cell_t *cell, const cell_t *smaller, double share)
{
    race_t race = {.trials = trials, .cell = cell};
    tutti_status_t status = TUTTI_OK;
    double end_of_share = trials->now + share;
    bool affordable;

    if (cell->state == CELL_PROMISING)
        enter_finalists(&race);
    else
        status = enter_candidates(&race, cell);
    if (status != TUTTI_OK || race.count < 2) {
        cell->state = CELL_FIXED;
        return status;
    }
    if (smaller && !can_afford(&race, smaller->usual_seconds * cell->modelled_seconds /
                                          smaller->modelled_seconds))
        return TUTTI_OK;
    race.call = case_describe(&cell->row, &trials->buffers, false);
    case_fill(&cell->row, &trials->buffers, &race.call, 0);
    race.call = buffers_place(&trials->buffers, &race.call);
    status = buffers_upload(&trials->buffers, cell->row.bytes);
    if (status != TUTTI_OK)
        return status;

    double turn = share / (CALLS_IN_A_TURN * race.count * trials->rounds);
    status = fit_calls(&race, MIN(turn, trials->longest_turn), &affordable);
    return status == TUTTI_OK && affordable ? run_rounds(&race, cell, end_of_share) : status;
}
