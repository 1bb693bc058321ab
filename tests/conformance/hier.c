/* cl/hier between real processes, on hosts of many shapes, and what it puts on their links. */
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "harness/exercise.h"
#include "harness/hosts.h"
#include "select/scores.h"
#include "team/crowding.h"
#include "team/team.h"

#define MIB ((size_t)1 << 20)

static const tutti_collective_t served[] = {
    TUTTI_BARRIER,        TUTTI_ALLREDUCE,       TUTTI_ALLGATHER, TUTTI_ALLGATHERV,
    TUTTI_REDUCE_SCATTER, TUTTI_REDUCE_SCATTERV, TUTTI_BCAST};

static void run_counts(tutti_collective_t collective, int *turn)
{
    /* With slots of 4 KiB, the last count takes several tiles under any plan. */
    static const size_t counts[] = {0, 1, 13, 9001};
    tutti_team_t *team = tutti_world();

    for (size_t i = 0; i < COUNT_OF(counts); i++)
        for (int in_place = 0; in_place < 2; in_place++, ++*turn)
            exercise(team, (exercise_t){collective, counts[i], *turn % tutti_team_size(team),
                                        in_place, (size_t)*turn % 7, (uint32_t)*turn});
}

/* Joining through a network takes far longer than the calls, so one team tries every candidate. */
static void try_candidates(void (*run)(tutti_collective_t collective, int *turn))
{
    tutti_team_t *team = tutti_world();
    int turn = 0;

    EXPECT_OK(selection_price(team_of(team)->selection, ~0U));
    for (size_t c = 0; c < COUNT_OF(served); c++) {
        offer_t *offers = selection_offers(team_of(team)->selection)->of[served[c]].items;
        int tried = 0;

        for (size_t i = 0; i < selection_offers(team_of(team)->selection)->of[served[c]].count;
             i++) {
            double weight = offers[i].weight;
            const choice_t *choice;

            if (offers[i].choice.candidate.refusal || strcmp(offers[i].choice.cl, "hier") != 0)
                continue;
            offers[i].weight = 1e9;
            cache_clear(&team_of(team)->cache);
            EXPECT_OK(selection_choose(
                team_of(team)->selection,
                &(selected_call_t){served[c], 13, TUTTI_INT32, .memory = TUTTI_MEMORY_AUTO},
                &choice));
            EXPECT(choice == &offers[i].choice);
            run(served[c], &turn);
            offers[i].weight = weight;
            tried++;
        }
        EXPECT(tried >= 2);
    }
}

static void run_candidates(int rank, int size, void *argument)
{
    (void)rank, (void)size, (void)argument;
    try_candidates(run_counts);
}

static void every_candidate_gives_right_results(const void *placement)
{
    run_world((int)strlen(placement), run_candidates, .placement = placement, .deadline = 200,
              .environment = STRINGS("TUTTI_TL_SHM_SLOT_SIZE=4k"));
}

TEST_GENERATOR(add_placements)
{
    static const char *const placements[] = {"0011", "01101", "0121102"};

    for (size_t i = 0; i < COUNT_OF(placements); i++)
        test_add(every_candidate_gives_right_results, placements[i],
                 "hier.every_candidate_gives_right_results_on_hosts_%s", placements[i]);
}

static void average(int rank, int size, void *argument)
{
    enum { COUNT = 999, RANKS = 9 };
    static float mine[RANKS * COUNT], mean[COUNT], all[RANKS][COUNT];
    tutti_team_t *team = tutti_world();

    (void)argument;
    for (size_t i = 0; i < COUNT_OF(mine); i++)
        mine[i] = (float)(2 * rank);
    EXPECT_OK(tutti_allreduce(team, mine, all[0], COUNT, TUTTI_FLOAT32, TUTTI_AVG));
    EXPECT_OK(tutti_reduce_scatter(team, mine, mean, COUNT, TUTTI_FLOAT32, TUTTI_AVG));
    for (int i = 0; i < COUNT; i++)
        EXPECT(all[0][i] == (float)(size - 1) && mean[i] == (float)(size - 1));

    for (int i = 0; i < COUNT; i++)
        mine[i] = 1.0F / (float)(3 + i + 7 * rank) * (rank % 2 ? 1e4F : -1);
    EXPECT_OK(tutti_allreduce(team, mine, mean, COUNT, TUTTI_FLOAT32, TUTTI_AVG));
    EXPECT_OK(tutti_allgather(team, mean, all, COUNT, TUTTI_FLOAT32));
    for (int peer = 0; peer < size; peer++)
        assert_memory_equal(all[peer], mean, sizeof mean);
}

TEST(hier, averages_once_by_the_size_of_the_team_and_to_the_same_bits)
{
    run_world(9, average, .placement = "012321031",
              .environment = STRINGS("TUTTI_TUNE=allreduce:@hier_knomial/2#@hier_lanes"));
}

