/* Non-blocking and persistent requests, callbacks, threads, and teams that are split. */
#include <poll.h>
#include <pthread.h>
#include <stdatomic.h>

#include "base/clock.h"
#include "harness/exercise.h"

enum { IN_FLIGHT = 24, LARGE = 200000 };

static tutti_call_t sum_of(int *data)
{
    return (tutti_call_t){sizeof(tutti_call_t), TUTTI_ALLREDUCE, TUTTI_INT32, TUTTI_SUM,
                          .src = data,          .dst = data,     .count = 1};
}

static tutti_team_t *duplicate(tutti_team_t *team)
{
    tutti_team_t *copy;

    EXPECT_OK(tutti_team_split(team, 0, 0, &copy));
    return copy;
}

static void finish(tutti_request_t *request)
{
    EXPECT_OK(tutti_request_wait(request));
    EXPECT_OK(tutti_request_free(request));
}

static int callbacks_so_far;

static void note_turn(tutti_status_t status, void *turn)
{
    EXPECT_OK(status);
    *(int *)turn = callbacks_so_far++;
}

static void several_in_flight(int rank, int size, void *argument)
{
    drill_t drills[IN_FLIGHT];
    tutti_request_t *requests[IN_FLIGHT];
    int turns[IN_FLIGHT];
    tutti_status_t status;

    (void)argument;
    for (int i = 0; i < IN_FLIGHT; i++) {
        drills[i] =
            drill_make(tutti_world(), (exercise_t){nth_collective(i), i % 5 ? (size_t)i : LARGE,
                                                   i % size, i >= IN_FLIGHT / 2, 0, (uint32_t)i});
        drills[i].call.callback = note_turn;
        drills[i].call.context = &turns[i];
        EXPECT_OK(tutti_post(tutti_world(), &drills[i].call, &requests[i]));
        memset(drills[i].arrays, 0xff, 4 * (size_t)size * sizeof(size_t)); /* they were copied */
    }
    if (rank == 0)
        exercise(tutti_world(), (exercise_t){.collective = TUTTI_ALLGATHER, .count = 5});
    while ((status = tutti_request_test(requests[IN_FLIGHT - 1])) == TUTTI_IN_PROGRESS)
        poll(NULL, 0, 0);
    EXPECT_OK(status);
    for (int i = 0; i < IN_FLIGHT; i++) {
        EXPECT_OK(tutti_request_test(requests[i]));
        EXPECT_EQUAL(turns[i], i);
        drill_verify(&drills[i]);
        drill_free(&drills[i]);
        finish(requests[i]);
    }
    if (rank != 0)
        exercise(tutti_world(), (exercise_t){.collective = TUTTI_ALLGATHER, .count = 5});
    EXPECT_EQUAL(callbacks_so_far, IN_FLIGHT);
}

TEST(requests, several_in_flight_end_in_order)
{
    run_world(3, several_in_flight);
}

static void persist(int rank, int size, void *argument)
{
    int data;
    tutti_call_t call = sum_of(&data);
    tutti_request_t *request;

    (void)argument;
    EXPECT_OK(tutti_request_create(tutti_world(), &call, &request));
    memset(&call, 0xff, sizeof call);
    for (int step = 0; step < 600; step++) {
        data = step + rank;
        EXPECT_OK(tutti_request_start(request));
        EXPECT_OK(tutti_request_wait(request));
        EXPECT_EQUAL(data, size * step + size * (size - 1) / 2);
        exercise(tutti_world(), (exercise_t){.collective = TUTTI_ALLREDUCE, .count = (size_t)step});
    }
    EXPECT_OK(tutti_request_free(request));
}

TEST(requests, a_persistent_one_outlives_the_cache)
{
    run_world(2, persist);
}

