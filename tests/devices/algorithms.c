/* Every registered algorithm, in every self-copy mode, in place and not, on device memory, in three
 * ways: lent on one host, staged over a network, and both. An ordinary run takes one way and one
 * team size for each algorithm and vendor, by a seed; TEST_EVERYTHING=y takes all, for some
 * minutes. */
#include "base/hash.h"
#include "buffers.h"
#include "harness/forcing.h"
#include "seed.h"

static const char *const modes[] = {"self_copy=mc", "self_copy=ec", "self_copy=loopback"};

/* With slots of 4 KiB and the least scratch, the last count takes several tiles of either size. */
static const size_t counts[] = {0, 1, 2, 13, 257, 6001};

typedef struct {
    const vendor_t *vendor;
    const tutti_algorithm_t *algorithm;
    int number;
} algorithm_case_t;

/* Over the three modes, each call runs declared, undeclared, and on memory of every kind. */
static buffer_memory_t memory_for(const vendor_t *vendor, int rank, int turn)
{
    uint64_t draw = hash_mix((uint64_t)turn, (uint64_t)rank);

    if (turn % 3 < 2)
        return on_device(vendor, turn % 3 == 0);
    return (buffer_memory_t){vendor, (tutti_residence_t)(draw >> 8 & 3),
                             (tutti_residence_t)(draw >> 16 & 3), false};
}

static void run_modes(int rank, int size, void *argument)
{
    const algorithm_case_t *subject = argument;

    for (int mode = 0; mode < 3; mode++) {
        const char *const *settings =
            STRINGS(forcing(subject->algorithm), modes[mode], "tl.shm.slot_size=4k",
                    "scratch_size=64k", "log_level=error");
        tutti_team_t *team = (mode + size) % 3 == 0
                                 ? join_on_device(subject->vendor, rank, settings)
                                 : join_beside_device(subject->vendor, rank, settings, 0);

        for (tutti_collective_t form = 0; tutti_collective_name(form); form++) {
            if (tutti_algorithm_refusal(subject->algorithm, form, size))
                continue;
            for (int i = 0, turn = mode; i < 2 * (int)COUNT_OF(counts); i++, turn++)
                exercise_at(team,
                            (exercise_t){form, counts[i / 2], turn % size, i % 2, (size_t)turn % 7,
                                         (uint32_t)turn},
                            memory_for(subject->vendor, rank, turn));
        }
        EXPECT_OK(tutti_finalize());
    }
}

enum { LENT, STAGED, BOTH, WAYS };

static void run_in_way(const algorithm_case_t *subject, int way, int size)
{
    const char *const *environments[WAYS] = {
        [STAGED] = STRINGS(CARDS, "TUTTI_TLS=self,wire", "TUTTI_TL_WIRE_SLOT_SIZE=4k"),
        [BOTH] = STRINGS(CARDS, "TUTTI_TLS=self,shm,wire", "TUTTI_TL_WIRE_SLOT_SIZE=4k")};

    run_ranks(size, run_modes, (void *)subject, environments[way], .deadline = 600,
              .placement = way == BOTH ? scratch_text("%.*s", size, "0011010122201") : NULL);
}

static void gives_right_results(const void *argument)
{
    static const int every_size[] = {1, 2, 3, 4, 5, 6, 7, 8, 13};
    static const int usual_sizes[WAYS][4] = {{2, 3, 4, 6}, {2, 2, 3, 4}, {3, 4, 4, 5}};
    const algorithm_case_t *subject = argument;

    require_devices(subject->vendor, 1);
    if (getenv("TEST_EVERYTHING")) {
        for (size_t i = 0; i < COUNT_OF(every_size); i++)
            for (int way = 0; way < (every_size[i] > 2 ? WAYS : BOTH); way++)
                run_in_way(subject, way, every_size[i]);
        return;
    }

    uint64_t seed = sample_seed();
    int way = (int)((seed + (uint64_t)subject->number) % WAYS);
    int size = usual_sizes[way][hash_mix(seed, (uint64_t)subject->number) % 4];

    if (tutti_algorithm_refusal(subject->algorithm, subject->algorithm->collective, size))
        size = 4;
    run_in_way(subject, way, size);
}

TEST_GENERATOR(add_algorithms)
{
    static algorithm_case_t subjects[256];
    algorithm_case_t *subject = subjects;

    for (const vendor_t *const *vendor = vendors; *vendor; vendor++) {
        const tutti_algorithm_t *algorithm;

        for (int i = 0; (algorithm = nth_algorithm(i)); i++, subject++) {
            EXPECT(subject < subjects + COUNT_OF(subjects));
            *subject = (algorithm_case_t){*vendor, algorithm, (int)(subject - subjects)};
            test_add(gives_right_results, subject, "%s_%s_%s.gives_right_results",
                     tutti_collective_name(subject->algorithm->collective),
                     subject->algorithm->component.name, (*vendor)->name);
        }
    }
}

static void run_layers(int rank, int size, void *vendor)
{
    tutti_team_t *team = join_on_device(
        vendor, rank, STRINGS("scratch_size=256k", "cls=hier,basic", "cl.hier.score=1000"));

    for (int i = 0; i < 2 * COLLECTIVE_KINDS; i++)
        exercise_at(team,
                    (exercise_t){nth_collective(i / 2), 40001, i % size, i % 2, 0, (uint32_t)i},
                    on_device(vendor, false));
    EXPECT(statistics_of(team).hits > 0);
    EXPECT_OK(tutti_finalize());
}

DEVICE_TEST(networks, lend_within_hosts_and_stage_between_them)
{
    run_ranks(4, run_layers, (void *)vendor, STRINGS("TUTTI_IFACE=lo"), .placement = "0011");
}

static void run_vendors(int rank, int size, void *argument)
{
    const vendor_t *vendor = vendors[rank % 2];
    tutti_team_t *team = join_on_device(vendor, rank, NULL);

    (void)argument;
    for (int i = 0; i < 2 * COLLECTIVE_KINDS; i++)
        exercise_at(team,
                    (exercise_t){nth_collective(i / 2), 40001, i % size, i % 2, 0, (uint32_t)i},
                    on_device(vendor, false));
    EXPECT_OK(tutti_finalize());
}

TEST(vendors, share_a_team)
{
    require_devices(vendor_of(TUTTI_MEMORY_CUDA), 1);
    require_devices(vendor_of(TUTTI_MEMORY_ZE), 1);
    run_ranks(3, run_vendors);
}

static void run_without_driver(int rank, int size, void *vendor)
{
    if (rank == 0) {
        join_world();
        exercise_all(tutti_world(), 40001);
        EXPECT_EQUAL(count_mappings("libcuda") + count_mappings("libze") + count_mappings("lazy_"),
                     0);
    } else {
        join_beside_device(vendor, rank, NULL, 0);
        for (int i = 0; i < 2 * COLLECTIVE_KINDS; i++)
            exercise_at(tutti_world(),
                        (exercise_t){nth_collective(i / 2), 40001, i % size, i % 2, 0, (uint32_t)i},
                        on_device(vendor, false));
    }
    leave_world();
}

DEVICE_TEST(hosts, open_no_driver_even_beside_ranks_on_devices)
{
    run_ranks(3, run_without_driver, (void *)vendor);
}
