/* The choice between slots and references, on timings that are made up. */
#include <unistd.h>

#include "harness/harness.h"
#include "interpreter/trials.h"

enum { TRIAL_CALLS = 2 * CALLS_OF_A_WAY };

/* Nanoseconds that a call takes in each way, once the last rank has come. */
typedef struct {
    int64_t times[TRIAL_WAYS];
} machine_t;

typedef struct {
    trial_t ranks[2];
    int64_t now, spent;
    int64_t lateness; /* of rank 1, in calls by reference */
    int refusals;     /* that rank 1's kernel has yet to make */
} team_t;

static void agree(team_t *team)
{
    const void *inputs[] = {&team->ranks[0].timings, &team->ranks[1].timings};

    EXPECT_OK(trial_fold(NULL, &(tutti_fold_t){.inputs = inputs,
                                               .input_count = 2,
                                               .bytes = sizeof(timings_t),
                                               .output = &team->ranks[0].timings,
                                               .second_output = &team->ranks[1].timings}));
    trial_decide(&team->ranks[0]);
    trial_decide(&team->ranks[1]);
}

static void run_call(team_t *team, trial_way_t way, int64_t time)
{
    bool refused = way == TRIAL_REFERENCES && team->refusals-- > 0;

    team->spent += time;
    if (!trial_is_running(&team->ranks[0])) {
        trial_skip_call(&team->ranks[0]);
        trial_skip_call(&team->ranks[1]);
        return;
    }
    trial_start_call(&team->ranks[0], team->now);
    team->now += way == TRIAL_REFERENCES ? team->lateness : 0;
    trial_start_call(&team->ranks[1], team->now);
    team->now += time;

    /* Rank 0 ends early by slot, as a root does. */
    bool agrees =
        trial_end_call(&team->ranks[0], team->now - (way != TRIAL_REFERENCES) * time / 2, false);
    EXPECT_EQUAL(trial_end_call(&team->ranks[1], team->now, refused), agrees);
    if (agrees)
        agree(team);
}

/* Returns how many of the calls went by reference. */
static int run_calls(team_t *team, machine_t machine, int calls)
{
    int count = 0;

    for (int call = 0; call < calls; call++) {
        trial_way_t way = trial_way(&team->ranks[0]);

        EXPECT_EQUAL(trial_way(&team->ranks[1]), way);
        run_call(team, way, machine.times[way]);
        count += way == TRIAL_REFERENCES;
    }
    return count;
}

static trial_way_t choice_of(team_t team, trial_rules_t rules, machine_t machine)
{
    team.ranks[0].rules = team.ranks[1].rules = rules;
    run_calls(&team, machine, rules.tries_streaming ? MOST_TRIAL_CALLS : TRIAL_CALLS);
    EXPECT(!trial_is_running(&team.ranks[0]));
    return trial_way(&team.ranks[0]);
}

static const trial_rules_t plain, with_streaming = {.tries_streaming = true},
                                  crowded = {.crowded = true};
static const machine_t large_private_caches = {{150000, 110000, 140000}},
                       near_cores = {{60000, 95000, 120000}},
                       far_cores = {{260000, 140000, 250000}},
                       small_last_cache = {{410000, 480000, 320000}},
                       indifferent = {{100000, 99000, 98000}};

TEST(trials, choose_the_fastest_on_each_kind_of_machine)
{
    for (int streams = 0; streams < 2; streams++) {
        trial_rules_t rules = streams ? with_streaming : plain;

        EXPECT_EQUAL(choice_of((team_t){0}, rules, large_private_caches), TRIAL_REFERENCES);
        EXPECT_EQUAL(choice_of((team_t){0}, rules, far_cores), TRIAL_REFERENCES);
        EXPECT_EQUAL(choice_of((team_t){0}, rules, near_cores), TRIAL_SLOTS);
        EXPECT_EQUAL(choice_of((team_t){0}, rules, indifferent), TRIAL_SLOTS);
        EXPECT_EQUAL(choice_of((team_t){0}, rules, small_last_cache),
                     streams ? TRIAL_STREAMING : TRIAL_SLOTS);
    }
}

TEST(trials, leave_out_the_wait_for_a_late_rank)
{
    EXPECT_EQUAL(choice_of((team_t){.lateness = 50000000}, plain, far_cores), TRIAL_REFERENCES);
}