static void misuse(int rank, int size, void *argument)
{
    int data = 1;
    tutti_call_t call = sum_of(&data);
    tutti_request_t *request = NULL;

    (void)argument;
    if (rank == 0) {
        EXPECT_OK(tutti_post(tutti_world(), &call, &request));
        EXPECT_STATUS(tutti_request_test(request), TUTTI_IN_PROGRESS);
        EXPECT_ERROR(tutti_request_start(request), TUTTI_ERR_STATE, "running already");
        EXPECT_ERROR(tutti_request_free(request), TUTTI_ERR_STATE, "still running");
        EXPECT_ERROR(tutti_request_received(request, NULL, NULL), TUTTI_ERR_INVALID, "not a recv");
    }
    ranks_meet();
    if (rank != 0)
        EXPECT_OK(tutti_post(tutti_world(), &call, &request));
    EXPECT_OK(tutti_request_wait(request));
    EXPECT_EQUAL(data, size);

    EXPECT_OK(tutti_finalize());
    EXPECT_ERROR(tutti_request_start(request), TUTTI_ERR_STATE, "finalized");
    EXPECT_OK(tutti_init(NULL));
    EXPECT_ERROR(tutti_request_start(request), TUTTI_ERR_STATE, "finalized");
    EXPECT_OK(tutti_request_free(request));
    EXPECT_ERROR(tutti_request_wait(NULL), TUTTI_ERR_INVALID, "NULL");
}

TEST(requests, misuse_is_refused)
{
    run_world(2, misuse);
}

static void keep_error(tutti_status_t status, void *text)
{
    snprintf(text, 200, "%s: %s", tutti_status_name(status), tutti_last_error());
}

static void destroy_under_a_request(int rank, int size, void *argument)
{
    tutti_team_t *team = duplicate(tutti_world());
    tutti_request_t *request = NULL;
    char heard[200] = "";
    tutti_call_t call = sum_of(&size);

    (void)argument;
    call.callback = keep_error;
    call.context = heard;
    if (rank == 0)
        EXPECT_OK(tutti_post(team, &call, &request));
    else
        ranks_meet();
    EXPECT_OK(tutti_team_destroy(team));
    if (rank == 0) {
        EXPECT_CONTAINS(heard, "TUTTI_ERR_ABORTED: ");
        EXPECT_ERROR(tutti_request_wait(request), TUTTI_ERR_ABORTED, "destroyed");
        EXPECT_OK(tutti_request_free(request));
        ranks_meet();
    }
    EXPECT_ERROR(tutti_barrier(team), TUTTI_ERR_STATE, "destroyed");
    EXPECT_ERROR(tutti_team_destroy(team), TUTTI_ERR_STATE, "destroyed");
    EXPECT_OK(tutti_barrier(tutti_world()));
}

TEST(requests, destroying_a_team_ends_them)
{
    run_world(2, destroy_under_a_request);
}

static void start_another(tutti_status_t status, void *request)
{
    EXPECT_OK(status);
    EXPECT_OK(tutti_request_start(request));
}

static void chain(int rank, int size, void *argument)
{
    int data = 1;
    tutti_call_t call = sum_of(&data);
    tutti_request_t *second;

    (void)rank;
    (void)argument;
    EXPECT_OK(tutti_request_create(tutti_world(), &call, &second));
    call.callback = start_another;
    call.context = second;
    EXPECT_OK(tutti_call(tutti_world(), &call));
    finish(second);
    EXPECT_EQUAL(data, size * size);
}

TEST(requests, a_callback_may_start_another)
{
    run_world(3, chain);
}

enum { CHAIN = 200000 };

static void start_next(tutti_status_t status, void *link)
{
    static int links;

    EXPECT_OK(status);
    if (++links < CHAIN)
        EXPECT_OK(tutti_request_start(*(tutti_request_t **)link));
    else
        *(tutti_request_t **)link = NULL;
}

static void long_chain(int rank, int size, void *argument)
{
    tutti_request_t *requests[2], *links[2];

    (void)rank;
    (void)argument;
    for (int i = 0; i < 2; i++) {
        tutti_call_t call = sum_of(&size);

        call.callback = start_next;
        call.context = &links[1 - i];
        EXPECT_OK(tutti_request_create(tutti_world(), &call, &requests[i]));
        links[i] = requests[i];
    }
    EXPECT_OK(tutti_request_start(requests[0]));
    EXPECT(links[0] == NULL);
    finish(requests[0]);
    finish(requests[1]);
}

TEST(requests, a_long_chain_of_callbacks_needs_no_stack)
{
    run_world(1, long_chain);
}

