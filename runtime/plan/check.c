/* The checker's rounds of teams, roots and parameters, and what must hold before plans are played.
 */
#include "plan/check.h"

#include <stdarg.h>
#include <stdio.h>
#include <sys/param.h>

#include "base/report.h"
#include "plan/survey.h"

enum {
    /* The work budget. A team whose plans have more steps or blocks than this is passed over, */
    STEP_BUDGET = 5 << 20,
    BLOCK_BUDGET = 4 << 20,
    /* and one team's lowered programs move about this many blocks in all. */
    RUN_BUDGET = 200000,
    /* Past this size a v form stands for the plain one, which has the same plans and laxer rules.
     */
    BOTH_FORMS = 100,
    /* Past this many values of a parameter, only its maximum is tried. */
    EVERY_PARAMETER = 32,
    /* Root 0 of a small team on one host runs every scenario; the rest share them out. */
    SHARED_SCENARIOS = 2,
    SCENARIO_STRIDE = 7
};

static const int large_sizes[] = {18, 23, 32, 33, 64, 100, 255, 1024};

tutti_status_t check_fail(const ensemble_t *ensemble, int rank, int round, const char *format, ...)
{
    const tutti_candidate_t *candidate = ensemble->candidate;
    char what[ERROR_TEXT_MAX / 2], parameter[80] = "", root[24] = "", who[24] = "", when[24] = "";
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(what, sizeof what, format, arguments);
    va_end(arguments);
    if (candidate->parameter_name)
        snprintf(parameter, sizeof parameter, ", %s %d", candidate->parameter_name,
                 candidate->parameter);
    if (ensemble->info->rooted)
        snprintf(root, sizeof root, ", root %d", ensemble->root);
    if (rank != NOWHERE)
        snprintf(who, sizeof who, ", rank %d", rank);
    if (round != NOWHERE)
        snprintf(when, sizeof when, ", round %d", round);
    return tutti_fail(TUTTI_ERR_INVALID, "%s algorithm \"%s\"%s, team size %d%s%s%s: %s",
                      ensemble->info->name, candidate->name, parameter, ensemble->size, root, who,
                      when, what);
}

/* ---- One team ---- */

static tutti_status_t build(const ensemble_t *ensemble, int rank, tutti_plan_t *plan)
{
    tutti_status_t status =
        plan_build(plan, ensemble->candidate, rank, ensemble->size, ensemble->root);

    if (status == TUTTI_ERR_INVALID)
        return check_fail(ensemble, rank, plan->rounds, "%s", plan->mistake);
    return status;
}

/* A window's table may be the plan's own, so its address says nothing. */
#define SAME_RUN(a, b, last)                                                                       \
    ((a).start == (b).start && (a).count == (b).count && (a).stride == (b).stride &&               \
     (a).last == (b).last && (a).window.first == (b).window.first)

static bool same_step(const tutti_step_t *a, const tutti_step_t *b)
{
    return a->kind == b->kind && a->flags == b->flags && SAME_RUN(a->peers, b->peers, gap) &&
           a->from.buffer == b->from.buffer && SAME_RUN(a->from, b->from, group) &&
           a->to.buffer == b->to.buffer && SAME_RUN(a->to, b->to, group);
}

static bool are_equal(const tutti_plan_t *a, const tutti_plan_t *b)
{
    bool same =
        a->rounds == b->rounds && a->blocks == b->blocks && a->steps.count == b->steps.count;

    for (size_t i = 0; same && i < a->steps.count; i++)
        same = a->steps.items[i].round == b->steps.items[i].round &&
               same_step(&a->steps.items[i].step, &b->steps.items[i].step);
    return same;
}

/* A real rank builds only its own plan, and may do so again at any time. */
static tutti_status_t check_purity(const ensemble_t *ensemble)
{
    tutti_plan_t again = {0};
    tutti_status_t status = TUTTI_OK;

    for (int rank = ensemble->size - 1; rank >= 0 && status == TUTTI_OK; rank--) {
        status = build(ensemble, rank, &again);
        if (status == TUTTI_OK && !are_equal(&again, &ensemble->plans[rank]))
            status = check_fail(ensemble, rank, NOWHERE,
                                "a second build gives another plan; it must depend on the rank, "
                                "size, root and parameter alone");
    }
    plan_free(&again);
    return status;
}