static void use_hier_alone(int rank, int size, void *argument)
{
    int32_t data[2][4] = {{0}};

    (void)rank, (void)size, (void)argument;
    exercise(tutti_world(), (exercise_t){TUTTI_ALLREDUCE, .count = 100});
    EXPECT_ERROR(tutti_alltoall(tutti_world(), data[0], data[1], 1, TUTTI_INT32),
                 TUTTI_ERR_UNSUPPORTED, "TUTTI_CLS");
}

TEST(hier, alone_it_serves_its_collectives_and_refuses_the_rest)
{
    run_world(4, use_hier_alone, .placement = "0101", .environment = STRINGS("TUTTI_CLS=hier"));
}

/* ---- Levels inside hosts ---- */

#define SIXTEEN_CPUS "HWLOC_SYNTHETIC=package:2 l3:2 core:4 pu:1"
#define ALWAYS "TUTTI_HOST_LEVELS=always"

static cpu_set_t pretended;

/* Stands in for the kernel's, which knows only this machine's CPUs. */
int sched_getaffinity(pid_t pid, size_t cpusetsize, cpu_set_t *cpuset)
{
    memset(cpuset, 0, cpusetsize);
    if (CPU_COUNT(&pretended) == 0)
        return syscall(SYS_sched_getaffinity, pid, cpusetsize, cpuset) < 0 ? -1 : 0;
    memcpy(cpuset, &pretended, cpusetsize < sizeof pretended ? cpusetsize : sizeof pretended);
    return 0;
}

typedef struct {
    const char *cpus;    /* by rank: a hexadecimal digit, or * for all of them */
    int sockets, caches; /* the team's groups */
    bool loads;
    rank_fn body; /* may be NULL */
} pinning_t;

static void run_pinned(int rank, int size, void *argument)
{
    const pinning_t *pinning = argument;

    for (int cpu = 0; cpu < 16; cpu++)
        if (pinning->cpus[rank] == '*' || pinning->cpus[rank] == "0123456789abcdef"[cpu])
            CPU_SET(cpu, &pretended);
    join_world();

    const tutti_shape_t *shape = &selection_offers(team_of(tutti_world())->selection)->shape;

    EXPECT_EQUAL(shape->levels[TUTTI_LEVEL_SOCKET].groups, pinning->sockets);
    EXPECT_EQUAL(shape->levels[TUTTI_LEVEL_CACHE].groups, pinning->caches);
    EXPECT_EQUAL(count_mappings("hwloc.so") > 0, pinning->loads);
    if (pinning->body)
        pinning->body(rank, size, NULL);
    leave_world();
}

static void need_hwloc(void)
{
    if (access(MODULE_DIR "/hwloc.so.0", F_OK) != 0)
        test_skip("this build has no hwloc");
}

static void pin(pinning_t pinning, const char *placement, const char *setting)
{
    need_hwloc();
    run_ranks((int)strlen(pinning.cpus), run_pinned, .argument = &pinning, .placement = placement,
              .deadline = 200,
              .environment = STRINGS(SIXTEEN_CPUS, "TUTTI_TL_SHM_SLOT_SIZE=4k", setting));
}

static void run_one_count(tutti_collective_t collective, int *turn)
{
    tutti_team_t *team = tutti_world();

    ++*turn;
    exercise(team, (exercise_t){collective, 1201, *turn % tutti_team_size(team), *turn % 2,
                                .seed = (uint32_t)*turn});
}

static void run_candidates_once(int rank, int size, void *argument)
{
    (void)rank, (void)size, (void)argument;
    try_candidates(run_one_count);
}

TEST(levels, every_candidate_gives_right_results_on_one_host)
{
    pin((pinning_t){"80c491d", 2, 4, true, run_candidates_once}, NULL, ALWAYS);
}

TEST(levels, every_candidate_gives_right_results_on_two_hosts)
{
    pin((pinning_t){"0088410", 4, 5, true, run_candidates_once}, "0101000", ALWAYS);
}

/* Large calls on shared buffers vote, and then read and write each other's memory. */
static void reduce_shared_buffers(int rank, int size, void *argument)
{
    enum { COUNT = 100003 };
    int32_t *data = NULL;

    EXPECT_OK(tutti_mem_alloc(tutti_world(), COUNT * sizeof *data, (void **)&data));
    for (int i = 0; i < COUNT; i++)
        data[i] = i + rank;
    EXPECT_OK(tutti_allreduce(tutti_world(), data, data, COUNT, TUTTI_INT32, TUTTI_SUM));
    for (int i = 0; i < COUNT; i++)
        EXPECT_EQUAL(data[i], size * i + size * (size - 1) / 2);
    EXPECT_OK(tutti_mem_free(tutti_world(), data));
    average(rank, size, argument);
}

TEST(levels, a_large_host_takes_them_unasked)
{
    if (crowding_quota("", &(uint64_t){0}) < 9)
        test_skip("under this CPU quota, 9 ranks are crowded");
    pin((pinning_t){"08c4195d2", 2, 4, true, reduce_shared_buffers}, NULL,
        "TUTTI_TUNE=@hier_lanes");
}

