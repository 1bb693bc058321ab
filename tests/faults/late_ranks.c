/* Ranks that stop, come late or never come. */
#include <signal.h>
#include <sys/stat.h>

#include "processes.h"

static void time_out(int rank, int size, void *argument)
{
    const uint64_t *absent = argument;
    tutti_call_t call = {sizeof call, TUTTI_ALLREDUCE, .timeout = 0.3};
    tutti_request_t *request = NULL;

    EXPECT_OK(tutti_barrier(tutti_world()));
    if (!(*absent >> rank & 1))
        EXPECT_OK(tutti_post(tutti_world(), &call, &request));
    ranks_meet();
    if (request) {
        EXPECT_ERROR(tutti_request_wait(request), TUTTI_ERR_TIMEOUT,
                     "allreduce #2 on team \"world\" timed out after 0.3 s: ");
        EXPECT_CONTAINS(tutti_last_error(), size == 3 ? ": rank 1 (pid " : ": ranks 3,9 ");
        EXPECT_CONTAINS(tutti_last_error(), "never entered it (last call: barrier #1)");
        EXPECT_OK(tutti_request_free(request));
    }
    ranks_meet();
    expect_failure(tutti_world(), TUTTI_OK, TUTTI_ERR_TIMEOUT, "never entered it");
}

TRANSPORT_TEST(timeout, names_the_rank_that_never_came_and_its_last_call)
{
    run_world(3, time_out, .argument = &(uint64_t){0x2}, .environment = environment);
}

TEST(timeout, names_late_ranks_and_not_those_that_wait_for_them)
{
    run_world(16, time_out, .argument = &(uint64_t){0x208},
              .environment = STRINGS("TUTTI_TUNE=allreduce:@ring"));
}

static void stop_for_a_while(int rank, int size, void *argument)
{
    bool times_out = argument;
    tutti_call_t call = {sizeof call, TUTTI_BARRIER, .timeout = times_out ? 0.2 : 0};
    tutti_request_t *request;

    (void)size;
    pids[rank] = getpid();
    EXPECT_OK(tutti_barrier(tutti_world()));
    if (rank == 1) {
        raise(SIGSTOP);
    }
    if (rank == 0)
        await_state(pids[1], "(stopped)");
    if (rank == 0 && times_out) {
        EXPECT_ERROR(tutti_call(tutti_world(), &call), TUTTI_ERR_TIMEOUT, "rank 1 (pid");
        EXPECT_CONTAINS(tutti_last_error(), "did not answer");
    } else if (rank == 0) {
        EXPECT_OK(tutti_post(tutti_world(), &call, &request));
        for (int64_t end = deadline_after(1500 * MILLISECOND); tutti_now() < end; poll(NULL, 0, 5))
            EXPECT_STATUS(tutti_request_test(request), TUTTI_IN_PROGRESS);
    }
    if (rank == 0)
        kill(pids[1], SIGCONT);
    if (times_out) {
        expect_failure(tutti_world(), tutti_barrier(tutti_world()), TUTTI_ERR_TIMEOUT,
                       "rank 1 (pid");
    } else if (rank == 0) {
        EXPECT_OK(tutti_request_wait(request));
        EXPECT_OK(tutti_request_free(request));
    } else {
        EXPECT_OK(tutti_barrier(tutti_world()));
    }
}

TRANSPORT_TEST(timeout, a_stopped_rank_is_not_dead)
{
    pids = scratch_shared(3 * sizeof *pids);
    run_world(3, stop_for_a_while, .environment = environment);
}

TEST(timeout, names_a_stopped_rank)
{
    pids = scratch_shared(2 * sizeof *pids);
    run_world(2, stop_for_a_while, .argument = "times out");
}

static void stall(int rank, int size, void *argument)
{
    const char *folder = scratch_text("%s", getenv("TUTTI_TRACE_DIR"));
    struct stat status;

    (void)size;
    (void)argument;
    for (int64_t deadline = deadline_after(50 * SECOND); rank == 1 && stat(folder, &status) != 0;
         poll(NULL, 0, 10))
        EXPECT(tutti_now() < deadline);
    poll(NULL, 0, rank == 1 ? 1200 : 0);
    EXPECT_OK(tutti_barrier(tutti_world()));
}

TEST(timeout, a_stall_is_warned_of_once_and_recorded)
{
    const outcome_t *outcomes = run_world(
        2, stall,
        .environment = STRINGS("TUTTI_STALL_WARNING=200ms",
                               scratch_text("TUTTI_TRACE_DIR=%s/traces", scratch_directory())));

    EXPECT_CONTAINS(outcomes[0].err, "warning: barrier #1 on team \"world\" has waited ");
    EXPECT_CONTAINS(outcomes[0].err, "rank 1 (pid");
    EXPECT_TEXT(strchr(outcomes[0].err, '\n'), "\n");
    EXPECT_TEXT(outcomes[1].err, "");
}
