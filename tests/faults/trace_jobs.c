/* `tutti trace` on real jobs: on the files that they leave, and while they run. */
#include <glob.h>
#include <signal.h>
#include <unistd.h>

#include "cli/recorders.h"

static const char *const *tracing(void)
{
    const char **environment = scratch_memory(2 * sizeof *environment);

    environment[0] = scratch_text("TUTTI_TRACE_DIR=%s", scratch_directory());
    return environment;
}

static tutti_status_t sum(tutti_team_t *team, size_t count, double timeout)
{
    static float values[16];

    return tutti_call(team, &(tutti_call_t){.size = sizeof(tutti_call_t),
                                            .collective = TUTTI_ALLREDUCE,
                                            .dtype = TUTTI_FLOAT32,
                                            .src = values,
                                            .dst = values,
                                            .count = count,
                                            .timeout = timeout});
}

static void warm_up(void)
{
    for (int i = 0; i < 5; i++)
        EXPECT_OK(sum(tutti_world(), 8, 0));
    ranks_meet();
}

/* ---- Folders ---- */

static void pass_another_count(int rank, int size, void *argument)
{
    (void)size, (void)argument;
    warm_up();
    EXPECT_STATUS(sum(tutti_world(), rank == 1 ? 7 : 8, 0), TUTTI_ERR_MISMATCH);
    ranks_meet();
}

TEST(folder, a_mismatch_is_traced_to_its_rank)
{
    run_world(3, pass_another_count, .environment = tracing());

    const char *out = trace_exits(1).out;
    EXPECT_CONTAINS(out, "SIZE_OR_SYNTAX_MISMATCH: at call #6");
    EXPECT_CONTAINS(out, "rank 1: allreduce of 7 float32, sum\n");
}

static void pass_another_shape(int rank, int size, void *argument)
{
    float values[6] = {0};
    const tutti_extents_t shape = {2, rank == 1 ? (int64_t[]){3, 2} : (int64_t[]){2, 3}};
    const tutti_extents_t negative = {1, (int64_t[]){-6}};
    const tutti_call_t call = {sizeof call,   TUTTI_ALLREDUCE, TUTTI_FLOAT32,
                               .src = values, .dst = values,   .count = 6};
    tutti_request_t *request;

    (void)size, (void)argument;
    warm_up();
    EXPECT_OK(tutti_request_create(tutti_world(), &call, &request));
    EXPECT_OK(tutti_request_set_shapes(request, &shape, 1, &shape, 1));
    EXPECT_STATUS(tutti_request_set_shapes(request, &negative, 1, NULL, 0), TUTTI_ERR_INVALID);
    EXPECT_STATUS(tutti_request_set_shapes(request, &shape, 1, NULL, 1), TUTTI_ERR_INVALID);
    EXPECT_OK(tutti_request_run(request, 50));
    EXPECT_OK(tutti_request_free(request));
    EXPECT_OK(tutti_trace_write(NULL));
    ranks_meet();
}

TEST(folder, shapes_that_a_caller_gives_are_compared)
{
    run_world(3, pass_another_shape, .environment = tracing());

    const char *out = trace_exits(1).out;
    EXPECT_CONTAINS(out, "SIZE_OR_SYNTAX_MISMATCH: at call #6");
    EXPECT_CONTAINS(out, "input [[3,2]], output [[3,2]]");
}

static void lose_rank_2(int rank, int size, void *argument)
{
    (void)size, (void)argument;
    warm_up();
    if (rank == 2)
        raise(SIGKILL);
    EXPECT_STATUS(sum(tutti_world(), 8, 0), TUTTI_ERR_PEER_LOST);
}

TEST(folder, a_dead_rank_is_the_one_without_a_file)
{
    run_world(4, lose_rank_2, .environment = tracing(), .may_die = 1 << 2);

    const char *out = trace_exits(1).out;
    EXPECT_CONTAINS(out, "MISSING_FILE: rank 2 ");
    EXPECT_CONTAINS(out, "culprit: rank 2\n");
}

static void leave_rank_0_alone(int rank, int size, void *argument)
{
    (void)size, (void)argument;
    warm_up();
    if (rank == 0)
        EXPECT_STATUS(sum(tutti_world(), 8, 0.2), TUTTI_ERR_TIMEOUT);
    ranks_meet();
    if (rank != 0)
        EXPECT_STATUS(tutti_recv(tutti_world(), NULL, 0, TUTTI_INT8, 0, 0), TUTTI_ERR_TIMEOUT);
    ranks_meet();
}

