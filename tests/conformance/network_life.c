/* How a team with a network starts, waits and ends, and what it does to its process. */
#include <signal.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "base/clock.h"
#include "network.h"

#define WITNESS (BUILD_DIR "/tests/conformance/witness")
#define WITH_PATCHY "TUTTI_COMPONENT_PATH=" BUILD_DIR "/tests/mocks/patchy/.libs"

/* ---- Starting ---- */

static void become_witness(int rank, int size, void *argument)
{
    (void)rank, (void)size, (void)argument;
    setenv("ASAN_OPTIONS", "intercept_tls_get_addr=0", 1); /* as the harness has it */
    execl(WITNESS, WITNESS, NULL);
    FAIL("cannot run %s", WITNESS);
}

NETWORK_TEST(leaves_signals_and_the_environment_alone)
{
    const char *told = run_ranks(2, become_witness, .placement = "01")[1].out;

    EXPECT_CONTAINS(told, scratch_text("tl_%s.so", tl));
    EXPECT_CONTAINS(told, "opened port");
    EXPECT_THAT(!strstr(told, "changed"), "%s", told);
}

TEST(network, one_host_loads_no_library_and_opens_no_port)
{
    outcome_t job = run_tutti("run", "-n", "2", WITNESS);

    EXPECT_EXIT(job, 0);
    EXPECT_CONTAINS(job.out, "tl_shm.so");
    for (const char *const *part = STRINGS("lazy_", "libucp", "libfabric", "opened port"); *part;
         part++)
        EXPECT_THAT(!strstr(job.out, *part), "%s", job.out);
}

static void expect_refusal(int rank, int size, void *part)
{
    (void)rank, (void)size;
    EXPECT(tutti_init(NULL) != TUTTI_OK);
    EXPECT_CONTAINS(tutti_last_error(), part);
}

NETWORK_TEST(lists_the_interfaces_for_one_that_is_not_there)
{
    run_ranks(2, expect_refusal, .argument = "those are: lo eth0", .hosts = hosts_make(2, AF_INET),
              .placement = "01", .environment = STRINGS("TUTTI_IFACE=nosuch0"));
}

static void call_each(int rank, int size, void *argument)
{
    (void)rank, (void)size, (void)argument;
    exercise_all(tutti_world(), 10);
}

NETWORK_TEST(stands_in_for_a_transport_that_starts_on_some_ranks)
{
    const char *second_best = scratch_text("TUTTI_TL_%s_SCORE=70", tl);

    run_world(3, call_each, .placement = "012",
              .environment = STRINGS(WITH_PATCHY, "TUTTI_TLS", second_best));
}

TEST(network, all_fail_where_a_named_transport_starts_on_some_ranks)
{
    run_ranks(2, expect_refusal, .argument = "its card is missing", .placement = "01",
              .environment = STRINGS(WITH_PATCHY, "TUTTI_TLS=self,patchy"));
}

static void leave_it_out_on_rank_1(int rank, int size, void *argument)
{
    (void)size, (void)argument;
    if (rank == 1)
        setenv("TUTTI_TLS", "self,shm", 1);
    EXPECT_ERROR(tutti_init(NULL), TUTTI_ERR_CONFIG, "TUTTI_TLS");
}

NETWORK_TEST(fails_on_all_where_one_rank_lacks_it)
{
    run_ranks(3, leave_it_out_on_rank_1, .placement = "012");
}

/* ---- Waiting ---- */

static int64_t processor_time(void)
{
    struct timespec time;

    clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &time);
    return time.tv_sec * SECOND + time.tv_nsec;
}

static void wait_for_rank_0(int rank, int size, void *argument)
{
    (void)size, (void)argument;
    EXPECT_OK(tutti_barrier(tutti_world()));

    int64_t before = processor_time();

    if (rank == 0)
        usleep(600 * 1000);
    EXPECT_OK(tutti_barrier(tutti_world()));
    assert_in_range(processor_time() - before, 0, 30 * MILLISECOND);
}

NETWORK_TEST(sleeps_while_it_waits)
{
    run_world(3, wait_for_rank_0, .placement = "011");
}

/* ---- Ending ---- */

static void leave_before_the_others_call(int rank, int size, void *argument)
{
    int words[100] = {[99] = rank == 0 ? 42 : 0};

    (void)size, (void)argument;
    join_world();
    if (rank != 0)
        ranks_meet();
    EXPECT_OK(tutti_bcast(tutti_world(), words, 100, TUTTI_INT32, 0));
    EXPECT_EQUAL(words[99], 42);
    leave_world();
    if (rank == 0)
        ranks_meet();
}

NETWORK_TEST(delivers_a_bcast_whose_root_has_finalized)
{
    expect_silence(run_ranks(3, leave_before_the_others_call, .placement = "012"), 3);
}

