/* The choice between slots and references, on timings that are made up. */
#include "interpreter/trials.h"
#include "harness/harness.h"

/* Nanoseconds that a call takes once the last rank has come. */
typedef struct {
    int64_t by_slot, by_reference;
} machine_t;

typedef struct {
    trial_t ranks[2];
    int64_t now, spent;
    int64_t lateness; /* of rank 1, in calls by reference */
    bool refuses;     /* rank 1's kernel */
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

/* Returns how many of the calls went by reference. */
static int run_calls(team_t *team, machine_t machine, int calls)
{
    int count = 0;

    for (int call = 0; call < calls; call++) {
        bool by_reference = trial_goes_by_reference(&team->ranks[0]);
        int64_t time = by_reference ? machine.by_reference : machine.by_slot;

        EXPECT_EQUAL(trial_goes_by_reference(&team->ranks[1]), by_reference);
        trial_start_call(&team->ranks[0], team->now);
        team->now += by_reference ? team->lateness : 0;
        trial_start_call(&team->ranks[1], team->now);
        team->now += time;
        team->spent += time;

        /* Rank 0 ends early by slot, as a root does. */
        bool agrees = trial_end_call(&team->ranks[0], team->now - !by_reference * time / 2, false);
        EXPECT_EQUAL(trial_end_call(&team->ranks[1], team->now, by_reference && team->refuses),
                     agrees);
        if (agrees)
            agree(team);
        count += by_reference;
    }
    return count;
}

static bool chooses_reference(team_t team, machine_t machine)
{
    run_calls(&team, machine, TRIAL_CALLS);
    return run_calls(&team, machine, 1);
}

static const machine_t large_private_caches = {150000, 110000}, near_cores = {60000, 95000},
                       far_cores = {260000, 140000}, indifferent = {100000, 99000};

TEST(trials, choose_the_faster_on_each_kind_of_machine)
{
    EXPECT(chooses_reference((team_t){0}, large_private_caches));
    EXPECT(chooses_reference((team_t){0}, far_cores));
    EXPECT(!chooses_reference((team_t){0}, near_cores));
    EXPECT(!chooses_reference((team_t){0}, indifferent));
}

TEST(trials, leave_out_the_wait_for_a_late_rank)
{
    EXPECT(chooses_reference((team_t){.lateness = 50000000}, far_cores));
}

TEST(trials, look_past_cold_and_interrupted_calls)
{
    team_t team = {0};

    for (int call = 0; call < TRIAL_CALLS; call++)
        run_calls(&team, call == 1 || call == 4 ? far_cores : (machine_t){900000, 9000000}, 1);
    EXPECT_EQUAL(run_calls(&team, far_cores, 1), 1);
}

TEST(trials, keep_all_ranks_to_slots_where_one_is_refused)
{
    team_t team = {.refuses = true};

    EXPECT_EQUAL(run_calls(&team, far_cores, 4000), TRIAL_CALLS / 2);
}

TEST(trials, follow_cores_that_move)
{
    team_t team = {0};

    run_calls(&team, near_cores, 1000);
    run_calls(&team, far_cores, 300);
    EXPECT(run_calls(&team, far_cores, 1000) > 970);
    run_calls(&team, near_cores, 300);
    EXPECT(run_calls(&team, near_cores, 1000) < 30);
}

TEST(trials, cost_about_one_per_cent)
{
    enum { CALLS = 100000, FASTER = 10000 };

    for (int64_t slower = FASTER; slower < 12L * FASTER; slower += slower / 10) {
        team_t teams[2] = {0};

        run_calls(&teams[0], (machine_t){FASTER, slower}, CALLS);
        run_calls(&teams[1], (machine_t){slower, FASTER}, CALLS);
        for (int i = 0; i < 2; i++)
            EXPECT((double)teams[i].spent < 1.011 * CALLS * FASTER);
    }
}

TEST(trials, are_apart_for_each_collective_and_power_of_two)
{
    trials_t trials = {0};
    const trial_t *first = trials_get(&trials, TUTTI_ALLGATHER, 65536);

    EXPECT(trials_get(&trials, TUTTI_ALLGATHER, 131072) != first);
    EXPECT(trials_get(&trials, TUTTI_ALLTOALL, 65536) != first);
    EXPECT(trials_get(&trials, TUTTI_ALLGATHER, 131071) == first);
    trials_free(&trials);
}
