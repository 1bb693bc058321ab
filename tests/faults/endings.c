/* Ranks that end without finalizing, or beside a stopped peer. */
#include <signal.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "harness/hosts.h"
#include "processes.h"

enum { SIZE = 4, LAST = SIZE - 1 };

/* ---- An exit without finalize ---- */

/* Each call has a team of its own, so one exit and one pause serve them all. Rank 2 comes after the
 * exit has long been known, and in a binomial tree rank 3 waits for it meanwhile. */
static void end_with_the_part_done(int rank, int size, void *argument)
{
    static const exercise_t calls[] = {{TUTTI_BCAST, .count = 4},
                                       {TUTTI_SCATTER, .count = 4},
                                       {TUTTI_REDUCE, 4, .root = 2},
                                       {TUTTI_GATHER, 4, .root = 2}};
    tutti_team_t *teams[4];
    int word = rank;

    (void)size;
    (void)argument;
    join(rank);
    for (int i = 0; i < 4; i++)
        EXPECT_OK(tutti_team_split(tutti_world(), 0, rank, &teams[i]));
    if (rank == 2) {
        await_state(pids[0], "(zombie)");
        poll(NULL, 0, 900);
    }
    for (int i = 0; i < 4; i++)
        exercise(teams[i], calls[i]);
    if (rank == 2) {
        EXPECT_OK(tutti_recv(tutti_world(), &word, 1, TUTTI_INT32, 0, 0));
        EXPECT_EQUAL(word, 0);
    }
    if (rank == 0 || rank == 2)
        EXPECT_OK(tutti_send(tutti_world(), &word, 1, TUTTI_INT32, rank ? LAST : 2, 0));
    if (rank == LAST)
        EXPECT_OK(tutti_recv(tutti_world(), &word, 1, TUTTI_INT32, TUTTI_ANY_PEER, 0));
    _exit(0);
}

TRANSPORT_TEST(exit, with_its_part_done_fails_no_slower_peer)
{
    run_ends(SIZE, end_with_the_part_done, .environment = environment);
}

/* A kernel drops what a closed socket has yet to send as soon as anything comes for it. */
static void end_with_bytes_under_way(int rank, int size, void *argument)
{
    (void)size;
    (void)argument;
    join(rank);
    poll(NULL, 0, 300 * rank);
    exercise(tutti_world(), (exercise_t){TUTTI_BCAST, .count = 1 << 18});
    _exit(0);
}

TRANSPORT_TEST(exit, loses_no_bytes_on_a_slow_link)
{
    const hosts_t *hosts = hosts_make(2, AF_INET);

    hosts_shape(hosts, "30mbit");
    run_ends(2, end_with_bytes_under_way, .hosts = hosts, .placement = "01",
             .environment = between_hosts(environment, NULL));
}

typedef enum { AWAITS_A_LATE_RANK, AWAITS_A_MESSAGE, ONLY_BROADCASTS, ONLY_SENDS } last_call_t;

/* Rank 2 is lost, and rank 1 stays out until rank 0 has heard. */
static void end_too_soon(int rank, int size, void *argument)
{
    tutti_team_t *world;
    tutti_status_t status = TUTTI_OK;
    last_call_t task = *(last_call_t *)argument;
    int word = 0;

    (void)size;
    join(rank);
    world = tutti_world();
    ranks_meet();
    if (rank == 2) {
        poll(NULL, 0, 150);
        _exit(task == AWAITS_A_MESSAGE);
    }
    if (rank == 0 && task == AWAITS_A_LATE_RANK)
        status = tutti_barrier(world);
    if (rank == 0 && task == AWAITS_A_MESSAGE)
        status = tutti_recv(world, &word, 1, TUTTI_INT32, 1, 0);
    for (int calls = 0; rank == 0 && status == TUTTI_OK; calls++, poll(NULL, 0, 100 * calls)) {
        EXPECT(calls < 10);
        status = task == ONLY_SENDS ? tutti_send(world, &word, 1, TUTTI_INT32, 2, 0)
                                    : tutti_bcast(world, &word, 1, TUTTI_INT32, 0);
    }
    if (rank != 0) {
        await_state(pids[0], "(zombie)");
        status = tutti_barrier(world);
    }
    EXPECT_ERROR(status, TUTTI_ERR_PEER_LOST, scratch_text("rank 2 (pid %d", pids[2]));
    EXPECT_OK(tutti_finalize());
}

TEST(exit, without_its_part_fails_calls_that_never_wait_for_it)
{
    for (last_call_t task = 0; task <= ONLY_SENDS; task++)
        run_ends(SIZE, end_too_soon, .argument = &task, .may_die = 0x4,
                 .environment = STRINGS("TUTTI_TUNE=barrier:@dissemination"));
}

/* Rank 0 takes results from any peer, and rank 1 waits for its next task. Rank 2 is on a host of
 * its own, so nobody learns how it has ended. */
static void await_a_killed_worker(int rank, int size, void *argument)
{
    int word = 0;

    (void)size;
    (void)argument;
    join(rank);
    ranks_meet();
    if (rank == 2)
        raise(SIGKILL);
    EXPECT_ERROR(tutti_recv(tutti_world(), &word, 1, TUTTI_INT32, rank ? 0 : TUTTI_ANY_PEER, 0),
                 TUTTI_ERR_PEER_LOST, scratch_text("rank 2 (pid %d", pids[2]));
    EXPECT_OK(tutti_finalize());
}

