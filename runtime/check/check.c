/* Checks one team at its roots, within a budget, and what must hold before plans are run. */
#include "check/check.h"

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
    /* Root 0 of a small team on one host runs every scenario; the rest share them out. */
    SHARED_SCENARIOS = 2,
    SCENARIO_STRIDE = 7,
    /* Those that are not plain take several times the work, and more with each peer. */
    MEMORY_WORK = 4,
    MOST_RANKS_ON_MEMORY = 33,
    /* A proof counts one for each block that it moves. A step takes as much memory as several, */
    STEP_WORK = 8,
    /* and several entries of a table take as much time as one. */
    ENTRIES_PER_WORK = 8
};

tutti_status_t check_fail(const sim_team_t *team, int rank, int round, const char *format, ...)
{
    const tutti_candidate_t *candidate = team->candidate;
    char what[ERROR_TEXT_MAX / 2], parameter[80] = "", root[24] = "", who[24] = "", when[24] = "";
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(what, sizeof what, format, arguments);
    va_end(arguments);
    if (candidate->parameter_name)
        snprintf(parameter, sizeof parameter, ", %s %d", candidate->parameter_name,
                 candidate->parameter);
    if (team->info->rooted)
        snprintf(root, sizeof root, ", root %d", team->root);
    if (rank != NOWHERE)
        snprintf(who, sizeof who, ", rank %d", rank);
    if (round != NOWHERE)
        snprintf(when, sizeof when, ", round %d", round);
    return tutti_fail(TUTTI_ERR_INVALID, "%s algorithm \"%s\"%s, team size %d%s%s%s: %s",
                      team->info->name, candidate->name, parameter, team->size, root, who, when,
                      what);
}