TEST(levels, few_crowded_or_unpinned_ranks_never_load_a_topology)
{
    pin((pinning_t){.cpus = "014589cd"}, NULL, NULL);
    pin((pinning_t){.cpus = "080808080"}, NULL, NULL);
    pin((pinning_t){.cpus = "***"}, NULL, ALWAYS);
    pin((pinning_t){.cpus = "08c4195d2"}, NULL, "TUTTI_HOST_LEVELS=never");
}

TEST(levels, one_unpinned_rank_leaves_its_host_without)
{
    pin((pinning_t){"0189*", .loads = true}, NULL, ALWAYS);
}

static void pin_to_real_cpus(int rank, int size, void *argument)
{
    const int *cpus = argument;
    cpu_set_t mask;

    CPU_ZERO(&mask);
    CPU_SET(cpus[rank % 2], &mask);
    EXPECT_EQUAL(sched_setaffinity(0, sizeof mask, &mask), 0);
    join_world();
    for (size_t c = 0; c < COUNT_OF(served); c++)
        exercise(tutti_world(), (exercise_t){served[c], .count = 1000, .root = size - 1});
    leave_world();
}

TEST(levels, come_from_the_kernels_masks)
{
    cpu_set_t mask;
    int cpus[2], found = 0;

    need_hwloc();
    EXPECT_EQUAL(sched_getaffinity(0, sizeof mask, &mask), 0);
    for (int cpu = 0; cpu < CPU_SETSIZE && found < 2; cpu++)
        if (CPU_ISSET(cpu, &mask))
            cpus[found++] = cpu;
    if (found < 2)
        test_skip("it needs two CPUs");
    run_ranks(5, pin_to_real_cpus, .argument = cpus,
              .environment = STRINGS(
                  scratch_text("HWLOC_SYNTHETIC=package:2 pu:1(indexes=%d,%d)", cpus[0], cpus[1]),
                  ALWAYS, "TUTTI_CLS=hier"));
}

/* ---- The links ---- */

typedef struct {
    const hosts_t *hosts;
    exercise_t call;
    size_t received[5]; /* by each host */
    int count;
} crossing_t;

static void count_crossings(int rank, int size, void *argument)
{
    const crossing_t *crossing = argument;
    byte_counts_t before[COUNT_OF(crossing->received)] = {0};

    (void)size;
    for (int host = 0; rank == 0 && host < crossing->count; host++)
        before[host] = hosts_traffic(crossing->hosts, host);
    ranks_meet();
    exercise(tutti_world(), crossing->call);
    EXPECT_OK(tutti_barrier(tutti_world()));
    for (int host = 0; rank == 0 && host < crossing->count; host++) {
        byte_counts_t after = hosts_traffic(crossing->hosts, host);
        size_t received = after.received - before[host].received, due = crossing->received[host];

        EXPECT_THAT(received >= due && received <= (due > 0 ? due + due / 20 : MIB),
                    "host %d received %zu bytes, for %zu of data", host, received, due);
        EXPECT(after.looped - before[host].looped < MIB);
    }
}

static void expect_crossings(const char *placement, crossing_t crossing)
{
    while (strchr(placement, '0' + crossing.count))
        crossing.count++;
    crossing.hosts = hosts_make(crossing.count, AF_INET);
    run_world((int)strlen(placement), count_crossings, .argument = &crossing,
              .placement = placement, .hosts = crossing.hosts);
}

#define INTS(bytes) ((bytes) / sizeof(int32_t))

TEST(link, an_allreduce_on_two_hosts_sends_the_data_once_each_way)
{
    expect_crossings("0011", (crossing_t){.call = {TUTTI_ALLREDUCE, INTS(16 * MIB)},
                                          .received = {16 * MIB, 16 * MIB}});
}

TEST(link, an_allreduce_on_three_unequal_hosts_sends_four_thirds)
{
    expect_crossings("0120121", (crossing_t){.call = {TUTTI_ALLREDUCE, INTS(12 * MIB)},
                                             .received = {16 * MIB, 16 * MIB, 16 * MIB}});
}

TEST(link, an_allgather_brings_each_block_to_a_host_once)
{
    expect_crossings("01101", (crossing_t){.call = {TUTTI_ALLGATHER, INTS(4 * MIB)},
                                           .received = {12 * MIB, 8 * MIB}});
}

TEST(link, a_reduce_scatter_brings_a_host_one_sum_for_each_of_its_ranks)
{
    expect_crossings("01101", (crossing_t){.call = {TUTTI_REDUCE_SCATTER, INTS(4 * MIB)},
                                           .received = {8 * MIB, 12 * MIB}});
}

TEST(link, a_bcast_crosses_once)
{
    expect_crossings("01101", (crossing_t){.call = {TUTTI_BCAST, INTS(8 * MIB), .root = 4},
                                           .received = {8 * MIB, 0}});
}

TEST(link, a_bcast_comes_to_each_of_many_hosts_once)
{
    expect_crossings("0123443210",
                     (crossing_t){.call = {TUTTI_BCAST, INTS(8 * MIB), .root = 6},
                                  .received = {8 * MIB, 8 * MIB, 8 * MIB, 0, 8 * MIB}});
}