TEST(trials, count_the_work_that_keeps_a_crowded_rank_from_starting)
{
    EXPECT_EQUAL(choice_of((team_t){.lateness = 200000}, crowded, far_cores), TRIAL_SLOTS);
    EXPECT_EQUAL(choice_of((team_t){.lateness = 20000}, crowded, far_cores), TRIAL_REFERENCES);
}

TEST(trials, leave_out_the_time_that_a_crowded_rank_is_off_its_core)
{
    enum { NAP_US = 200000 };
    const trial_t trials[] = {{.rules = plain}, {.rules = crowded}};
    int64_t starts[] = {trial_now(&trials[0]), trial_now(&trials[1])};

    usleep(NAP_US);
    EXPECT(trial_now(&trials[0]) - starts[0] >= 1000L * NAP_US);
    EXPECT(trial_now(&trials[1]) - starts[1] < 1000L * NAP_US);
}

TEST(trials, look_past_cold_and_interrupted_calls)
{
    team_t team = {0};

    for (int call = 0; call < TRIAL_CALLS; call++)
        run_calls(&team, call == 1 || call == 4 ? far_cores : (machine_t){{900000, 9000000}}, 1);
    EXPECT_EQUAL(run_calls(&team, far_cores, 1), 1);
}

TEST(trials, soon_undo_the_choice_of_a_trial_that_was_disturbed_throughout)
{
    for (int earlier_calls = 0; earlier_calls <= 10000; earlier_calls += 10000) {
        team_t team = {0};

        run_calls(&team, near_cores, earlier_calls);
        run_calls(&team, near_cores, team.ranks[0].pause);
        run_calls(&team, (machine_t){{9000000, 95000}}, TRIAL_CALLS);
        EXPECT_EQUAL(trial_way(&team.ranks[0]), TRIAL_REFERENCES);
        EXPECT(run_calls(&team, near_cores, 1000) < (earlier_calls ? 80 : 32));
    }
}

TEST(trials, keep_all_ranks_to_slots_where_one_is_refused_even_once)
{
    for (int refusals = 1; refusals <= CALLS_OF_A_WAY; refusals++) {
        team_t team = {.refusals = refusals};

        EXPECT_EQUAL(run_calls(&team, far_cores, 4000), CALLS_OF_A_WAY);
    }
}

TEST(trials, confirm_a_choice_of_streaming_after_a_refusal)
{
    team_t team = {{{.rules = with_streaming}, {.rules = with_streaming}}, .refusals = 1000};

    run_calls(&team, small_last_cache, MOST_TRIAL_CALLS);
    EXPECT_EQUAL(trial_way(&team.ranks[0]), TRIAL_STREAMING);
    run_calls(&team, near_cores, 200);
    EXPECT_EQUAL(trial_way(&team.ranks[0]), TRIAL_SLOTS);
    EXPECT_EQUAL(run_calls(&team, near_cores, 3800), 0);
}

TEST(trials, follow_cores_that_move)
{
    team_t team = {0};

    run_calls(&team, near_cores, 5000);
    run_calls(&team, far_cores, 800);
    EXPECT(run_calls(&team, far_cores, 5000) > 4970);
    run_calls(&team, near_cores, 1100);
    EXPECT(run_calls(&team, near_cores, 5000) < 30);
}

TEST(trials, cost_under_one_per_cent)
{
    enum { CALLS = 100000, FASTER = 10000 };

    for (int64_t slower = FASTER; slower < 10L * FASTER; slower += slower / 10) {
        team_t teams[2] = {0};

        run_calls(&teams[0], (machine_t){{FASTER, slower}}, CALLS);
        run_calls(&teams[1], (machine_t){{slower, FASTER}}, CALLS);
        for (int i = 0; i < 2; i++)
            EXPECT((double)teams[i].spent < 1.01 * CALLS * FASTER);
    }
}

TEST(trials, are_apart_for_each_collective_and_power_of_two)
{
    trials_t trials = {0};
    const trial_t *first = trials_get(&trials, TUTTI_ALLGATHER, 65536, plain);

    EXPECT(trials_get(&trials, TUTTI_ALLGATHER, 131072, plain) != first);
    EXPECT(trials_get(&trials, TUTTI_ALLTOALL, 65536, plain) != first);
    EXPECT(trials_get(&trials, TUTTI_ALLGATHER, 131071, plain) == first);
    trials_free(&trials);
}
