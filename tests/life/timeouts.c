/* Whose clock runs when, and what a wait's own limit does to it. */
#include "posting.h"
#include "team/team.h"

#define TIMEOUT 0.2

static tutti_call_t hasty(tutti_call_t call)
{
    call.timeout = TIMEOUT;
    return call;
}

/* Rank 1's receive stands for many times its timeout, amid calls that go well. */
static void stand(int rank, int size, void *tested)
{
    tutti_team_t *world = tutti_world(), *other = duplicate(world);
    char stop = (char)!rank;
    tutti_request_t *request =
        rank == 1 ? post(other, hasty(message_of(TUTTI_RECV, &stop, 1, TUTTI_ANY_PEER, 0))) : NULL;

    (void)size;
    for (int step = 0; step < 30; step++) {
        poll(NULL, 0, 20);
        EXPECT_OK(tutti_barrier(world));
        if (request && tested)
            EXPECT_STATUS(tutti_request_test(request), TUTTI_IN_PROGRESS);
    }
    ranks_meet();
    if (rank == 0)
        EXPECT_OK(tutti_send(other, &stop, 1, TUTTI_UINT8, 1, 0));
    ranks_meet();
    if (rank == 1)
        finish(request);
    EXPECT_EQUAL(stop, 1);
    EXPECT_OK(tutti_team_destroy(other));
}

TEST(timeouts, spare_a_receive_that_nobody_waits_for)
{
    run_world(2, stand, .environment = STRINGS("TUTTI_PROGRESS_THREAD=y"));
}

TEST(timeouts, spare_a_receive_that_is_tested_between_other_calls)
{
    run_world(2, stand, .argument = "tested");
}

static void outlive_the_sender(int rank, int size, void *argument)
{
    tutti_team_t *team = duplicate(tutti_world());
    tutti_request_t *request = NULL;
    char stop;

    (void)size, (void)argument;
    if (rank == 0)
        EXPECT_OK(tutti_team_destroy(team));
    else
        request = post(team, message_of(TUTTI_RECV, &stop, 1, 0, 0));
    ranks_meet();
    if (rank == 0)
        return;
    poll(NULL, 0, 400);
    EXPECT_OK(tutti_send(team, "x", 1, TUTTI_UINT8, 1, 1));
    EXPECT_ERROR(tutti_request_wait(request), TUTTI_ERR_PEER_LOST, "rank 0");
    EXPECT_OK(tutti_request_free(request));
    EXPECT_OK(tutti_team_destroy(team));
}

TEST(timeouts, a_standing_receive_hears_of_a_disconnect_only_in_its_wait)
{
    run_world(2, outlive_the_sender, .environment = STRINGS("TUTTI_PROGRESS_THREAD=y"));
}

static void poll_for_a_disconnect(int rank, int size, void *argument)
{
    tutti_team_t *team = duplicate(tutti_world());
    tutti_status_t status;
    char stop;

    (void)size, (void)argument;
    if (rank == 1) {
        tutti_request_t *request = post(team, message_of(TUTTI_RECV, &stop, 1, 0, 0));

        while ((status = tutti_request_test(request)) == TUTTI_IN_PROGRESS) {
            EXPECT_OK(tutti_send(tutti_world(), NULL, 0, TUTTI_UINT8, rank, 0));
            EXPECT_OK(tutti_recv(tutti_world(), NULL, 0, TUTTI_UINT8, rank, 0));
            poll(NULL, 0, 5);
        }
        EXPECT_ERROR(status, TUTTI_ERR_PEER_LOST, "rank 0");
        EXPECT_OK(tutti_request_free(request));
    }
    EXPECT_OK(tutti_team_destroy(team));
}

TEST(timeouts, a_receive_that_is_tested_between_other_calls_hears_of_a_disconnect)
{
    run_world(2, poll_for_a_disconnect);
}

typedef enum { BY_WAIT, BY_SLICES, BY_TESTS, BY_SYNCHRONIZE, WAYS } way_t;

static void wait_in_vain(int rank, int size, void *argument)
{
    way_t way = *(way_t *)argument;
    char byte;
    tutti_status_t status = TUTTI_IN_PROGRESS;

    (void)size;
    if (rank == 0) {
        tutti_request_t *request =
            post(tutti_world(), hasty(message_of(TUTTI_RECV, &byte, 1, 1, 5)));

        while (status == TUTTI_IN_PROGRESS)
            status = way == BY_WAIT     ? tutti_request_wait(request)
                     : way == BY_SLICES ? tutti_request_wait_for(request, 0.03)
                     : way == BY_TESTS  ? tutti_request_test(request)
                                        : tutti_team_synchronize(tutti_world());
        EXPECT_ERROR(status, TUTTI_ERR_TIMEOUT, "recv with tag 5");
        EXPECT_CONTAINS(tutti_last_error(), "rank 1");
        EXPECT_OK(tutti_request_free(request));
    }
    ranks_meet();
}