static tutti_status_t check_agreement(const ensemble_t *ensemble, int rank)
{
    const tutti_plan_t *plan = &ensemble->plans[rank], *first = &ensemble->plans[0];

    if (plan->blocks != first->blocks)
        return check_fail(ensemble, rank, 0, "splits the data into %d blocks, and rank 0 into %d",
                          plan->blocks, first->blocks);
    if (plan->rounds != first->rounds)
        return check_fail(ensemble, rank, MIN(plan->rounds, first->rounds),
                          "has %d rounds, and rank 0 has %d; an idle rank must end its rounds too",
                          plan->rounds, first->rounds);
    return TUTTI_OK;
}

static tutti_status_t check_outline(const ensemble_t *ensemble, const plan_outline_t *outline,
                                    int rank)
{
    plan_outline_t own = {0};

    plan_outline_cover(&own, &ensemble->plans[rank]);
    if (own.sent > outline->sent || own.received > outline->received ||
        own.scratch > outline->scratch)
        return check_fail(ensemble, rank, NOWHERE,
                          "sends %d and receives %d blocks in a round and has %d in TMP, but tiles "
                          "are sized for %d, %d and %d, from a sample of the ranks at root 0",
                          own.sent, own.received, own.scratch, outline->sent, outline->received,
                          outline->scratch);
    return TUTTI_OK;
}

/* Blocks and messages that one tile takes. */
static int64_t work_of(const ensemble_t *ensemble)
{
    int64_t work = (int64_t)ensemble->size * (ensemble->blocks + 1);

    for (const tutti_plan_t *plan = ensemble->plans; plan != ensemble->plans + ensemble->size;
         plan++) {
        for (size_t i = 0; i < plan->steps.count; i++) {
            const tutti_step_t *step = &plan->steps.items[i].step;

            work +=
                step->peers.count +
                (int64_t)step->to.count * (step->kind == TUTTI_STEP_REDUCE ? step->peers.count : 1);
        }
    }
    return work;
}

static tutti_status_t run_scenarios(const ensemble_t *ensemble, const plan_outline_t *outline,
                                    coverage_t *coverage)
{
    int scenarios = ensemble->root == 0 && !ensemble->host_of ? CHECK_SCENARIOS : SHARED_SCENARIOS;

    if (ensemble->size > CHECK_EVERY_SIZE)
        scenarios = (int)MIN(SHARED_SCENARIOS, RUN_BUDGET / work_of(ensemble));
    for (int i = 0; i < scenarios; i++) {
        TRY(check_programs(ensemble, outline,
                           (int)(coverage->runs++ * SCENARIO_STRIDE % CHECK_SCENARIOS)));
        coverage->largest_run = MAX(coverage->largest_run, ensemble->size);
    }
    return TUTTI_OK;
}

static tutti_status_t prove(ensemble_t *ensemble, survey_t *survey, coverage_t *coverage)
{
    int size = ensemble->size;
    size_t steps = 0;
    plan_outline_t outline;

    for (int rank = 0; rank < size; rank++) {
        const tutti_plan_t *plan = &ensemble->plans[rank];

        TRY(build(ensemble, rank, &ensemble->plans[rank]));
        steps += plan->steps.count;
        if (size > CHECK_EVERY_SIZE &&
            (steps > STEP_BUDGET || (int64_t)size * plan->blocks > BLOCK_BUDGET))
            return TUTTI_OK;
    }
    if (size <= CHECK_EVERY_SIZE)
        TRY(check_purity(ensemble));
    for (int rank = 0; rank < size; rank++)
        TRY(check_agreement(ensemble, rank));

    ensemble->blocks = ensemble->plans[0].blocks;
    if (!(ensemble->results = calloc((size_t)size * ensemble->blocks + 1, sizeof(symbol_t))))
        return out_of_memory();
    TRY(check_plans(ensemble));
    TRY(survey_candidate(survey, ensemble->candidate, NULL, NULL, &outline));
    for (int rank = 0; rank < size; rank++)
        TRY(check_outline(ensemble, &outline, rank));
    coverage->teams++;
    coverage->largest_team = MAX(coverage->largest_team, size);
    return run_scenarios(ensemble, &outline, coverage);
}

