/* Memory and descriptors stay within their bounds. */
#include <unistd.h>

#include "harness/exercise.h"
#include "team/team.h"

#define MIB ((size_t)1 << 20)

static _Thread_local size_t allocations;

#if !SANITIZED
/* glibc lets a program stand in front of its allocator. */
void *real_malloc(size_t bytes) __asm__("__libc_malloc");
void *real_calloc(size_t count, size_t bytes) __asm__("__libc_calloc");
void *real_realloc(void *memory, size_t bytes) __asm__("__libc_realloc");

void *malloc(size_t size)
{
    allocations++;
    return real_malloc(size);
}

void *calloc(size_t nmemb, size_t size)
{
    allocations++;
    return real_calloc(nmemb, size);
}

void *realloc(void *ptr, size_t size)
{
    allocations++;
    return real_realloc(ptr, size);
}
#endif

WITHOUT_MALLOC_CACHE;

static void skip_if_sanitized(void)
{
    if (SANITIZED)
        test_skip("the sanitizer has its own allocator");
}

static void repeat(int rank, int size, void *argument)
{
    (void)size;
    (void)argument;
    for (int i = 0; i < 2 * COLLECTIVE_KINDS; i++) {
        drill_t drill = drill_make(tutti_world(), (exercise_t){.collective = nth_collective(i / 2),
                                                               .count = i % 2 ? 100000 : 3});
        tutti_request_t *request;

        /* Away from the root, an empty block makes the long call the same as the short one. */
        bool is_new = i % 2 == 0 || drill.call.count > 0 || rank == drill.call.root ||
                      !tutti_has_root_counts(tutti_collective_info(drill.call.collective));

        for (int round = 0; round < 5; round++) {
            allocations = 0;
            if (rank == round - 1)
                usleep(4000); /* the others go to sleep */
            EXPECT_OK(tutti_call(tutti_world(), &drill.call));
            EXPECT_OK(tutti_post(tutti_world(), &drill.call, &request));
            EXPECT_OK(tutti_request_wait(request));
            EXPECT_OK(tutti_request_free(request));
            EXPECT_THAT((allocations > 0) == (round == 0 && is_new) || i == 1,
                        "%s made %zu allocations in round %d",
                        tutti_collective_name(drill.call.collective), allocations, round);
        }
        drill_free(&drill);
    }
}

TEST(resources, a_repeated_call_allocates_nothing)
{
    skip_if_sanitized();
    run_world(3, repeat);
}

static void stream(int rank, int size, void *argument)
{
    enum { MESSAGES = 100 };

    (void)size;
    (void)argument;
    for (int i = 0; rank == 0 && i < MESSAGES; i++)
        EXPECT_OK(tutti_send(tutti_world(), &i, 1, TUTTI_INT32, 1, 0));
    ranks_meet();
    allocations = 0;
    for (int i = 0, got; rank == 1 && i < MESSAGES; i++) {
        EXPECT_OK(tutti_recv(tutti_world(), &got, 1, TUTTI_INT32, 0, 0));
        EXPECT_EQUAL(got, i);
    }
    EXPECT_EQUAL(allocations, 0);
}

TEST(resources, a_receiver_that_lags_its_sender_allocates_nothing)
{
    skip_if_sanitized();
    run_world(2, stream);
}

static size_t shared_bytes(void)
{
    size_t total = 0;

    for (char *rest = read_file("/proc/self/maps"), *line; (line = strsep(&rest, "\n"));) {
        char *dash;
        size_t start = strtoul(line, &dash, 16);

        if (strstr(line, "memfd:tutti"))
            total += strtoul(dash + 1, NULL, 16) - start;
    }
    return total;
}