TEST(folder, a_timeout_is_traced_to_who_never_entered)
{
    run_world(3, leave_rank_0_alone, .environment = tracing());
    EXPECT_CONTAINS(trace_exits(1).out, "NOT_ENTERED: ranks 1-2 never entered call #6");
}

static void stall_until_written(int rank, int size, void *argument)
{
    (void)size, (void)argument;
    warm_up();
    for (int tries = 0; rank == 1 && !strstr(run_tutti("trace", scratch_directory()).out,
                                             "rank 1 never entered call #6");
         tries++) {
        EXPECT(tries < 400);
        usleep(50 * 1000);
    }
    EXPECT_OK(sum(tutti_world(), 8, 0));
}

TEST(folder, a_stall_is_traced_to_who_is_awaited)
{
    run_world(2, stall_until_written,
              .environment = STRINGS(tracing()[0], "TUTTI_STALL_WARNING=100ms"));
    EXPECT_CONTAINS(trace_exits(1).out, "culprit: rank 1 ");
}

static void call_crosswise(int rank, int size, void *argument)
{
    tutti_team_t *teams[2];
    tutti_request_t *request;

    (void)size, (void)argument;
    for (int i = 0; i < 2; i++)
        EXPECT_OK(tutti_team_split(tutti_world(), 0, rank, &teams[i]));
    EXPECT_OK(tutti_post(teams[rank], &(tutti_call_t){.size = sizeof(tutti_call_t), .timeout = 0.5},
                         &request));
    ranks_meet();
    EXPECT_STATUS(tutti_request_wait(request), TUTTI_ERR_TIMEOUT);
    ranks_meet();
    EXPECT_OK(tutti_request_free(request));
    for (int i = 0; i < 2; i++)
        EXPECT_OK(tutti_team_destroy(teams[i]));
}

TEST(folder, two_teams_crosswise_are_a_deadlock)
{
    run_world(2, call_crosswise, .environment = tracing());
    EXPECT_CONTAINS(trace_exits(1).out, "DEADLOCK: teams \"world/");
}

/* Wraps both rings. With an argument, rank 0 adds a send that nobody receives. */
static void behave(int rank, int size, void *stray)
{
    tutti_team_t *world = tutti_world();
    size_t counts[] = {1, 1}, offsets[] = {0, 1};
    int in[2] = {0}, out[2];

    (void)size;
    for (int i = 0; i < 1100; i++) {
        EXPECT_OK(tutti_alltoallv(world, in, counts, offsets, out, counts, offsets, TUTTI_INT32));
        EXPECT_OK(rank == 0 ? tutti_send(world, in, 1, TUTTI_INT32, 1, i)
                            : tutti_recv(world, out, 2, TUTTI_INT32, TUTTI_ANY_PEER, i));
    }
    if (stray && rank == 0)
        EXPECT_OK(tutti_send(world, in, 1, TUTTI_INT32, 0, 5000));
    EXPECT_OK(tutti_barrier(world));
    EXPECT_OK(tutti_trace_write(NULL));
    ranks_meet();
}

TEST(folder, a_healthy_job_matches_until_a_send_goes_astray)
{
    run_world(2, behave, .environment = tracing());
    EXPECT_CONTAINS(trace_exits(0).out, "collectives #78 to #1101\n  FULLY_MATCHED");
    run_world(2, behave, .environment = tracing(), .argument = "stray");
    EXPECT_CONTAINS(trace_exits(1).out, "to rank 0 with tag 5000");
}

static size_t count_files(void)
{
    glob_t found;
    size_t count =
        glob(scratch_text("%s/*", scratch_directory()), 0, NULL, &found) == 0 ? found.gl_pathc : 0;

    globfree(&found);
    return count;
}

/* Rank 1 does not finalize. */
static void end_in_good_health(int rank, int size, void *argument)
{
    tutti_team_t *part;

    (void)size, (void)argument;
    EXPECT_EQUAL(chdir(scratch_directory()), 0);
    join_world();
    EXPECT_EQUAL(chdir("/proc"), 0);
    EXPECT_OK(tutti_team_split(tutti_world(), 0, -rank, &part));
    EXPECT_OK(sum(part, 4, 0) ?: tutti_team_destroy(part));
    warm_up();
    if (rank == 1)
        exit(0);
    leave_world();
}