/* The calls take many tiles, so neither ends unless both ranks drive it. */
static void wait_crosswise(int rank, int size, void *argument)
{
    tutti_team_t *teams[2] = {tutti_world(), duplicate(tutti_world())};
    drill_t drills[2];
    tutti_request_t *requests[2];

    (void)argument;
    EXPECT_EQUAL(size, 2);
    for (int i = 0; i < size; i++) {
        drills[i] =
            drill_make(teams[i], (exercise_t){.collective = TUTTI_ALLREDUCE, .count = LARGE});
        EXPECT_OK(tutti_post(teams[i], &drills[i].call, &requests[i]));
    }
    for (int i = 0; i < size; i++) {
        finish(requests[rank ^ i]);
        drill_verify(&drills[rank ^ i]);
        drill_free(&drills[rank ^ i]);
    }
    EXPECT_OK(tutti_team_destroy(teams[1]));
}

TEST(requests, waiting_on_one_team_drives_the_others)
{
    run_world(2, wait_crosswise);
}

static void raise_flag(tutti_status_t status, void *flag)
{
    *(_Atomic int *)flag = status == TUTTI_OK ? 1 : -1;
}

static void leave_it_to_the_thread(int rank, int size, void *argument)
{
    int threads = count_threads();

    (void)size;
    (void)argument;
    EXPECT_OK(tutti_init(NULL));
    for (int round = 0; round < 4; round++) {
        drill_t drill =
            drill_make(tutti_world(), (exercise_t){.collective = TUTTI_ALLREDUCE, .count = LARGE});
        _Atomic int flag = 0;
        tutti_request_t *request;

        drill.call.callback = raise_flag;
        drill.call.context = (void *)&flag;
        poll(NULL, 0, rank == round ? 30 : 0);
        EXPECT_OK(tutti_post(tutti_world(), &drill.call, &request));
        for (int64_t deadline = deadline_after(50 * SECOND); flag == 0; poll(NULL, 0, 1))
            EXPECT(tutti_now() < deadline);
        drill_verify(&drill);
        finish(request);
        drill_free(&drill);
    }
    EXPECT_OK(tutti_finalize());
    for (int64_t deadline = deadline_after(50 * SECOND); !SANITIZED && count_threads() != threads;)
        EXPECT(tutti_now() < deadline);
}

TEST(requests, the_progress_thread_ends_them_unasked)
{
    run_ranks(3, leave_it_to_the_thread, .environment = STRINGS("TUTTI_PROGRESS_THREAD=y"));
}

static void run_out_of_patience(int rank, int size, void *argument)
{
    int data = 1;
    tutti_call_t call = sum_of(&data);
    tutti_request_t *request;

    (void)argument;
    EXPECT_OK(tutti_request_create(tutti_world(), &call, &request));
    EXPECT_ERROR(tutti_request_run(request, -1), TUTTI_ERR_INVALID, "-1 seconds");
    EXPECT_STATUS(tutti_request_wait_for(NULL, 1), TUTTI_ERR_INVALID);
    if (rank == 0) {
        EXPECT_STATUS(tutti_request_run(request, 0.01), TUTTI_IN_PROGRESS);
        EXPECT_STATUS(tutti_request_wait_for(request, 0.01), TUTTI_IN_PROGRESS);
        EXPECT_STATUS(tutti_request_wait_for(request, 0), TUTTI_IN_PROGRESS);
        EXPECT_STATUS(tutti_request_run(request, 0), TUTTI_ERR_STATE);
    }
    ranks_meet();
    EXPECT_OK(rank == 0 ? tutti_request_wait_for(request, 1e30) : tutti_request_run(request, 50));
    EXPECT_EQUAL(data, size);
    finish(request);
}

TEST(requests, outlive_a_bounded_wait)
{
    run_world(2, run_out_of_patience);
    run_world(2, run_out_of_patience, .environment = STRINGS("TUTTI_PROGRESS_THREAD=y"));
}

static void *use_team(void *team)
{
    for (size_t count = 1; count < 50000; count *= 6)
        exercise_all(team, count);
    return NULL;
}

