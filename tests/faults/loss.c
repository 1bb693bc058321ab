/* Ranks that die or leave. */
#include <pthread.h>
#include <signal.h>
#include <spawn.h>
#include <stdatomic.h>
#include <unistd.h>

#include "harness/hosts.h"
#include "processes.h"

typedef enum { KILLED_IN_A_CALL, EXITS, DIES_WITH_A_CHILD, DIES_WITH_A_PROGRAM } ending_t;

typedef struct {
    uint64_t victims;
    ending_t ending;
    _Atomic pid_t pids[16], child;
} loss_scenario_t;

static loss_scenario_t *scenario_of(uint64_t victims, ending_t ending)
{
    loss_scenario_t *scenario = scratch_shared(sizeof *scenario);

    scenario->victims = victims;
    scenario->ending = ending;
    return scenario;
}

/* The child gets a process group of its own, since the harness kills that of a rank which ends. No
 * fork handler runs for a spawned program. */
static void start_child(loss_scenario_t *scenario)
{
    posix_spawnattr_t own_group;
    pid_t child;

    if (scenario->ending == DIES_WITH_A_PROGRAM) {
        posix_spawnattr_init(&own_group);
        posix_spawnattr_setflags(&own_group, POSIX_SPAWN_SETPGROUP);
        EXPECT_EQUAL(posix_spawnp(&child, "sleep", NULL, &own_group,
                                  (char *[]){"sleep", "60", NULL}, environ),
                     0);
    } else if ((child = fork()) == 0) {
        sleep(60);
        _exit(0);
    } else {
        EXPECT_EQUAL(setpgid(child, child), 0);
    }
    scenario->child = child;
}

static void end_child(const loss_scenario_t *scenario)
{
    EXPECT(scenario->child > 0 && !is_in_state(scenario->child, "(zombie)"));
    kill(scenario->child, SIGKILL);
}

static void *kill_victims(void *argument)
{
    loss_scenario_t *scenario = argument;

    poll(NULL, 0, 20);
    for (int rank = 0; rank < 16; rank++)
        if (scenario->victims >> rank & 1)
            kill(scenario->pids[rank], SIGKILL);
    return NULL;
}

static tutti_status_t work_until_it_fails(tutti_team_t *team)
{
    drill_t drill = drill_make(team, (exercise_t){.collective = TUTTI_ALLREDUCE, .count = 100000});
    tutti_status_t status;

    while ((status = tutti_call(team, &drill.call)) == TUTTI_OK)
        drill_verify(&drill);
    drill_free(&drill);
    return status;
}

static void lose_ranks(int rank, int size, void *argument)
{
    loss_scenario_t *scenario = argument;
    bool victim = scenario->victims >> rank & 1,
         killer = rank == __builtin_ctzll(~scenario->victims);
    char host[64] = "";
    pthread_t thread;
    int named = 0;

    scenario->pids[rank] = getpid();
    EXPECT_OK(tutti_barrier(tutti_world()));
    if (scenario->ending == KILLED_IN_A_CALL)
        ranks_meet(); /* a kill would fail a barrier that a slow rank is still in */
    if (victim && scenario->ending >= DIES_WITH_A_CHILD)
        start_child(scenario);
    if (victim && scenario->ending != KILLED_IN_A_CALL)
        _exit(0);
    if (killer && scenario->ending == KILLED_IN_A_CALL)
        EXPECT_EQUAL(pthread_create(&thread, NULL, kill_victims, scenario), 0);

    expect_failure(tutti_world(), work_until_it_fails(tutti_world()), TUTTI_ERR_PEER_LOST,
                   "has died");
    gethostname(host, sizeof host - 1);
    for (int peer = 0; peer < size; peer++) {
        const char *name =
            scratch_text("rank %d (pid %d on host %s)", peer, scenario->pids[peer], host);

        named += strstr(tutti_last_error(), name) != NULL;
        EXPECT_THAT(scenario->victims >> peer & 1 || !strstr(tutti_last_error(), name), "%s",
                    tutti_last_error());
    }
    EXPECT_THAT(named > 0, "%s", tutti_last_error());
    if (killer && scenario->ending == KILLED_IN_A_CALL)
        pthread_join(thread, NULL);
}