static void destroy_in_unlike_orders(int rank, int size, void *argument)
{
    tutti_team_t *teams[2];

    (void)size, (void)argument;
    for (int i = 0; i < 2; i++) {
        EXPECT_OK(tutti_team_split(tutti_world(), 0, 0, &teams[i]));
        EXPECT_OK(tutti_barrier(teams[i]));
    }
    EXPECT_OK(tutti_team_destroy(teams[rank]));
    EXPECT_OK(tutti_team_destroy(teams[1 - rank]));
}

/* In these, a close that waited for its timeout would miss the test's deadline. */
NETWORK_TEST(closes_teams_in_any_order)
{
    run_world(2, destroy_in_unlike_orders, .placement = "01",
              .environment = STRINGS("TUTTI_TIMEOUT=inf"));
}

/* One child ends at once, through the libraries' exit handlers. The other keeps the sockets open.
 */
static void fork_and_go_on(int rank, int size, void *argument)
{
    int status = -1;

    (void)size, (void)argument;
    join_world();
    exercise_all(tutti_world(), 10);
    for (int lingers = 0; rank == 0 && lingers < 2; lingers++) {
        pid_t child = fork();

        if (child == 0 && lingers)
            pause();
        if (child == 0)
            (SANITIZED ? _exit : exit)(tutti_barrier(tutti_world()) != TUTTI_ERR_STATE);
        EXPECT(lingers || (waitpid(child, &status, 0) == child && status == 0));
    }
    exercise_all(tutti_world(), 10);
    for (int turn = 0; turn < size; turn++) {
        if (turn == rank)
            leave_world();
        ranks_meet();
    }
}

NETWORK_TEST(is_not_disturbed_by_forked_children)
{
    expect_silence(run_ranks(2, fork_and_go_on, .placement = "01",
                             .environment = STRINGS("TUTTI_TIMEOUT=inf")),
                   2);
}

static void make_own_team(int rank, int size, void *argument)
{
    const tutti_id_t *id = argument;
    tutti_team_t *team;
    int status = -1;

    EXPECT_OK(tutti_barrier(tutti_world()));

    pid_t child = fork();

    if (child == 0) {
        if (tutti_team_create(NULL, id, rank, size, &team) != TUTTI_OK)
            _exit(!strstr(tutti_last_error(), "was forked"));
        exercise_all(team, 10);
        _exit(tutti_team_destroy(team) != TUTTI_OK);
    }
    EXPECT(waitpid(child, &status, 0) == child && status == 0);
    EXPECT_OK(tutti_barrier(tutti_world()));
}

NETWORK_TEST(serves_or_refuses_a_forked_child)
{
    tutti_id_t id;

    setenv("TUTTI_IFACE", "lo", 1);
    EXPECT_OK(tutti_id_create(&id));
    run_world(2, make_own_team, .argument = &id, .placement = "01");
}

typedef struct {
    bool after_a_call, amid_a_message;
} death_t;

static void outlive_rank_1(int rank, int size, void *argument)
{
    enum { BYTES = 32 << 20 };
    const death_t *death = argument;
    void *data = scratch_memory(BYTES);
    tutti_call_t call = {sizeof call, TUTTI_ALLREDUCE, TUTTI_UINT8,   TUTTI_SUM,
                         .src = data, .dst = data,     .count = BYTES};
    tutti_status_t status = TUTTI_OK;

    (void)size;
    if (death->after_a_call)
        EXPECT_OK(tutti_barrier(tutti_world()));
    ranks_meet();
    if (rank == 1 && death->amid_a_message)
        ualarm(20 * 1000, 0);
    else if (rank == 1)
        raise(SIGKILL);
    while (status == TUTTI_OK)
        status = tutti_call(tutti_world(), &call);
    EXPECT_STATUS(status, TUTTI_ERR_PEER_LOST);
    EXPECT_CONTAINS(tutti_last_error(), "rank 1");
}

NETWORK_TEST(reports_a_dead_peer_and_prints_nothing)
{
    death_t deaths[] = {{false, false}, {true, false}, {true, true}};

    for (int i = 0; i < 3; i++)
        expect_silence(run_world(2, outlive_rank_1, .argument = &deaths[i], .placement = "01",
                                 .may_die = 1 << 1),
                       1);
}

/* NETWORK_ROUNDS=1000 makes a soak test of it. tests/life/flat.c watches the heap. */
static void join_again_and_again(int rank, int size, void *rounds)
{
    int descriptors = 0;

    (void)rank, (void)size;
    for (int round = -3; round < *(int *)rounds; round++) {
        if (round == 0)
            descriptors = count_descriptors();
        join_world();
        EXPECT_OK(tutti_barrier(tutti_world()));
        leave_world();
    }
    EXPECT_EQUAL(count_descriptors(), descriptors);
}

NETWORK_TEST(neither_hangs_nor_leaks_over_many_rounds)
{
    int rounds = (int)strtol(getenv("NETWORK_ROUNDS") ?: "20", NULL, 10);

    expect_silence(run_ranks(3, join_again_and_again, .argument = &rounds, .placement = "011",
                             .deadline = DEFAULT_DEADLINE_SECONDS + rounds),
                   3);
}