TEST(exit, of_unknown_status_fails_a_recv_from_any_peer_once_all_wait)
{
    run_ends(3, await_a_killed_worker, .hosts = hosts_make(2, AF_INET), .placement = "001",
             .may_die = 0x4, .environment = STRINGS("TUTTI_TIMEOUT=20s"));
}

/* Rank 2 is done, and rank 1 works on. It may meanwhile test a recv, and so seem to wait. */
static void await_a_slow_worker(int rank, int size, void *tests_meanwhile)
{
    int word = 0, order;
    tutti_request_t *request;

    (void)size;
    join(rank);
    ranks_meet();
    if (rank == 2)
        _exit(0);
    if (rank == 0) {
        EXPECT_OK(tutti_recv(tutti_world(), &word, 1, TUTTI_INT32, TUTTI_ANY_PEER, 0));
        EXPECT_OK(tutti_send(tutti_world(), &word, 1, TUTTI_INT32, 1, 0));
    } else {
        EXPECT_OK(tutti_post(tutti_world(),
                             &(tutti_call_t){sizeof(tutti_call_t), TUTTI_RECV, TUTTI_INT32,
                                             .dst = &order, .count = 1},
                             &request));
        for (int step = 0; step < 120; step++, poll(NULL, 0, 10))
            if (tests_meanwhile)
                EXPECT_STATUS(tutti_request_test(request), TUTTI_IN_PROGRESS);
        EXPECT_OK(tutti_send(tutti_world(), &word, 1, TUTTI_INT32, 0, 0));
        EXPECT_OK(tutti_request_wait(request));
        EXPECT_OK(tutti_request_free(request));
    }
    EXPECT_OK(tutti_finalize());
}

TEST(exit, of_unknown_status_spares_a_recv_from_any_peer_while_a_rank_works)
{
    run_ends(3, await_a_slow_worker, .hosts = hosts_make(2, AF_INET), .placement = "001");
}

TEST(exit, with_status_0_spares_a_recv_from_any_peer_though_all_seem_to_wait)
{
    struct utsname system;
    char *minor;

    uname(&system);

    long major = strtol(system.release, &minor, 10);
    if (major * 100 + strtol(minor + 1, NULL, 10) < 616)
        test_skip("before Linux 6.16, a process that has been reaped has no status");
    run_ends(3, await_a_slow_worker, .argument = "tests");
}

static void time_out_after_an_exit(int rank, int size, void *argument)
{
    int word;

    (void)size;
    (void)argument;
    join(rank);
    ranks_meet();
    if (rank == 2)
        _exit(0);
    await_state(pids[rank == 0 ? 2 : 0], "(zombie)");
    if (rank == 0) {
        EXPECT_ERROR(
            tutti_call(tutti_world(),
                       &(tutti_call_t){sizeof(tutti_call_t), TUTTI_RECV, TUTTI_INT32, .dst = &word,
                                       .count = 1, .root = TUTTI_ANY_PEER, .timeout = 0.3}),
            TUTTI_ERR_TIMEOUT, scratch_text("rank 2 (pid %d", pids[2]));
        EXPECT_CONTAINS(tutti_last_error(), "died or exited without finalizing");
        EXPECT_CONTAINS(tutti_last_error(), scratch_text("rank 1 (pid %d", pids[1]));
    }
    EXPECT_OK(tutti_finalize());
}

TEST(exit, is_named_when_a_recv_from_any_peer_times_out)
{
    run_ends(3, time_out_after_an_exit);
}

/* ---- A stopped peer ---- */

enum { TEAMS = 6 };

/* The peer goes on only once all teams are destroyed, so waiting it out would meet the deadline. */
static void destroy_beside_a_stopped_peer(int rank, int size, void *argument)
{
    tutti_team_t *teams[TEAMS];
    int word = 0, slow = 0;

    (void)size;
    (void)argument;
    join(rank);
    for (int i = 0; i < TEAMS; i++) {
        EXPECT_OK(tutti_team_split(tutti_world(), 0, rank, &teams[i]));
        EXPECT_OK(tutti_barrier(teams[i]));
    }
    ranks_meet();
    if (rank == 1)
        raise(SIGSTOP);
    else
        await_state(pids[1], "(stopped)");
    for (int i = 0; i < TEAMS; i++) {
        if (rank == 0)
            EXPECT_OK(tutti_send(teams[i], &word, 1, TUTTI_INT32, 1, 0));

        int64_t began = tutti_now();
        EXPECT_OK(tutti_team_destroy(teams[i]));
        slow += tutti_now() - began > 2500 * MILLISECOND;
    }
    EXPECT_THAT(slow <= 1, "%d teams waited for the same stopped process", slow);
    if (rank == 0)
        kill(pids[1], SIGCONT);
    EXPECT_OK(tutti_finalize());
}

TRANSPORT_TEST(stopped, peer_is_waited_for_once_by_all_teams)
{
    run_ends(2, destroy_beside_a_stopped_peer, .environment = environment);
}