static void run_scenario(int size, uint64_t victims, ending_t ending, const void *environment)
{
    loss_scenario_t *scenario = scenario_of(victims, ending);

    run_world(size, lose_ranks, .argument = scenario, .environment = environment,
              .may_die = victims);
    if (ending >= DIES_WITH_A_CHILD)
        end_child(scenario);
}

TRANSPORT_TEST(death, in_a_call_names_the_rank_its_pid_and_host)
{
    run_scenario(3, 0x4, KILLED_IN_A_CALL, environment);
    run_scenario(3, 0x1, KILLED_IN_A_CALL, environment);
}

TRANSPORT_TEST(death, of_two_at_once_blames_no_other)
{
    run_scenario(5, 0xa, KILLED_IN_A_CALL, environment);
}

TRANSPORT_TEST(death, includes_an_exit_without_finalize)
{
    run_scenario(3, 0x2, EXITS, environment);
}

TRANSPORT_TEST(death, shows_though_a_forked_child_lives)
{
    run_scenario(3, 0x2, DIES_WITH_A_CHILD, environment);
}

TRANSPORT_TEST(death, shows_though_a_spawned_program_lives)
{
    run_scenario(3, 0x2, DIES_WITH_A_PROGRAM, environment);
}

static loss_scenario_t *joining;

/* A rank logs its first transport after the rendezvous, and before the team is complete. */
static void fork_and_die(tutti_log_level_t level, const char *text)
{
    if (level == TUTTI_LOG_INFO && strstr(text, "through tl/")) {
        start_child(joining);
        _exit(0);
    }
}

static void die_while_joining(int rank, int size, void *argument)
{
    (void)size;
    (void)argument;
    if (rank == 1)
        tutti_set_log_sink(fork_and_die);
    EXPECT_ERROR(tutti_init(NULL), TUTTI_ERR_PEER_LOST, "rank 1");
}

TEST(death, while_joining_shows_though_a_forked_child_lives)
{
    joining = scenario_of(0x2, DIES_WITH_A_CHILD);
    run_ranks(3, die_while_joining, .environment = STRINGS("TUTTI_LOG_LEVEL=info"), .may_die = 0x2);
    end_child(joining);
}

/* The child keeps the transport's sockets open, and answers nothing on them. */
static void finalize_as_a_rank_dies(int rank, int size, void *argument)
{
    loss_scenario_t *scenario = argument;

    (void)size;
    EXPECT_OK(tutti_init(NULL));
    exercise(tutti_world(), (exercise_t){.collective = TUTTI_ALLTOALL, .count = 10000});
    ranks_meet();
    if (rank == 0) {
        start_child(scenario);
        _exit(0);
    }
    EXPECT_OK(tutti_finalize());
}

TRANSPORT_TEST(death, does_not_hold_up_a_finalize)
{
    loss_scenario_t *scenario = scenario_of(0x1, DIES_WITH_A_CHILD);

    run_ranks(3, finalize_as_a_rank_dies, .argument = scenario, .environment = environment,
              .may_die = 0x1, .deadline = 20);
    end_child(scenario);
}

TEST(death, reaches_sixteen_ranks)
{
    run_scenario(16, 0x0201, KILLED_IN_A_CALL, NULL);
}

static void *die_later(void *microseconds)
{
    usleep(*(useconds_t *)microseconds);
    raise(SIGKILL);
    return NULL;
}

static void split_until_it_fails(int rank, int size, void *delay)
{
    tutti_status_t status;
    tutti_team_t *part;
    pthread_t thread;

    (void)size;
    ranks_meet();
    if (rank == 3)
        EXPECT_EQUAL(pthread_create(&thread, NULL, die_later, delay), 0);
    while ((status = tutti_team_split(tutti_world(), 0, rank, &part)) == TUTTI_OK)
        EXPECT_OK(tutti_team_destroy(part));
    EXPECT_ERROR(status, TUTTI_ERR_PEER_LOST, "rank 3 (pid ");
}

TEST(death, at_any_moment_of_a_split_is_named)
{
    for (useconds_t delay = 200; delay < 10000; delay = delay * 3 / 2)
        run_world(4, split_until_it_fails, .argument = &delay, .may_die = 0x8);
}

