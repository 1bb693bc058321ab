/* What a library that must keep moving beside Tutti sets on a team. */
#include <sched.h>
#include <unistd.h>

#include "harness/harness.h"
#include "team/team.h"

static void release_peer(void *released)
{
    *(_Atomic bool *)released = true;
}

/* Rank 1 comes only once rank 0's hook has run. */
static void wait_for_the_hook(int rank, int size, void *argument)
{
    _Atomic bool *released = argument;

    (void)size;
    if (rank == 0)
        EXPECT_OK(tutti_team_set_progress(tutti_world(), release_peer, argument));
    while (rank == 1 && !*released)
        sched_yield();
    EXPECT_OK(tutti_barrier(tutti_world()));
    EXPECT_OK(tutti_team_set_progress(tutti_world(), NULL, NULL));
    ranks_meet();
    *released = false;
    if (rank == 1)
        usleep(5000);
    EXPECT_OK(tutti_barrier(tutti_world()));
    EXPECT(!*released);
}

TEST(progress_hook, runs_while_a_call_waits_until_it_is_unset)
{
    run_world(2, wait_for_the_hook, .argument = scratch_shared(1));
}

static void count_call(void *calls)
{
    ++*(int *)calls;
}

static void wait_in_slices(int rank, int size, void *argument)
{
    tutti_call_t barrier = {.size = sizeof barrier, .collective = TUTTI_BARRIER};
    tutti_request_t *request;
    int calls;

    (void)size, (void)argument;
    EXPECT_OK(tutti_team_set_progress(tutti_world(), count_call, &calls));
    if (rank == 1)
        ranks_meet();
    EXPECT_OK(tutti_post(tutti_world(), &barrier, &request));
    for (int slice = 0; rank == 0 && slice < 3; slice++)
        for (calls = 0; calls == 0;)
            EXPECT_STATUS(tutti_request_wait_for(request, 0.02), TUTTI_IN_PROGRESS);
    if (rank == 0)
        ranks_meet();
    EXPECT_OK(tutti_request_wait(request));
    EXPECT_OK(tutti_request_free(request));
}

TEST(progress_hook, runs_in_each_of_several_bounded_waits)
{
    run_world(2, wait_in_slices);
}

static void send_on_another_team(int rank, int size, void *argument)
{
    enum { BYTES = 4000000 };
    tutti_team_t *other;
    void *message = scratch_memory(BYTES);

    (void)size, (void)argument;
    EXPECT_OK(tutti_team_split(tutti_world(), 0, 0, &other));
    EXPECT_OK(tutti_team_set_progress(tutti_world(), count_call, &(int){0}));
    if (rank == 1)
        EXPECT_OK(tutti_send(other, message, BYTES, TUTTI_UINT8, 0, 0));
    EXPECT_OK(tutti_barrier(tutti_world()));
    if (rank == 0)
        EXPECT_OK(tutti_recv(other, message, BYTES, TUTTI_UINT8, 1, 0));
    EXPECT_OK(tutti_team_destroy(other));
}

TEST(progress_hook, leaves_a_waiter_taking_other_teams_messages)
{
    run_world(2, send_on_another_team);
}

static void join_without_default(int rank, int size, void *argument)
{
    tutti_config_t config = TUTTI_CONFIG_INIT;

    (void)rank, (void)size;
    config.constraints = TUTTI_NO_DEFAULT_TIMEOUT;
    EXPECT_OK(tutti_init(&config));
    EXPECT_EQUAL(team_of(tutti_world())->info.timeout, *(int64_t *)argument);
    EXPECT_OK(tutti_finalize());
}

TEST(no_default_timeout, leaves_only_one_that_is_set)
{
    run_ranks(1, join_without_default, &(int64_t){TUTTI_FOREVER},
              .environment = STRINGS("TUTTI_TIMEOUT"));
    run_ranks(1, join_without_default, &(int64_t){1800 * SECOND},
              .environment = STRINGS("TUTTI_TIMEOUT=30m"));
}