/* A large team has its first and last ranks for roots. */
static tutti_status_t prove_roots(ensemble_t *ensemble, survey_t *survey, coverage_t *coverage)
{
    int roots = ensemble->info->rooted ? ensemble->size : 1;
    int stride = ensemble->size > CHECK_EVERY_SIZE ? ensemble->size - 1 : 1;

    if (ensemble->info->plain == TUTTI_ALLREDUCE &&
        !(ensemble->candidate->claims & TUTTI_SAME_ORDER))
        return tutti_fail(TUTTI_ERR_INVALID,
                          "allreduce algorithm \"%s\" must leave the same bits on every rank, and "
                          "say so with .claims = TUTTI_SAME_ORDER",
                          ensemble->candidate->name);
    for (ensemble->root = 0; ensemble->root < roots; ensemble->root += stride) {
        tutti_status_t status = prove(ensemble, survey, coverage);

        free(ensemble->results);
        ensemble->results = NULL;
        TRY(status);
    }
    return TUTTI_OK;
}

tutti_status_t check_candidate(const tutti_candidate_t *candidate, const tutti_shape_t *shape,
                               coverage_t *coverage)
{
    ensemble_t ensemble = {candidate, &collective_info[candidate->collective], .size = shape->ranks,
                           .host_of = shape->hosts > 1 ? shape->host_of : NULL};
    survey_t survey;

    TRY(survey_open(&survey, shape->ranks, shape->hosts, shape->host_of));
    ensemble.plans = calloc((size_t)shape->ranks, sizeof *ensemble.plans);

    tutti_status_t status =
        ensemble.plans ? prove_roots(&ensemble, &survey, coverage) : out_of_memory();

    for (int rank = 0; ensemble.plans && rank < shape->ranks; rank++)
        plan_free(&ensemble.plans[rank]);
    free(ensemble.plans);
    survey_close(&survey);
    return status;
}

/* ---- One algorithm ---- */

static void build_algorithm(tutti_plan_t *plan, int rank, int size, const void *algorithm)
{
    ((const tutti_algorithm_t *)algorithm)->build(plan, rank, size);
}

tutti_candidate_t check_candidate_of(const tutti_algorithm_t *algorithm,
                                     tutti_collective_t collective)
{
    return (tutti_candidate_t){.size = sizeof(tutti_candidate_t),
                               .name = algorithm->component.name,
                               .collective = collective,
                               .parameter_name = algorithm->parameter.name,
                               .parameter =
                                   algorithm->parameter.name ? algorithm->parameter.minimum : 0,
                               .claims = algorithm->claims,
                               .build = build_algorithm,
                               .state = algorithm};
}

/* A large team tries the first three values, and then doubles. */
static int next_parameter(const tutti_algorithm_t *algorithm, int parameter, int size)
{
    int tried = parameter - algorithm->parameter.minimum + 1,
        maximum = algorithm->parameter.maximum;

    if (tried >= EVERY_PARAMETER)
        return maximum;
    return size <= CHECK_EVERY_SIZE || tried < 3 ? parameter + 1
                                                 : (int)MIN(2L * parameter, maximum);
}

static bool is_worth_checking(const tutti_algorithm_t *algorithm, int collective, int size)
{
    for (int v_form = collective + 1; size > BOTH_FORMS && v_form < COLLECTIVE_COUNT; v_form++)
        if (!tutti_algorithm_refusal(algorithm, v_form, size))
            return false;
    return !tutti_algorithm_refusal(algorithm, collective, size);
}

static tutti_status_t check_size(const tutti_algorithm_t *algorithm, int size, coverage_t *coverage)
{
    const tutti_shape_t shape = {.size = sizeof shape, .ranks = size, .hosts = 1};

    for (int collective = 0; collective < COLLECTIVE_COUNT; collective++) {
        if (!is_worth_checking(algorithm, collective, size))
            continue;

        tutti_candidate_t candidate = check_candidate_of(algorithm, collective);

        TRY(check_candidate(&candidate, &shape, coverage));
        while (candidate.parameter_name && candidate.parameter < algorithm->parameter.maximum) {
            candidate.parameter = next_parameter(algorithm, candidate.parameter, size);
            TRY(check_candidate(&candidate, &shape, coverage));
        }
    }
    return TUTTI_OK;
}

tutti_status_t check_algorithm(const tutti_algorithm_t *algorithm, int largest_size,
                               coverage_t *coverage)
{
    for (int size = 1; size <= MIN(CHECK_EVERY_SIZE, largest_size); size++)
        TRY(check_size(algorithm, size, coverage));
    for (size_t i = 0; i < COUNT_OF(large_sizes) && large_sizes[i] <= largest_size; i++)
        TRY(check_size(algorithm, large_sizes[i], coverage));
    return TUTTI_OK;
}
