/* The control thread, when descriptors run out and when teams are many. */
#include <fcntl.h>
#include <stdatomic.h>
#include <sys/resource.h>
#include <unistd.h>

#include "failing.h"
#include "health/control/registry.h"
#include "health/health.h"

enum { LIMIT = 200 };

static int taken[LIMIT], taken_count;
static struct rlimit usual;

static void use_up_descriptors(void)
{
    getrlimit(RLIMIT_NOFILE, &usual);
    EXPECT_EQUAL(setrlimit(RLIMIT_NOFILE, &(struct rlimit){LIMIT, usual.rlim_max}), 0);
    while ((taken[taken_count] = open("/dev/null", O_RDONLY | O_CLOEXEC)) >= 0)
        taken_count++;
}

static void give_descriptors_back(void)
{
    if (taken_count > 0)
        EXPECT_EQUAL(setrlimit(RLIMIT_NOFILE, &usual), 0);
    while (taken_count > 0)
        close(taken[--taken_count]);
}

/* Of six ranks, 0 and 3 are no neighbours, so a question between them takes a new connection. */
static void ask_without_descriptors(int rank, int size, void *limited)
{
    int word = 0;

    ranks_meet();
    if (rank == *(int *)limited)
        use_up_descriptors();
    ranks_meet();
    if (rank == 0)
        EXPECT_STATUS(tutti_recv(tutti_world(), &word, 1, TUTTI_INT32, 3, 0), TUTTI_ERR_SYSTEM);
    ranks_meet();
    expect_failure(tutti_world(), TUTTI_OK, TUTTI_ERR_SYSTEM,
                   scratch_text("rank %d (pid ", *(int *)limited));
    EXPECT_CONTAINS(tutti_last_error(), "`ulimit -n` is 200");

    tutti_team_t *team;
    EXPECT_ERROR(tutti_team_shrink(tutti_world(), &team), TUTTI_ERR_SYSTEM, "`ulimit -n` is 200");
    ranks_meet();
    give_descriptors_back();
    ranks_meet();
    EXPECT_OK(tutti_team_shrink(tutti_world(), &team));
    EXPECT_EQUAL(tutti_team_size(team), size);
    EXPECT_OK(tutti_team_destroy(team));
}

TEST(control, that_cannot_dial_or_accept_names_the_rank_and_the_limit)
{
    run_world(6, ask_without_descriptors, .argument = &(int){0});
    run_world(6, ask_without_descriptors, .argument = &(int){3});
}

static void trace_without_descriptors(int rank, int size, void *argument)
{
    int pid = getpid();

    (void)size, (void)argument;
    EXPECT_OK(tutti_bcast(tutti_world(), &pid, 1, TUTTI_INT32, 1));
    ranks_meet();
    if (rank == 1)
        use_up_descriptors();
    ranks_meet();
    if (rank == 0)
        EXPECT_CONTAINS(run_tutti("trace", "--pid", scratch_text("%d", pid)).err,
                        "`ulimit -n` is 200");
    ranks_meet();
    give_descriptors_back();
}

TEST(control, that_cannot_accept_a_trace_client_names_the_limit)
{
    run_world(2, trace_without_descriptors);
}

static uint64_t count_visits(void)
{
    control_lock();
    uint64_t visits = registry_visits;
    control_unlock();
    return visits;
}

static void work_beside_idle_teams(int rank, int size, void *argument)
{
    enum { IDLE = 200 };
    tutti_team_t *teams[IDLE + 1];

    (void)size;
    (void)argument;
    for (int i = 0; i < IDLE; i++)
        EXPECT_OK(tutti_team_split(tutti_world(), 0, rank, &teams[i]));

    uint64_t before = count_visits();
    EXPECT_OK(tutti_team_split(tutti_world(), 0, rank, &teams[IDLE]));
    poll(NULL, 0, 300 * rank);
    EXPECT_OK(tutti_barrier(teams[0]));
    EXPECT_OK(tutti_team_destroy(teams[IDLE]));

    uint64_t visits = count_visits() - before;
    EXPECT_THAT(visits > 0 && visits < IDLE, "the thread looked at a team %ju times", visits);
    ranks_meet();
    for (int i = 0; i < IDLE; i++)
        EXPECT_OK(tutti_team_destroy(teams[i]));
}

TEST(control, never_looks_at_idle_teams)
{
    run_world(2, work_beside_idle_teams);
}

/* The leader is busy, as in a transport's set-up, for longer than an unused connection lasts. */
static tutti_status_t gather_late(void *context, exchange_t *exchange)
{
    int *ranks = context;

    poll(NULL, 0, exchange->rank == 0 ? 2600 : exchange->rank == 3 ? 2400 : 0);
    return exchange->allgather(exchange, &exchange->rank, ranks, sizeof *ranks, TUTTI_FOREVER);
}

static void discard_nothing(void *context)
{
    (void)context;
}

static void shrink_slowly(int rank, int size, void *argument)
{
    int ranks[6];

    (void)rank;
    (void)argument;
    control_lock();
    health_t *world = (health_t *)registry_next(NULL);
    control_unlock();
    EXPECT_OK(health_shrink(world, &(team_factory_t){gather_late, discard_nothing, ranks, false},
                            deadline_after(15 * SECOND)));
    for (int peer = 0; peer < size; peer++)
        EXPECT_EQUAL(ranks[peer], peer);
}

TEST(control, keeps_the_connections_of_a_slow_shrink)
{
    run_world(6, shrink_slowly);
}

static void await_end_of_link_to(int rank)
{
    int64_t deadline = deadline_after(30 * SECOND);

    control_lock();
    peers_t *world = registry_next(NULL);
    link_id_t link = peer_dial(world, rank);

    while (control_leads_to(link, &world->ranks[rank].contact) && tutti_now() < deadline)
        control_wait(deadline);
    control_unlock();
    EXPECT(tutti_now() < deadline);
}

/* Ranks 0 and 3 are no neighbours, so their link is of the kind that a long wait opens. */
static void outlast_an_idle_link(int rank, int size, void *argument)
{
    (void)size, (void)argument;
    if (rank == 0)
        await_end_of_link_to(3);
    ranks_meet();
    EXPECT_OK(tutti_barrier(tutti_world()));
}

TEST(control, closes_an_idle_link_and_takes_that_for_no_fault)
{
    run_world(6, outlast_an_idle_link);
}