TEST(folder, a_healthy_job_leaves_the_recorders_of_all_its_teams)
{
    scratch_directory();
    run_ranks(2, end_in_good_health, .environment = STRINGS("TUTTI_TRACE_DIR=."));

    const char *out = trace_exits(0).out;
    EXPECT_CONTAINS(out, "\"world\": 2 ranks, 2 files, collectives #1 to #6\n  FULLY_MATCHED");
    EXPECT_CONTAINS(out, ": 2 ranks, 2 files, collectives #1 to #1\n  FULLY_MATCHED");
    EXPECT_EQUAL(count_files(), 4);
}

/* Rank 0 also has teams of its own, and so comes to the limit long before rank 1. */
static void make_many_teams(int rank, int size, void *argument)
{
    tutti_team_t *part;

    (void)size, (void)argument;
    for (int i = 0; i < 120; i++) {
        EXPECT_OK(tutti_team_split(tutti_world(), i % 2 ? 0 : -rank, 0, &part));
        if (part)
            EXPECT_OK(tutti_team_destroy(part));
    }
}

TEST(folder, only_the_first_teams_leave_files_and_then_on_all_their_ranks)
{
    run_world(2, make_many_teams, .environment = tracing());
    EXPECT_LACKS(trace_exits(0).out, "2 ranks, 1 file");
    EXPECT_EQUAL(count_files(), 100 + 50);
}

static void exit_early(int rank, int size, void *argument)
{
    (void)size, (void)argument;
    warm_up();
    if (rank == 2)
        exit(1);
    EXPECT_STATUS(sum(tutti_world(), 8, 0), TUTTI_ERR_PEER_LOST);
}

TEST(folder, a_rank_that_exits_early_is_the_culprit_despite_its_file)
{
    run_world(3, exit_early, .environment = tracing(), .may_die = 1 << 2);
    EXPECT_CONTAINS(trace_exits(1).out, "before the failure\n    culprit: rank 2 (pid");
}

/* ---- Running jobs ---- */

/* Asks until the answer has `part`, since a rank counts as waiting only after a while. */
static void expect_answer(pid_t pid, const char *part)
{
    outcome_t outcome;
    int tries = 0;

    do {
        usleep(50 * 1000);
        outcome = run_tutti("trace", "--pid", scratch_text("%d", pid));
    } while (!strstr(outcome.out, part) && !strstr(outcome.err, part) && ++tries < 200);
    EXPECT_CONTAINS(scratch_text("%s%s", outcome.out, outcome.err), part);
}

static void ask_while_others_wait(int rank, int size, void *argument)
{
    _Atomic pid_t *pids = argument;

    (void)size;
    pids[rank] = getpid();
    warm_up();
    if (rank == 2) {
        expect_answer(pids[0], "ranks 0-1: waiting in allreduce #6 for ");
        expect_answer(pids[2], "rank 2: in no call, after allreduce #5\n  the waits end at rank 2");
        EXPECT_CONTAINS(run_tutti("trace", "--json", "--pid", scratch_text("%d", pids[1])).out,
                        "\"state\": \"outside\"");
        kill(pids[1], SIGSTOP);
        expect_answer(pids[0], "rank 1: not answering");
        expect_answer(pids[1], "it is stopped");
        kill(pids[1], SIGCONT);
    }
    EXPECT_OK(sum(tutti_world(), 8, 0));
}

TEST(running, shows_who_waits_for_whom_and_who_is_stopped)
{
    run_world(3, ask_while_others_wait, .argument = scratch_shared(3 * sizeof(pid_t)));
}

static void be_asked_by_a_stranger(int rank, int size, void *argument)
{
    (void)rank, (void)size, (void)argument;

    outcome_t outcome =
        run_command(STRINGS("setpriv", "--reuid=65534", "--regid=65534", "--clear-groups",
                            TUTTI_COMMAND, "trace", "--pid", scratch_text("%d", getpid())));
    EXPECT_EXIT(outcome, 2);
    EXPECT_CONTAINS(outcome.err, "user");
    EXPECT_TEXT(outcome.out, "");
}

TEST(running, another_user_is_refused)
{
    if (run_command(STRINGS("setpriv", "--reuid=65534", "--regid=65534", "--clear-groups",
                            TUTTI_COMMAND, "version"))
            .status != 0)
        test_skip("this test may not run the command as another user");
    run_world(1, be_asked_by_a_stranger);
}