static void *pass_messages(void *team)
{
    int rank = tutti_team_rank(team), size = tutti_team_size(team), got;

    for (int i = 0; i < 200; i++) {
        EXPECT_OK(tutti_send(team, &i, 1, TUTTI_INT32, (rank + 1) % size, 0));
        EXPECT_OK(tutti_recv(team, &got, 1, TUTTI_INT32, TUTTI_ANY_PEER, 0));
        EXPECT_EQUAL(got, i);
    }
    return NULL;
}

static void use_threads(int rank, int size, void *argument)
{
    tutti_team_t *teams[3] = {duplicate(tutti_world()), duplicate(tutti_world()), tutti_world()};
    pthread_t threads[3];

    (void)rank;
    (void)size;
    (void)argument;
    for (int i = 0; i < 3; i++)
        EXPECT_EQUAL(pthread_create(&threads[i], NULL, i < 2 ? use_team : pass_messages, teams[i]),
                     0);
    use_team(tutti_world());
    for (int i = 0; i < 3; i++)
        pthread_join(threads[i], NULL);
    EXPECT_OK(tutti_team_destroy(teams[0]));
    EXPECT_OK(tutti_team_destroy(teams[1]));
}

TEST(requests, threads_use_teams_at_once)
{
    run_world(3, use_threads);
    run_world(2, use_threads, .environment = STRINGS("TUTTI_PROGRESS_THREAD=y"));
}

static void split(int rank, int size, void *argument)
{
    tutti_team_t *part, *smaller;
    int members[7];

    (void)size;
    (void)argument;
    EXPECT_OK(tutti_team_split(tutti_world(), rank == 3 ? -5 : rank % 2 * INT32_MAX,
                               rank == 0 ? INT32_MIN : -(rank / 4), &part));
    if (rank == 3) {
        EXPECT(part == NULL);
        return;
    }
    EXPECT_EQUAL(tutti_team_size(part), rank % 2 ? 2 : 4);
    EXPECT_OK(tutti_allgather(part, &rank, members, 1, TUTTI_INT32));
    if (rank % 2)
        assert_memory_equal(members, ((int[]){5, 1}), 2 * sizeof(int));
    else
        assert_memory_equal(members, ((int[]){0, 4, 6, 2}), 4 * sizeof(int));

    EXPECT_OK(tutti_team_split(part, tutti_team_rank(part) == 0, 0, &smaller));
    EXPECT_OK(tutti_team_destroy(part));
    EXPECT_OK(tutti_finalize());
    exercise_all(smaller, 1000);
    EXPECT_OK(tutti_team_destroy(smaller));
}

static void init_and_split(int rank, int size, void *argument)
{
    EXPECT_OK(tutti_init(NULL));
    split(rank, size, argument);
    if (rank == 3)
        EXPECT_OK(tutti_finalize());
}

TEST(split, orders_by_key_and_rank_and_outlives_its_parent)
{
    run_ranks(7, init_and_split);
}

static void start_all(int rank, int size, void *argument)
{
    int data = 1;
    tutti_call_t call = sum_of(&data);
    tutti_team_t *other = duplicate(tutti_world());
    tutti_request_t *first, *second, *foreign;

    (void)rank, (void)argument;
    EXPECT_OK(tutti_request_create(tutti_world(), &call, &first));
    EXPECT_OK(tutti_request_create(tutti_world(), &call, &second));
    EXPECT_OK(tutti_request_create(other, &call, &foreign));
    EXPECT_ERROR(tutti_request_start_all((tutti_request_t *[]){first, second, first}, 3),
                 TUTTI_ERR_INVALID, "listed twice");
    EXPECT_ERROR(tutti_request_start_all((tutti_request_t *[]){first, NULL}, 2), TUTTI_ERR_INVALID,
                 "NULL");
    EXPECT_ERROR(tutti_request_start_all((tutti_request_t *[]){first, foreign}, 2),
                 TUTTI_ERR_INVALID, "of one team");
    EXPECT_OK(tutti_request_start_all(NULL, 0));
    EXPECT_OK(tutti_request_start_all((tutti_request_t *[]){first, second}, 2));
    finish(first);
    finish(second);
    finish(foreign);
    EXPECT_EQUAL(data, size * size);
    EXPECT_OK(tutti_team_destroy(other));
}

TEST(requests, start_together_in_order_or_not_at_all)
{
    run_world(3, start_all);
}