TEST(timeouts, end_every_way_of_waiting_for_a_receive)
{
    for (way_t way = 0; way < WAYS; way++)
        run_world(2, wait_in_vain, &way);
}

static void queue_a_hasty_call(int rank, int size, void *argument)
{
    int values[3] = {0};

    (void)size, (void)argument;
    if (rank == 0) {
        tutti_request_t *requests[] = {post(tutti_world(), sum_of(&values[0])),
                                       post(tutti_world(), hasty(sum_of(&values[1]))),
                                       post(tutti_world(), sum_of(&values[2]))};

        for (int i = 2; i >= 0; i--) {
            EXPECT_ERROR(tutti_request_wait(requests[i]), TUTTI_ERR_TIMEOUT, "after 0.2 s: rank 1");
            EXPECT_OK(tutti_request_free(requests[i]));
        }
    }
    ranks_meet();
}

TEST(timeouts, of_a_collective_hold_behind_more_patient_ones)
{
    run_world(2, queue_a_hasty_call);
}

/* Rank 1 comes only when rank 0 has waited for several timeouts, and has asked why. */
static void extend(int rank, int size, void *as_message)
{
    int values[3] = {1, 1, 1};
    tutti_request_t *requests[3];

    if (rank == 1)
        ranks_meet();
    for (int i = 0; i < 3; i++) {
        tutti_call_t call = as_message && i == 1 ? message_of(rank ? TUTTI_SEND : TUTTI_RECV, &size,
                                                              sizeof size, !rank, 0)
                                                 : sum_of(&values[i]);

        requests[i] =
            post(tutti_world(), rank == 0 && (!as_message || i == 1) ? hasty(call) : call);
    }
    if (rank == 0) {
        EXPECT_ERROR(tutti_request_extend(requests[1], -1), TUTTI_ERR_INVALID, "-1 seconds");
        EXPECT_OK(tutti_request_extend(requests[1], 50));
        EXPECT_STATUS(tutti_request_wait_for(requests[1], 3 * TIMEOUT), TUTTI_IN_PROGRESS);
        EXPECT_ERROR(tutti_request_diagnose(requests[1]), TUTTI_ERR_TIMEOUT, "rank 1 (pid ");
        EXPECT_OK(tutti_request_extend(requests[2], 50));
        ranks_meet();
    }
    EXPECT_OK(tutti_team_synchronize(tutti_world()));
    EXPECT(values[0] == 2 && values[2] == 2);
    for (int i = 0; i < 3; i++) {
        EXPECT_OK(tutti_request_diagnose(requests[i]));
        finish(requests[i]);
    }
}

TEST(timeouts, give_way_to_an_extension)
{
    run_world(2, extend);
    run_world(2, extend, .argument = "as a message");
}

static void outlast_an_extension(int rank, int size, void *argument)
{
    int value = 0;

    (void)size, (void)argument;
    if (rank == 0) {
        tutti_request_t *request = post(tutti_world(), hasty(sum_of(&value)));
        int64_t until = deadline_after(500 * MILLISECOND);

        EXPECT_OK(tutti_request_extend(request, 0.5));
        EXPECT_ERROR(tutti_request_wait(request), TUTTI_ERR_TIMEOUT, "rank 1");
        EXPECT(tutti_now() > until);
        EXPECT_OK(tutti_request_free(request));
    }
    ranks_meet();
}

TEST(timeouts, follow_once_an_extension_has_run_out)
{
    run_world(2, outlast_an_extension);
}

/* The team's own timeout is shortened only now, since it also bounds the joining. */
static void wait_longer_than_the_team(int rank, int size, void *as_message)
{
    engine_t *engine = &team_of(tutti_world())->engine;

    if (rank == 0) {
        engine_lock(engine);
        engine->team->timeout = 100 * MILLISECOND;
        engine_unlock(engine);

        tutti_request_t *request = post(
            tutti_world(), as_message ? message_of(TUTTI_RECV, &size, 1, 1, 0) : sum_of(&size));
        tutti_status_t status;

        EXPECT_STATUS(tutti_request_wait_for(request, 0.5), TUTTI_IN_PROGRESS);
        while ((status = tutti_request_wait_for(request, 0.5)) == TUTTI_IN_PROGRESS)
            continue;
        EXPECT_ERROR(status, TUTTI_ERR_TIMEOUT, "rank 1");
        EXPECT_OK(tutti_request_free(request));
    }
    ranks_meet();
}

TEST(timeouts, of_the_team_give_way_to_one_longer_wait)
{
    run_world(2, wait_longer_than_the_team);
    run_world(2, wait_longer_than_the_team, .argument = "as a message");
}