static tutti_status_t build(const sim_team_t *team, int rank, tutti_plan_t *plan)
{
    tutti_status_t status = plan_build(plan, team->candidate, rank, team->size, team->root);

    if (status == TUTTI_ERR_INVALID)
        return check_fail(team, rank, plan->rounds, "%s", plan->mistake);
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
static tutti_status_t check_purity(const sim_team_t *team)
{
    tutti_plan_t again = {0};
    tutti_status_t status = TUTTI_OK;

    for (int rank = team->size - 1; rank >= 0 && status == TUTTI_OK; rank--) {
        status = build(team, rank, &again);
        if (status == TUTTI_OK && !are_equal(&again, &team->plans[rank]))
            status = check_fail(team, rank, NOWHERE,
                                "a second build gives another plan; it must depend on the rank, "
                                "size, root and parameter alone");
    }
    plan_free(&again);
    return status;
}

static tutti_status_t check_agreement(const sim_team_t *team, int rank)
{
    const tutti_plan_t *plan = &team->plans[rank], *first = &team->plans[0];

    if (plan->blocks != first->blocks)
        return check_fail(team, rank, 0, "splits the data into %d blocks, and rank 0 into %d",
                          plan->blocks, first->blocks);
    if (plan->rounds != first->rounds)
        return check_fail(team, rank, MIN(plan->rounds, first->rounds),
                          "has %d rounds, and rank 0 has %d; an idle rank must end its rounds too",
                          plan->rounds, first->rounds);
    return TUTTI_OK;
}

static tutti_status_t check_outline(const sim_team_t *team, const plan_outline_t *outline, int rank)
{
    plan_outline_t own = {0};

    plan_outline_cover(&own, &team->plans[rank]);
    if (own.sent > outline->sent || own.received > outline->received ||
        own.scratch > outline->scratch)
        return check_fail(team, rank, NOWHERE,
                          "sends %d and receives %d blocks in a round and has %d in TMP, but tiles "
                          "are sized for %d, %d and %d, from a sample of the ranks at root 0",
                          own.sent, own.received, own.scratch, outline->sent, outline->received,
                          outline->scratch);
    return TUTTI_OK;
}

/* Blocks and messages that one tile takes. */
static int64_t traffic_of(const tutti_step_t *step)
{
    return step->peers.count +
           (int64_t)step->to.count * (step->kind == TUTTI_STEP_REDUCE ? step->peers.count : 1);
}

static int64_t work_of(const sim_team_t *team)
{
    int64_t work = (int64_t)team->size * (team->blocks + 1);

    for (int rank = 0; rank < team->size; rank++)
        for (size_t i = 0; i < team->plans[rank].steps.count; i++)
            work += traffic_of(&team->plans[rank].steps.items[i].step);
    return work;
}

/* Both passes have a table with an entry for each pair of ranks. */
static int64_t work_of_pairs(int size)
{
    return (int64_t)size * size / ENTRIES_PER_WORK;
}

static uint64_t hash_blocks(uint64_t hash, tutti_blocks_t blocks)
{
    const int fields[] = {(int)blocks.buffer, blocks.start, blocks.count, blocks.stride,
                          blocks.group};

    for (size_t i = 0; i < COUNT_OF(fields); i++)
        hash = hash_mix(hash, (uint64_t)fields[i]);
    return hash;
}

/* Takes a plan's work off what the proof has left, and adds the plan to its fingerprint. */
static void charge(proof_t *proof, const tutti_plan_t *plan)
{
    int64_t entries = (int64_t)PLAN_BUFFERS * plan->blocks;
    uint64_t hash =
        hash_mix(hash_mix(proof->fingerprint, (uint64_t)plan->blocks), (uint64_t)plan->rounds);

    if (!tutti_has_data(
            &collective_info[plan->collective])) /* each round copies a bit for each pair */
        entries += (int64_t)plan->rounds * plan->size / 64;
    for (size_t i = 0; i < plan->steps.count; i++) {
        const tutti_step_t *step = &plan->steps.items[i].step;
        const int fields[] = {
            plan->steps.items[i].round, (int)step->kind,    (int)step->flags, step->peers.start,
            step->peers.count,          step->peers.stride, step->peers.gap};

        proof->work_left -= STEP_WORK + traffic_of(step) + step->from.count;
        if (step->flags & TUTTI_STEP_FINAL) /* each result is searched for every rank's part */
            entries += (int64_t)step->to.count * plan->size;
        for (size_t field = 0; field < COUNT_OF(fields); field++)
            hash = hash_mix(hash, (uint64_t)fields[field]);
        hash = hash_blocks(hash_blocks(hash, step->from), step->to);
    }
    proof->work_left -= 1 + (int64_t)plan->rounds + entries / ENTRIES_PER_WORK;
    proof->fingerprint = hash;
}

static bool is_spent(const sim_team_t *team)
{
    return team->proof && team->proof->work_left < 0;
}

static tutti_status_t run_scenarios(const sim_team_t *team, const plan_outline_t *outline,
                                    coverage_t *coverage)
{
    int scenarios = team->root == 0 && !team->host_of ? CHECK_SCENARIOS : SHARED_SCENARIOS;
    int kinds = team->size > MOST_RANKS_ON_MEMORY ? CHECK_PLAIN_SCENARIOS : CHECK_SCENARIOS;
    int64_t work = work_of(team);

    if (team->size > CHECK_EVERY_SIZE)
        scenarios = (int)MIN(SHARED_SCENARIOS, RUN_BUDGET / work);
    work += work_of_pairs(team->size);
    for (int i = 0; i < scenarios; i++) {
        int scenario = (int)(coverage->runs * SCENARIO_STRIDE % kinds);
        int64_t cost = scenario < CHECK_PLAIN_SCENARIOS ? work : MEMORY_WORK * work;

        if (team->proof && team->proof->run_work + cost > RUN_BUDGET)
            break;
        if (team->proof)
            team->proof->run_work += cost;
        TRY(check_programs(team, outline, scenario));
        coverage->runs++;
        coverage->largest_run = MAX(coverage->largest_run, team->size);
    }
    return TUTTI_OK;
}

static tutti_status_t prove(sim_team_t *team, survey_t *survey, coverage_t *coverage)
{
    int size = team->size;
    bool thorough = team->proof || size <= CHECK_EVERY_SIZE;
    size_t steps = 0;
    plan_outline_t outline;

    for (int rank = 0; rank < size; rank++) {
        const tutti_plan_t *plan = &team->plans[rank];

        TRY(build(team, rank, &team->plans[rank]));
        steps += plan->steps.count;
        if (team->proof)
            charge(team->proof, plan);
        if (is_spent(team) ||
            (!thorough && (steps > STEP_BUDGET || (int64_t)size * plan->blocks > BLOCK_BUDGET)))
            return TUTTI_OK;
    }
    if (thorough)
        TRY(check_purity(team));
    for (int rank = 0; rank < size; rank++)
        TRY(check_agreement(team, rank));

    team->blocks = team->plans[0].blocks;
    if (!(team->results = calloc((size_t)size * team->blocks + 1, sizeof(symbol_t))))
        return out_of_memory();
    TRY(check_plans(team));
    TRY(survey_candidate(survey, team->candidate, NULL, NULL, &outline));
    for (int rank = 0; rank < size; rank++)
        TRY(check_outline(team, &outline, rank));
    coverage->teams++;
    coverage->largest_team = MAX(coverage->largest_team, size);
    return run_scenarios(team, &outline, coverage);
}

/* A large team that is only a sample has its first and last ranks for roots. */
static tutti_status_t prove_roots(sim_team_t *team, survey_t *survey, coverage_t *coverage)
{
    int roots = team->info->rooted ? team->size : 1;
    int stride = !team->proof && team->size > CHECK_EVERY_SIZE ? team->size - 1 : 1;

    if (tutti_replicates_fold(team->info) && !(team->candidate->claims & TUTTI_SAME_ORDER))
        return tutti_fail(TUTTI_ERR_INVALID,
                          "%s algorithm \"%s\" must leave the same bits on every rank, and "
                          "say so with .claims = TUTTI_SAME_ORDER",
                          team->info->name, team->candidate->name);
    for (team->root = 0; team->root < roots && !is_spent(team); team->root += stride) {
        tutti_status_t status = prove(team, survey, coverage);

        free(team->results);
        team->results = NULL;
        TRY(status);
    }
    return TUTTI_OK;
}

static tutti_status_t check_team(const tutti_candidate_t *candidate, const tutti_shape_t *shape,
                                 proof_t *proof, coverage_t *coverage)
{
    sim_team_t team = {candidate, &collective_info[candidate->collective], .size = shape->ranks,
                       .host_of = shape->hosts > 1 ? shape->host_of : NULL, .proof = proof};
    survey_t survey;

    TRY(survey_open(&survey, shape));
    team.plans = calloc((size_t)shape->ranks, sizeof *team.plans);

    tutti_status_t status = team.plans ? prove_roots(&team, &survey, coverage) : out_of_memory();

    for (int rank = 0; team.plans && rank < shape->ranks; rank++)
        plan_free(&team.plans[rank]);
    free(team.plans);
    survey_close(&survey);
    return status;
}

tutti_status_t check_candidate(const tutti_candidate_t *candidate, const tutti_shape_t *shape,
                               coverage_t *coverage)
{
    return check_team(candidate, shape, NULL, coverage);
}

tutti_status_t check_for_team(const tutti_candidate_t *candidate, const tutti_shape_t *shape,
                              proof_t *proof)
{
    int roots = collective_info[candidate->collective].rooted ? shape->ranks : 1;

    proof->work_left -= roots * work_of_pairs(shape->ranks);
    return proof->work_left < 0 ? TUTTI_OK : check_team(candidate, shape, proof, &(coverage_t){0});
}