static void lose_the_link(int rank, int size, void *hosts)
{
    (void)size;
    exercise_all(tutti_world(), 1000);
    ranks_meet();
    if (rank == 0)
        hosts_cut(hosts, 1);
    expect_failure(tutti_world(), work_until_it_fails(tutti_world()), TUTTI_ERR_PEER_LOST, "(pid ");
    EXPECT_THAT(strstr(tutti_last_error(), "rank 2 (pid ") ? rank < 2 : rank == 2, "%s",
                tutti_last_error());
}

TRANSPORT_TEST(death, of_a_link_ends_the_same_way)
{
    const hosts_t *hosts = hosts_make(2, AF_INET);

    run_world(3, lose_the_link, .argument = (void *)hosts, .hosts = hosts, .placement = "001",
              .environment = between_hosts(environment, "TUTTI_LINK_TIMEOUT=2s"));
}

/* Whether the rank that leaves hears of the further call depends on who is first, so it leaves
 * before. */
static void leave_early(int rank, int size, void *argument)
{
    tutti_request_t *request = NULL;
    int word = 0;

    EXPECT_OK(tutti_init(NULL));
    EXPECT_OK(tutti_barrier(tutti_world()));
    if (rank == size - 1)
        EXPECT_OK(tutti_finalize());
    ranks_meet();
    if (rank != size - 1)
        EXPECT_OK(
            tutti_post(tutti_world(),
                       &(tutti_call_t){sizeof(tutti_call_t), argument ? TUTTI_RECV : TUTTI_BARRIER,
                                       TUTTI_INT32, .dst = &word, .count = 1, .root = size - 1},
                       &request));
    ranks_meet();
    if (rank == size - 1)
        return;
    EXPECT_ERROR(tutti_request_wait(request), argument ? TUTTI_ERR_PEER_LOST : TUTTI_ERR_MISMATCH,
                 scratch_text("rank %d (pid", size - 1));
    EXPECT_OK(tutti_request_free(request));
    EXPECT_OK(tutti_finalize());
}

TRANSPORT_TEST(leaving, fails_the_calls_that_need_the_rank)
{
    run_ranks(3, leave_early, .environment = environment);
    run_ranks(3, leave_early, .argument = "recv", .environment = environment);
}

TEST(leaving, fails_ranks_that_are_no_neighbours_too)
{
    run_ranks(16, leave_early);
    run_ranks(16, leave_early, .argument = "recv");
}

static void outstay_the_senders(int rank, int size, void *argument)
{
    int word = 0;

    (void)argument;
    EXPECT_OK(tutti_init(NULL));
    if (rank > 0)
        EXPECT_OK(tutti_send(tutti_world(), &word, 1, TUTTI_INT32, 0, 0));
    for (int i = 1; rank == 0 && i < size; i++)
        EXPECT_OK(tutti_recv(tutti_world(), &word, 1, TUTTI_INT32, TUTTI_ANY_PEER, 0));
    if (rank == 0)
        EXPECT_ERROR(tutti_recv(tutti_world(), &word, 1, TUTTI_INT32, TUTTI_ANY_PEER, 0),
                     TUTTI_ERR_PEER_LOST, "every other rank has finalized");
    EXPECT_OK(tutti_finalize());
}

TEST(leaving, of_all_others_fails_a_recv_from_any_peer)
{
    run_ranks(7, outstay_the_senders);
}

static void finish_late(int rank, int size, void *argument)
{
    drill_t drill;

    (void)size;
    (void)argument;
    EXPECT_OK(tutti_init(NULL));
    drill = drill_make(tutti_world(), (exercise_t){.collective = TUTTI_BCAST, .count = 100});
    poll(NULL, 0, rank == 2 ? 1000 : 0);
    EXPECT_OK(tutti_call(tutti_world(), &drill.call));
    drill_verify(&drill);
    drill_free(&drill);
    EXPECT_OK(tutti_finalize());
}

TRANSPORT_TEST(leaving, spares_the_calls_that_the_rank_has_finished)
{
    run_ranks(3, finish_late, .environment = environment);
}
