/* Making teams and ending them, and what their ranks must agree on. */
#include <math.h>
#include <sys/stat.h>

#include "harness/exercise.h"
#include "team/crowding.h"

static void alone(int rank, int size, void *argument)
{
    (void)rank;
    (void)size;
    (void)argument;
    EXPECT_OK(tutti_init(NULL));
    EXPECT_EQUAL(tutti_team_rank(tutti_world()), 0);
    EXPECT_EQUAL(tutti_team_size(tutti_world()), 1);
    exercise_all(tutti_world(), 500000);
    EXPECT_OK(tutti_finalize());
}

TEST(teams, with_no_launcher_the_job_is_one_rank)
{
    const outcome_t *outcome =
        run_ranks(1, alone, .environment = STRINGS("TUTTI_RANK", "TUTTI_SIZE", "TUTTI_ROOT"));

    EXPECT_TEXT(outcome->out, "");
    EXPECT_TEXT(outcome->err, "");
}

static void life_cycle(int rank, int size, void *argument)
{
    tutti_team_t *stale = NULL;

    (void)argument;
    for (int round = 0; round < 20; round++) {
        EXPECT(tutti_world() == NULL);
        EXPECT_ERROR(tutti_barrier(tutti_world()), TUTTI_ERR_STATE, "before tutti_init");
        EXPECT_STATUS(tutti_barrier(stale), TUTTI_ERR_STATE);
        EXPECT_EQUAL(tutti_team_rank(stale), -1);
        EXPECT_ERROR(tutti_finalize(), TUTTI_ERR_STATE, "no tutti_init");

        EXPECT_OK(tutti_init(NULL));
        stale = tutti_world();
        EXPECT(tutti_team_rank(stale) == rank && tutti_team_size(stale) == size);
        EXPECT_ERROR(tutti_init(NULL), TUTTI_ERR_STATE, "already");
        EXPECT_ERROR(tutti_team_destroy(stale), TUTTI_ERR_INVALID, "tutti_finalize");
        EXPECT_ERROR(tutti_barrier(NULL), TUTTI_ERR_INVALID, "NULL");
        exercise(stale,
                 (exercise_t){.collective = TUTTI_BCAST, .count = 5000, .root = round % size});
        EXPECT_OK(tutti_finalize());
    }
}

TEST(teams, init_follows_finalize_and_calls_outside_them_are_refused)
{
    run_ranks(3, life_cycle);
}

static void by_id(int rank, int size, void *id)
{
    tutti_team_t *team;

    if (rank == 0)
        EXPECT_OK(tutti_id_create(id));
    ranks_meet();
    EXPECT_ERROR(tutti_team_create(NULL, id, size, size, &team), TUTTI_ERR_INVALID,
                 "not in a team");
    EXPECT_ERROR(tutti_team_create(NULL, id, 0, 0, &team), TUTTI_ERR_INVALID, "not 0");
    EXPECT_ERROR(tutti_team_create(NULL, id, 0, TUTTI_MAX_TEAM_SIZE + 1, &team), TUTTI_ERR_INVALID,
                 "131072");
    EXPECT_ERROR(tutti_team_create(NULL, NULL, rank, size, &team), TUTTI_ERR_INVALID, "NULL");
    EXPECT_ERROR(tutti_team_create(NULL, id, rank, size, NULL), TUTTI_ERR_INVALID, "NULL");

    EXPECT_OK(tutti_team_create(NULL, id, rank, size, &team));
    EXPECT(tutti_world() == NULL && tutti_team_rank(team) == rank);
    exercise_all(team, 1000);
    EXPECT_OK(tutti_team_destroy(team));
}

TEST(teams, an_id_makes_one_without_init)
{
    for (int size = 1; size <= 4; size += 3)
        run_ranks(size, by_id, .argument = scratch_shared(sizeof(tutti_id_t)),
                  .environment = STRINGS("TUTTI_IFACE=lo"));
}

static int gather_on_world(const void *mine, void *all, size_t bytes, void *context)
{
    return tutti_allgather(context, mine, all, bytes, TUTTI_UINT8) != TUTTI_OK;
}

static void by_callback(int rank, int size, void *argument)
{
    tutti_config_t config = TUTTI_CONFIG_INIT;
    tutti_team_t *team;

    (void)argument;
    config.name = "mine %s";
    EXPECT_OK(tutti_team_create_with(&config, gather_on_world, tutti_world(), rank, size, &team));
    exercise_all(team, 1000);
    EXPECT_ERROR(tutti_bcast(team, &rank, 1, TUTTI_INT32, -1), TUTTI_ERR_INVALID, "\"mine %s\"");
    EXPECT_OK(tutti_team_destroy(team));
}

TEST(teams, the_callers_allgather_makes_one)
{
    run_world(3, by_callback);
}

/* Rank 1 alone has the setting. */
typedef struct {
    const char *setting, *error;
} oddity_t;