static void stay_bounded(int rank, int size, void *argument)
{
    size_t count = *(size_t *)argument / sizeof(int32_t);

    (void)rank;
    exercise(tutti_world(), (exercise_t){TUTTI_ALLREDUCE, count, .in_place = true});
    exercise(tutti_world(), (exercise_t){TUTTI_ALLTOALL, count / (size_t)size, .in_place = true});
    exercise(tutti_world(), (exercise_t){.collective = TUTTI_REDUCE_SCATTER, count / (size_t)size});
    EXPECT(shared_bytes() > 0 && shared_bytes() <= 8 * MIB * (size_t)size);
    EXPECT(team_of(tutti_world())
               ->engine.interpreter.memory->contexts.host.workspaces[WORKSPACE_SCRATCH]
               .bytes > 0);
    EXPECT(team_of(tutti_world())
               ->engine.interpreter.memory->contexts.host.workspaces[WORKSPACE_SCRATCH]
               .bytes <= team_of(tutti_world())->target.scratch_bytes);
}

TEST(resources, shared_memory_and_scratch_are_bounded)
{
    const char *tune = "TUTTI_TUNE=alltoall:@bruck#reduce_scatter:@ring#allreduce:@rabenseifner";

    run_world(3, stay_bounded, .argument = &(size_t){24 * MIB}, .environment = STRINGS(tune));
    run_world(24, stay_bounded, .argument = &(size_t){MIB / 2},
              .environment = STRINGS(tune, "TUTTI_SCRATCH_SIZE=64k"));
}

/* malloc rounds each cached program's blocks as the heap's holes happen to lie, by about 1 KiB in
 * all. One that the cache has lost stays in the count. */
static size_t heap_without_cache(void)
{
    team_t *world = team_of(tutti_world());

    engine_lock(&world->engine);
    cache_clear(&world->cache);
    engine_unlock(&world->engine);
    return heap_in_use();
}

static void expect_flat(void (*work)(int step), int steps)
{
    size_t heap = 0;
    int descriptors = 0, mappings = 0;

    for (int step = 0; step < steps; step++) {
        if (step == steps / 5) {
            descriptors = count_descriptors();
            mappings = count_mappings("memfd");
            heap = heap_without_cache();
        }
        work(step);
    }
    /* Less than the smallest block for each of 80 steps. */
    EXPECT_THAT(heap_without_cache() < heap + 1024, "the heap grew from %zu to %zu", heap,
                heap_in_use());
    EXPECT_EQUAL(count_descriptors(), descriptors);
    EXPECT_EQUAL(count_mappings("memfd"), mappings);
    ranks_meet(); /* a rank that leaves takes its connections along */
}

/* Every tenth has a count of its own, which the cache must forget again. */
static void small_call(int step)
{
    static char data[4096];

    EXPECT_OK(tutti_allreduce(tutti_world(), data, data, step % 10 ? 8 : (size_t)step / 10 % 4096,
                              TUTTI_UINT8, TUTTI_MAX));
}

/* The parent passes too, since a split leaves it some spare buffers for messages. */
static void passing_teams(int step)
{
    int rank = tutti_team_rank(tutti_world());
    tutti_team_t *parent, *team;
    tutti_id_t id;

    if (rank == 0)
        EXPECT_OK(tutti_id_create(&id));
    EXPECT_OK(tutti_bcast(tutti_world(), &id, sizeof id, TUTTI_UINT8, 0));
    EXPECT_OK(tutti_team_create(NULL, &id, rank, tutti_team_size(tutti_world()), &parent));
    EXPECT_OK(tutti_team_split(parent, 0, step, &team));
    exercise(team, (exercise_t){.collective = TUTTI_ALLGATHERV, .count = 100});
    EXPECT_OK(tutti_team_destroy(team));
    EXPECT_OK(tutti_team_destroy(parent));
}

static void many_calls(int rank, int size, void *argument)
{
    (void)rank;
    (void)size;
    (void)argument;
    expect_flat(small_call, 20000);
}

static void many_teams(int rank, int size, void *argument)
{
    (void)rank;
    (void)size;
    (void)argument;
    expect_flat(passing_teams, 100);
}

TEST(resources, small_calls_leave_memory_flat)
{
    skip_if_sanitized();
    run_world(2, many_calls, .deadline = 600);
}

TEST(resources, teams_that_come_and_go_leave_nothing)
{
    run_world(3, many_teams, .deadline = 300);
}
