/* Ranks that end after unequal numbers of calls hear both numbers. */
#include "processes.h"

static void expect_numbers(tutti_status_t status, int fewer)
{
    EXPECT_ERROR(status, TUTTI_ERR_MISMATCH, scratch_text("after %d calls, and rank ", fewer));
    EXPECT_CONTAINS(tutti_last_error(), scratch_text(" has made %d; ", fewer + 1));
    EXPECT_CONTAINS(tutti_last_error(), "earlier results may be mixed");
}

/* The last rank finalizes while the others wait in the further call. */
static void skip_a_call(int rank, int size, void *argument)
{
    tutti_request_t *request;

    (void)argument;
    join(rank);
    for (int call = 0; call < 5; call++)
        EXPECT_OK(tutti_barrier(tutti_world()));
    if (rank < size - 1)
        EXPECT_OK(tutti_post(
            tutti_world(), &(tutti_call_t){.size = sizeof(tutti_call_t), TUTTI_BARRIER}, &request));
    ranks_meet();
    if (rank == size - 1) {
        poll(NULL, 0, 400);
        expect_numbers(tutti_finalize(), 5);
        return;
    }
    expect_numbers(tutti_request_wait(request), 5);
    EXPECT_OK(tutti_request_free(request));
    EXPECT_OK(tutti_finalize());
}

TRANSPORT_TEST(numbers, that_differ_fail_the_further_call_and_the_finalize)
{
    run_ends(3, skip_a_call, .environment = environment);
}

/* The root leaves first, or last. */
static void broadcast_once_more(int rank, int size, void *root_is_first)
{
    int word = 0;

    join(rank);
    for (int call = 0; call < (rank == 0 ? 3 : 2); call++) {
        if (call == 2 && !root_is_first)
            await_state(pids[size - 1], "(zombie)");
        EXPECT_OK(tutti_bcast(tutti_world(), &word, 1, TUTTI_INT32, 0));
    }
    if (root_is_first)
        ranks_meet();
    if (root_is_first && rank > 0)
        await_state(pids[0], "(zombie)");
    if ((rank == 0) == (root_is_first != NULL))
        EXPECT_OK(tutti_finalize());
    else
        expect_numbers(tutti_finalize(), 2);
}

TEST(numbers, that_differ_by_a_call_that_returned_fail_the_finalize)
{
    run_ends(2, broadcast_once_more);
    run_ends(4, broadcast_once_more, .argument = "first");
}

/* Of six ranks, 0 and 3 are no neighbours. */
static void await_a_distant_rank_that_left(int rank, int size, void *argument)
{
    int word = 0;

    (void)size;
    (void)argument;
    join(rank);
    EXPECT_OK(tutti_barrier(tutti_world()));
    EXPECT_OK(tutti_barrier(tutti_world()));
    if (rank == 0) {
        EXPECT_OK(tutti_finalize());
        return;
    }
    await_state(pids[rank == 3 ? 0 : 3], "(zombie)");
    if (rank == 3)
        expect_numbers(tutti_bcast(tutti_world(), &word, 1, TUTTI_INT32, 0), 2);
    if (rank == 3)
        EXPECT_OK(tutti_finalize());
    else
        expect_numbers(tutti_finalize(), 2);
}

TEST(numbers, reach_ranks_that_are_no_neighbours)
{
    run_ends(6, await_a_distant_rank_that_left, .environment = STRINGS("TUTTI_TUNE=bcast:@direct"));
}

static void leave_a_request_running(int rank, int size, void *argument)
{
    tutti_request_t *request = NULL;

    (void)size;
    (void)argument;
    join(rank);
    if (rank == 0)
        EXPECT_OK(tutti_post(
            tutti_world(), &(tutti_call_t){.size = sizeof(tutti_call_t), TUTTI_BARRIER}, &request));
    ranks_meet();
    EXPECT_OK(tutti_finalize());
    EXPECT_OK(tutti_request_free(request));
}

TEST(numbers, do_not_count_a_request_that_is_given_up)
{
    run_ends(3, leave_a_request_running);
}

/* Rank 2 stops short. The others then make a call that needs it, or have made one that did not. */
static void stop_short(int rank, int size, void *is_needed)
{
    tutti_team_t *world;
    int word = 0;

    (void)size;
    join(rank);
    world = tutti_world();
    EXPECT_OK(tutti_barrier(world));
    if (rank < 2 && !is_needed)
        EXPECT_OK(tutti_bcast(world, &word, 1, TUTTI_INT32, 0));
    ranks_meet();
    if (rank == 2)
        EXPECT_OK(tutti_team_abandon(world));
    else
        await_state(pids[2], "(zombie)");
    if (rank < 2 && is_needed)
        EXPECT_ERROR(tutti_barrier(world), TUTTI_ERR_PEER_LOST,
                     scratch_text("rank 2 (pid %d", pids[2]));
    EXPECT_OK(tutti_finalize());
    EXPECT_STATUS(tutti_team_abandon(world), TUTTI_ERR_STATE);
}

TEST(numbers, do_not_count_on_a_rank_that_abandons_the_team)
{
    run_ends(3, stop_short, .argument = "needed");
    run_ends(3, stop_short, .environment = STRINGS("TUTTI_TUNE=bcast:@direct"));
}