static void disagree(int rank, int size, void *argument)
{
    const oddity_t *oddity = argument;
    tutti_config_t config = TUTTI_CONFIG_INIT;
    int descriptors = count_descriptors();

    (void)size;
    config.settings = rank == 1 ? STRINGS(oddity->setting) : NULL;
    if (oddity->error) {
        EXPECT_ERROR(tutti_init(&config), TUTTI_ERR_CONFIG, oddity->error);
        EXPECT_EQUAL(count_descriptors(), descriptors);
        config.settings = NULL;
    }
    EXPECT_OK(tutti_init(&config));
    exercise_all(tutti_world(), 20000);
    EXPECT_OK(tutti_finalize());
}

TEST(teams, ranks_whose_settings_disagree_all_fail_and_can_try_again)
{
    oddity_t oddities[] = {
        {"tune=allgather:@ring",
         "disagree on TUTTI_TUNE: it is unset on ranks 0,2-3, \"allgather:@ring\" on rank 1"},
        {"reproducible=y", "TUTTI_REPRODUCIBLE"},
        {"tl.shm.slot_size=8k", "TUTTI_TL_SHM_SLOT_SIZE"},
        {"algorithm.allgather.ring.score=7", "TUTTI_ALGORITHM_ALLGATHER_RING_SCORE"},
        {"tls=self", "disagree on TUTTI_TLS: it is unset on ranks 0,2-3, \"self\" on rank 1"},
        {"ecs=^cpu", "rank 1 cannot join the team: no EC serves host memory"},
    };

    for (size_t i = 0; i < sizeof oddities / sizeof *oddities; i++)
        run_ranks(4, disagree, .argument = &oddities[i], .environment = STRINGS("TUTTI_IFACE=lo"));
}

TEST(teams, settings_that_leave_the_wire_alone_may_differ)
{
    oddity_t oddities[] = {{"self_copy=loopback", NULL},
                           {"timeout=17m", NULL},
                           {"reproducible= OFF", NULL},
                           {"ec.cpu.isa=baseline", NULL},
                           {"tls=shm", NULL}};

    for (size_t i = 0; i < sizeof oddities / sizeof *oddities; i++)
        run_ranks(3, disagree, .argument = &oddities[i]);
}

static void unreachable(int rank, int size, void *argument)
{
    (void)rank;
    (void)size;
    (void)argument;
    EXPECT_ERROR(tutti_init(NULL), TUTTI_ERR_CONFIG, "no transport reaches ranks 1-2");
}

TEST(teams, with_no_transport_between_them_all_fail)
{
    run_ranks(3, unreachable, .environment = STRINGS("TUTTI_TLS=self"));
}

static void gather_twice(int rank, int size, void *argument)
{
    (void)rank;
    (void)size;
    (void)argument;
    exercise_all(tutti_world(), 10);
    EXPECT_OK(tutti_finalize());
    EXPECT_OK(tutti_init(NULL));
}

TEST(teams, a_forced_algorithm_that_cannot_serve_gives_way_with_one_warning)
{
    const outcome_t *outcomes =
        run_world(3, gather_twice, .environment = STRINGS("TUTTI_TUNE=allgather:@neighbor"));

    EXPECT_CONTAINS(outcomes[0].err, "even team size");
    EXPECT_TEXT(strchr(outcomes[0].err, '\n'), "\n");
    EXPECT_TEXT(outcomes[1].err, "");
}

static void mix_in_place(int rank, int size, void *argument)
{
    (void)argument;
    for (tutti_collective_t collective = 0; collective < TUTTI_ALLTOALLV; collective++)
        exercise(tutti_world(), (exercise_t){collective, 70001, size - 1, rank % 2, 0, 0});
}

TEST(teams, ranks_may_differ_in_working_in_place)
{
    run_world(4, mix_in_place);
}

static double quota_in(const char *cgroups, uint64_t *owner)
{
    scratch_file("proc/self/cgroup", cgroups);
    return crowding_quota(scratch_directory(), owner);
}

TEST(crowding, the_tightest_quota_of_either_cgroup_version_counts)
{
    static const char first[] = "4:cpuset:/\n3:cpu,cpuacct:/docker/hidden\n";
    static const char second[] = "0::/job/step\n";
    const char *root = scratch_directory();
    uint64_t owner = 0;

    EXPECT_EXIT(run_command(STRINGS("env", "-C", root, "mkdir", "-p", "proc/self",
                                    "sys/fs/cgroup/job/step", "sys/fs/cgroup/cpu")),
                0);
    scratch_file("sys/fs/cgroup/job/step/cpu.max", "max 100000\n");
    scratch_file("sys/fs/cgroup/cpu/cpu.cfs_quota_us", "-1\n");
    scratch_file("sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000\n");
    EXPECT(isinf(quota_in(second, &owner)) && isinf(quota_in(first, &owner)));
    EXPECT_EQUAL(owner, 0);

    scratch_file("sys/fs/cgroup/job/cpu.max", "150000 100000\n");
    scratch_file("sys/fs/cgroup/cpu/cpu.cfs_quota_us", "300000\n");
    EXPECT(quota_in(second, &owner) == 1.5 && owner != 0);
    EXPECT(quota_in(first, &owner) == 3);
}
