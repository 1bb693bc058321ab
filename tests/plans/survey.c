/* The survey's sample against every rank's plan. */
#include "plan/survey.h"
#include "lower/tiling.h"
#include "select/scores.h"
#include "unit/selecting.h"

enum { STEPS_CHECKED_MAX = 100000 };

static void expect_covered(const choice_t *choice, int ranks, tutti_plan_t *plan)
{
    plan_outline_t all = {0};
    size_t steps = 0;
    int root = collective_info[choice->candidate.collective].rooted ? ranks / 3 : 0;

    /* The plans that use up the budget are rings, which are alike on all ranks. */
    for (int rank = 0; rank < ranks && (steps < STEPS_CHECKED_MAX || plan->rounds < 100); rank++) {
        EXPECT_OK(plan_build(plan, &choice->candidate, rank, ranks, root));
        plan_outline_cover(&all, plan);
        steps += plan->steps.count;
    }
    EXPECT_THAT(all.sent <= choice->outline.sent && all.received <= choice->outline.received &&
                    all.scratch <= choice->outline.scratch,
                "%s by %s/%d on %d ranks needs %d, %d, %d, and the survey found %d, %d, %d",
                tutti_collective_name(choice->candidate.collective), choice->candidate.name,
                choice->candidate.parameter, ranks, all.sent, all.received, all.scratch,
                choice->outline.sent, choice->outline.received, choice->outline.scratch);
}

static void expect_all_covered(int ranks)
{
    scenario_t scenario = {.ranks = ranks, .tune = "@knomial/3#@knomial/7#@knomial/16"};
    selection_t *selection = NULL;
    tutti_plan_t plan = {0};

    EXPECT_OK(select_in(&scenario, &selection));
    EXPECT_OK(selection_price(selection, ~0U));
    for (int collective = 0; collective < collective_count; collective++)
        for (size_t i = 0; i < selection_offers(selection)->of[collective].count; i++)
            if (!selection_offers(selection)->of[collective].items[i].choice.candidate.refusal)
                expect_covered(&selection_offers(selection)->of[collective].items[i].choice, ranks,
                               &plan);
    plan_free(&plan);
    selection_destroy(selection);
}

TEST(survey, the_sampled_outline_covers_every_rank)
{
    static const int sizes[] = {18, 63, 100, 257, 730, 1023, 1536, 3001, 10007};

    for (size_t i = 0; i < COUNT_OF(sizes); i++)
        expect_all_covered(sizes[i]);
}

TEST(survey, is_made_only_for_the_collectives_that_are_called)
{
    selection_t *selection = NULL;
    const choice_t *choice;

    EXPECT_OK(select_in(&(scenario_t){.ranks = 1024, .speak = true}, &selection));
    EXPECT_EQUAL(selection_offers(selection)->priced, 0);
    EXPECT_OK(selection_choose(
        selection, &(selected_call_t){TUTTI_BCAST, 1, TUTTI_INT8, .memory = TUTTI_MEMORY_AUTO},
        &choice));
    EXPECT_EQUAL(selection_offers(selection)->priced, 1U << TUTTI_BCAST);
    selection_destroy(selection);
}

TEST(survey, leaves_a_long_ring_whole_slots_and_little_scratch)
{
    static const uint8_t route_of[1000];
    lowering_target_t target = {route_of, .slot_bytes = 512 * KIB, 16 * MIB, 2};
    selection_t *selection = NULL;
    const choice_t *choice;
    tutti_plan_t plan = {0};
    program_t program = {0};

    EXPECT_OK(select_in(&(scenario_t){.ranks = 1000, .tune = "@ring"}, &selection));
    EXPECT_OK(selection_choose(
        selection,
        &(selected_call_t){TUTTI_REDUCE_SCATTER, MIB, TUTTI_INT8, .memory = TUTTI_MEMORY_AUTO},
        &choice));
    EXPECT_OK(plan_build(&plan, &choice->candidate, 7, 1000, 0));
    EXPECT_OK(
        lower(&plan, &choice->outline, &target, &(lowering_call_t){1, .count = MIB}, &program));
    EXPECT_EQUAL(program.tiles, 2);
    EXPECT(program_scratch_bytes(&program) <= 3 * MIB);
    program_free(&program);
    plan_free(&plan);
    selection_destroy(selection);
}

static void build_long(tutti_plan_t *plan, int rank, int size, const void *state)
{
    (void)rank;
    (void)state;
    for (int round = 0; round < size; round++)
        tutti_plan_next_round(plan);
}

typedef struct {
    bool *seen;
    int plans;
    double shares;
} visits_t;

static tutti_status_t note_visit(void *context, const tutti_plan_t *plan, double share)
{
    visits_t *visits = context;

    visits->seen[plan->rank] = true;
    visits->plans++;
    visits->shares += share;
    return TUTTI_OK;
}

TEST(survey, long_plans_are_built_for_a_few_ranks_that_include_the_extremes)
{
    enum { RANKS = 100000, ALONE = 500, LARGEST = 50000 };
    int *host_of = scratch_memory(RANKS * sizeof *host_of);
    visits_t visits = {.seen = scratch_memory(RANKS)};
    tutti_candidate_t candidate = {.name = "long", .build = build_long};
    plan_outline_t outline;
    survey_t survey;

    for (int rank = 0; rank < RANKS; rank++)
        host_of[rank] = (rank >= ALONE) + (rank > ALONE) + (rank >= 30000) + (rank >= 80000);
    EXPECT_OK(
        survey_open(&survey, &(tutti_shape_t){.ranks = RANKS, .hosts = 5, .host_of = host_of}));
    EXPECT_OK(survey_candidate(&survey, &candidate, note_visit, &visits, &outline));
    survey_close(&survey);
    EXPECT(visits.seen[0] && visits.seen[RANKS - 1] && visits.seen[ALONE] && visits.seen[30000]);
    EXPECT(visits.plans <= 7);
    EXPECT_EQUAL(visits.shares, LARGEST);
}
