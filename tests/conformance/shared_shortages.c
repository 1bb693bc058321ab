/* Shared memory that a rank has no room for. */
#include <dlfcn.h>
#include <sys/resource.h>

#include "shared_memory.h"
#include "team/team.h"

static void run_short(int rank, int size, void *unused)
{
    static const size_t too_much[] = {SIZE_MAX, (size_t)1 << 46, 8 * MIB};
    void *memory;

    (void)unused;
    if (rank == 1)
        EXPECT(setrlimit(RLIMIT_FSIZE, &(struct rlimit){6 * MIB, 6 * MIB}) == 0);
    for (size_t i = 0; i < COUNT_OF(too_much); i++) {
        EXPECT_ERROR(tutti_mem_alloc(tutti_world(), rank == 1 ? too_much[i] : MIB, &memory),
                     TUTTI_ERR_NO_MEMORY, "failed on rank 1: cannot allocate");
        EXPECT(!memory && count_mappings(FILE_NAME) == 0);
    }
    memory = allocate(tutti_world(), bytes_for(size));
    sum_in_place(tutti_world(), memory, true);
    EXPECT_OK(tutti_mem_free(tutti_world(), memory));
}

TEST(shared, fails_on_all_ranks_when_one_is_short_of_memory)
{
    run_world(3, run_short);
}

const char *const *_Atomic fake_files;

__attribute__((visibility("default"))) FILE *fopen(const char *filename, const char *modes)
{
    FILE *(*real)(const char *, const char *) = dlsym(RTLD_NEXT, "fopen");
    const char *const *files = fake_files;

    for (const char *const *file = files; file && *file; file += 2) {
        if (strcmp(file[0], filename) != 0)
            continue;
        if (file == files && file[2] && strcmp(file[2], filename) == 0)
            fake_files = files + 2;
        return fmemopen((char *)file[1], strlen(file[1]), "r");
    }
    return files && strstr(filename, "cgroup") ? NULL : real(filename, modes);
}

/* The files leave rank 1 room for 20 MiB, and not for 36. */
static void meet_a_limit(int rank, int size, void *files)
{
    char *memory;

    (void)size;
    fake_files = rank == 1 ? files : NULL;
    EXPECT_ERROR(tutti_mem_alloc(tutti_world(), 36 * MIB, (void **)&memory), TUTTI_ERR_NO_MEMORY,
                 "failed on rank 1: cannot allocate");
    EXPECT(!memory && count_mappings(FILE_NAME) == 0);
    fake_files = rank == 1 ? files : NULL;
    memory = allocate(tutti_world(), 20 * MIB);
    fake_files = NULL;
    sum_in_place(tutti_world(), memory + 16 * MIB - 64 * KIB, true);
    EXPECT_OK(tutti_mem_free(tutti_world(), memory));
}

#define AMPLE_HOST "/proc/meminfo", "MemAvailable: 1000000 kB\nSwapFree: 0 kB\n"

TEST(shared, gives_up_when_others_take_the_memory_meanwhile)
{
    run_world(2, meet_a_limit,
              .argument = (void *)STRINGS(AMPLE_HOST, "/proc/meminfo", "MemAvailable: 8192 kB\n"));
}

TEST(shared, keeps_within_a_cgroup)
{
    const char *const *versions[] = {
        STRINGS(AMPLE_HOST, "/proc/self/cgroup", "0::/job/step\n",
                "/sys/fs/cgroup/job/step/memory.max", "max\n", "/sys/fs/cgroup/job/memory.max",
                "64000000\n", "/sys/fs/cgroup/job/memory.current", "60000000\n",
                "/sys/fs/cgroup/job/memory.stat",
                "file 50000000\ninactive_file 10000000\nactive_file 10000000\n"),
        STRINGS(AMPLE_HOST, "/proc/self/cgroup", "5:cpu,cpuacct:/\n4:memory:/docker/1\n",
                "/sys/fs/cgroup/memory/memory.limit_in_bytes", "64000000\n",
                "/sys/fs/cgroup/memory/memory.usage_in_bytes", "60000000\n",
                "/sys/fs/cgroup/memory/memory.stat",
                "inactive_file 1\ntotal_inactive_file 20000000\n")};

    for (size_t i = 0; i < COUNT_OF(versions); i++)
        run_world(2, meet_a_limit, .argument = (void *)versions[i]);
}

/* In place, this algorithm lends a copy of the buffer. */
static void sum_without_shared_scratch(int rank, int size, void *unused)
{
    void *memory = allocate(tutti_world(), bytes_for(size));

    (void)unused;
    if (rank == 1)
        EXPECT(setrlimit(RLIMIT_FSIZE, &(struct rlimit){4 * KIB, 4 * KIB}) == 0);
    team_of(tutti_world())->target.streaming_bytes = 0; /* as if no call fitted a cache */
    for (int turn = 0; turn < 2; turn++)
        exercise_in(tutti_world(), memory, (exercise_t){TUTTI_ALLREDUCE, FLOATS, .in_place = true});
    EXPECT(imports(tutti_world()) > 0);
    EXPECT_OK(tutti_mem_free(tutti_world(), memory));
}

TEST(shared, a_call_goes_on_where_one_rank_can_have_no_shared_scratch)
{
    run_world(3, sum_without_shared_scratch,
              .environment = STRINGS("TUTTI_TUNE=allreduce:@one_shot"));
}
