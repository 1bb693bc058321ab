/* TUTTI_STATS: what each process appends at its exit. tests/cli/stats.c has the reader's side. */
#include <jansson.h>
#include <pthread.h>
#include <sched.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "harness/harness.h"

enum { MOST_LINES = 64, NAP_MICROSECONDS = 20000 };

static const char *stats_path(void)
{
    return scratch_text("%s/stats.jsonl", scratch_directory());
}

#define WITH_STATS(...)                                                                            \
    .environment = STRINGS(scratch_text("TUTTI_STATS=%s", stats_path()), ##__VA_ARGS__)

/* Splits the file, which must have that many lines, each of them whole. */
static const char **lines_of(const char *path, int count)
{
    const char **lines = scratch_memory((MOST_LINES + 1) * sizeof *lines);
    char *text = read_file(path);
    int found = 0;

    for (char *end; found <= MOST_LINES && (end = strchr(text, '\n')); text = end + 1) {
        *end = '\0';
        lines[found++] = text;
    }
    EXPECT_TEXT(text, "");
    EXPECT_EQUAL(found, count);
    return lines;
}

/* A member of a line, as JSON. `inner` may be NULL. */
static const char *member(const char *line, const char *key, const char *inner)
{
    json_t *object = json_loads(line, 0, NULL), *value = json_object_get(object, key);
    char *dumped = json_dumps(inner ? json_object_get(value, inner) : value,
                              JSON_COMPACT | JSON_ENCODE_ANY | JSON_SORT_KEYS);
    const char *text = scratch_text("%s", dumped ?: "");

    free(dumped);
    json_decref(object);
    EXPECT_THAT(*text, "there is no %s %s in %s", key, inner ?: "", line);
    return text;
}

static double figure(const char *line, const char *key, const char *inner)
{
    return strtod(member(line, key, inner), NULL);
}

/* The lines of a job of that size, by rank. */
static const char **lines_by_rank(int size)
{
    const char **lines = lines_of(stats_path(), size);
    const char **sorted = scratch_memory((size_t)size * sizeof *sorted);

    for (int i = 0; i < size; i++) {
        int rank = (int)figure(lines[i], "rank", NULL);

        EXPECT(rank >= 0 && rank < size && !sorted[rank]);
        sorted[rank] = lines[i];
    }
    return sorted;
}

static void expect_served(int size, const char *served)
{
    const char **lines = lines_by_rank(size);

    for (int rank = 0; rank < size; rank++)
        EXPECT_TEXT(member(lines[rank], "served", NULL), served);
}

static void sum(tutti_team_t *team, int times)
{
    for (int64_t value = 0; times-- > 0;)
        EXPECT_OK(tutti_allreduce(team, &value, &value, 1, TUTTI_INT64, TUTTI_SUM));
}

static void sum_twelve_times(int rank, int size, void *argument)
{
    (void)rank, (void)size, (void)argument;
    sum(tutti_world(), 12);
}

static tutti_team_t *team_of_one(const tutti_config_t *config)
{
    tutti_team_t *team;
    tutti_id_t id;

    EXPECT_OK(tutti_id_create(&id));
    EXPECT_OK(tutti_team_create(config, &id, 0, 1, &team));
    return team;
}

/* ---- What is counted ---- */

TEST(stats, each_rank_appends_one_line)
{
    const outcome_t *outcomes = run_world(3, sum_twelve_times, WITH_STATS());
    const char **lines = lines_by_rank(3);

    for (int rank = 0; rank < 3; rank++) {
        EXPECT_CONTAINS(
            lines[rank],
            scratch_text("{\"rank\":%d,\"served\":{\"allreduce\":12},\"passed_on\":{},", rank));
        EXPECT_TEXT(member(lines[rank], "bytes", NULL), "{\"allreduce\":96}");
        EXPECT_TEXT(member(lines[rank], "size", NULL), "3");
        EXPECT_TEXT(member(lines[rank], "job", NULL), member(lines[0], "job", NULL));
        EXPECT_TEXT(outcomes[rank].err, "");
    }
}

static void call_in_every_way(int rank, int size, void *argument)
{
    tutti_team_t *world = tutti_world();
    int32_t values[8] = {0};
    tutti_call_t call = {sizeof call, TUTTI_BCAST, TUTTI_INT32, .dst = values, .count = 2};
    tutti_request_t *request;

    (void)argument;
    EXPECT_OK(tutti_call(world, &call));
    EXPECT_OK(tutti_post(world, &call, &request));
    EXPECT_OK(tutti_team_synchronize(world));
    EXPECT_OK(tutti_request_free(request));
    EXPECT_OK(tutti_request_create(world, &call, &request));
    for (int i = 0; i < 3; i++)
        EXPECT_OK(tutti_request_start(request) ?: tutti_request_wait(request));
    EXPECT_OK(tutti_request_run(request, 20));
    EXPECT_OK(tutti_request_free(request));
    EXPECT_OK(tutti_request_create(world, &call, &request)); /* and never started */
    EXPECT_OK(tutti_request_free(request));
    EXPECT_STATUS(tutti_bcast(world, values, 1, TUTTI_INT32, size), TUTTI_ERR_INVALID);
    EXPECT_OK(tutti_send(world, values, 3, TUTTI_INT32, 1 - rank, 0));
    EXPECT_OK(tutti_recv(world, values, 8, TUTTI_INT32, TUTTI_ANY_PEER, 0));
    EXPECT_OK(tutti_allgather(world, values + rank, values, 1, TUTTI_INT32));
    EXPECT_OK(tutti_barrier(world));
}

static void every_way_counts(const void *setting)
{
    run_world(2, call_in_every_way, WITH_STATS(setting));
    expect_served(2, "{\"allgather\":1,\"barrier\":1,\"bcast\":6,\"recv\":1,\"send\":1}");
    EXPECT_TEXT(member(lines_by_rank(2)[1], "bytes", NULL),
                "{\"allgather\":8,\"barrier\":0,\"bcast\":48,\"recv\":12,\"send\":12}");
}

TEST_GENERATOR(add_ways)
{
    test_add(every_way_counts, "TUTTI_TLS=self,shm", "stats.every_start_counts_once");
    test_add(every_way_counts, "TUTTI_TLS=self,tcp", "stats.every_start_counts_once_over_tcp");
    test_add(every_way_counts, "TUTTI_PROGRESS_THREAD=y", "stats.the_progress_thread_adds_none");
    test_add(every_way_counts, "TUTTI_CHECK=strict", "stats.a_strict_check_adds_none");
}

static void leave_gaps(int rank, int size, void *argument)
{
    tutti_team_t *world = tutti_world();
    int16_t src[32] = {0}, dst[32];
    const size_t offsets[] = {0, 20}, counts[] = {1, 3}, theirs[] = {counts[rank], counts[rank]};

    (void)size, (void)argument;
    EXPECT_OK(tutti_call(world, &(tutti_call_t){sizeof(tutti_call_t), TUTTI_ALLGATHER, TUTTI_INT16,
                                                .src = src, .dst = dst, .count = 3,
                                                .dst_offsets = offsets}));
    EXPECT_OK(tutti_allgatherv(world, src, dst, counts, offsets, TUTTI_INT16));
    EXPECT_OK(tutti_alltoallv(world, src, counts, offsets, dst, theirs, offsets, TUTTI_INT16));
    EXPECT_OK(tutti_gather(world, src, dst, 5, TUTTI_INT16, 1));
}

TEST(stats, bytes_are_those_of_the_larger_buffer_without_its_gaps)
{
    run_world(2, leave_gaps, WITH_STATS());
    EXPECT_TEXT(member(lines_by_rank(2)[0], "bytes", NULL),
                "{\"allgather\":12,\"allgatherv\":8,\"alltoallv\":8,\"gather\":10}");
    EXPECT_TEXT(member(lines_by_rank(2)[1], "bytes", NULL),
                "{\"allgather\":12,\"allgatherv\":8,\"alltoallv\":12,\"gather\":20}");
}

/* Large calls hold votes and trials. */
static void use_the_runtimes_own_calls(int rank, int size, void *argument)
{
    enum { BYTES = 1 << 20 };
    tutti_team_t *part;
    void *shared;

    (void)size, (void)argument;
    EXPECT_OK(tutti_mem_alloc(tutti_world(), BYTES, &shared));
    EXPECT_OK(tutti_allreduce(tutti_world(), shared, shared, BYTES, TUTTI_INT8, TUTTI_SUM));
    for (int i = 0; i < 12; i++)
        EXPECT_OK(tutti_bcast(tutti_world(), scratch_memory(BYTES), BYTES, TUTTI_INT8, 0));
    EXPECT_OK(tutti_mem_free(NULL, shared));
    for (int i = 0; i < 8; i++) { /* enough for a team's memory to be used again */
        EXPECT_OK(tutti_team_split(tutti_world(), 0, -rank, &part));
        sum(part, 2);
        EXPECT_OK(tutti_team_destroy(part));
    }
    EXPECT_EQUAL(tutti_stats_ignore(true), false);
    sum(tutti_world(), 5);
    EXPECT_EQUAL(tutti_stats_ignore(false), true);
}

TEST(stats, counts_destroyed_teams_and_not_the_runtimes_own_calls)
{
    run_world(2, use_the_runtimes_own_calls, WITH_STATS());
    expect_served(2, "{\"allreduce\":17,\"bcast\":12}");
}

static void post_another(tutti_status_t status, void *request)
{
    (void)status;
    EXPECT_OK(tutti_post(tutti_world(), &(tutti_call_t){.size = sizeof(tutti_call_t)}, request));
}

static void call_back_while_ignored(int rank, int size, void *argument)
{
    tutti_request_t *request;

    (void)rank, (void)size, (void)argument;
    tutti_stats_ignore(true);
    EXPECT_OK(tutti_call(tutti_world(), &(tutti_call_t){.size = sizeof(tutti_call_t),
                                                        .callback = post_another,
                                                        .context = &request}));
    EXPECT_OK(tutti_request_wait(request) ?: tutti_request_free(request));
    sum(tutti_world(), 1);
}

TEST(stats, what_a_callback_starts_is_the_programs)
{
    run_world(1, call_back_while_ignored, WITH_STATS());
    expect_served(1, "{\"barrier\":1}");
}

enum { THREADS = 4, CALLS_OF_THREAD = 500 };

static void *sum_and_pass_on(void *team)
{
    for (int i = 0; i < CALLS_OF_THREAD; i++) {
        sum(team, 1);
        EXPECT_OK(tutti_stats_pass_on("ibarrier"));
    }
    return NULL;
}

static void use_threads(int rank, int size, void *argument)
{
    pthread_t threads[THREADS];
    tutti_team_t *teams[2] = {tutti_world(), team_of_one(NULL)};

    (void)rank, (void)size, (void)argument;
    for (int i = 0; i < THREADS; i++)
        EXPECT_EQUAL(pthread_create(&threads[i], NULL, sum_and_pass_on, teams[i % 2]), 0);
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    EXPECT_OK(tutti_team_destroy(teams[1]));
}

TEST(stats, threads_lose_no_count)
{
    run_world(2, use_threads, WITH_STATS());
    expect_served(2, "{\"allreduce\":2000}");
    EXPECT_TEXT(member(lines_by_rank(2)[0], "passed_on", NULL), "{\"ibarrier\":2000}");
}

static void only_pass_on(int rank, int size, void *argument)
{
    (void)rank, (void)size, (void)argument;
    EXPECT_OK(tutti_stats_pass_on("iallreduce"));
    EXPECT_OK(tutti_stats_pass_on("a \"name\"\n"));
    EXPECT_OK(tutti_stats_pass_on(scratch_text("iallreduce")));
    EXPECT_ERROR(tutti_stats_pass_on(NULL), TUTTI_ERR_INVALID, "the name is NULL");
    EXPECT_STATUS(tutti_stats_pass_on("\xff"),
                  getenv("TUTTI_STATS") ? TUTTI_ERR_INVALID : TUTTI_OK);
}

TEST(stats, calls_that_are_passed_on_need_no_team)
{
    run_ranks(1, only_pass_on);
    run_ranks(2, only_pass_on, WITH_STATS());
    expect_served(2, "{}");
    EXPECT_TEXT(member(lines_by_rank(2)[1], "passed_on", NULL),
                "{\"a \\\"name\\\"\\n\":1,\"iallreduce\":2}");
}

/* ---- Time ---- */

typedef enum {
    BY_BLOCKING,
    BY_SHORT_WAITS,
    BY_TESTS,
    BY_RARE_TESTS,
    BY_SYNCHRONIZE,
    BY_THREAD,
    NOT_AT_ALL
} waiting_t;

/* Rank 1 starts each call a nap after rank 0. */
static void wait_for_a_late_rank(int rank, int size, void *argument)
{
    waiting_t way = *(const waiting_t *)argument;
    tutti_call_t call = {.size = sizeof call, .collective = TUTTI_BARRIER};
    tutti_request_t *request = NULL;

    (void)size;
    if (rank == 0)
        EXPECT_OK(tutti_post(tutti_world(), &call, &request));
    ranks_meet();
    if (rank == 1) {
        usleep(5 * NAP_MICROSECONDS);
        EXPECT_OK(tutti_post(tutti_world(), &call, &request));
    }
    if (way == BY_THREAD || way == NOT_AT_ALL)
        ranks_meet();
    if (way == BY_SYNCHRONIZE)
        EXPECT_OK(tutti_team_synchronize(tutti_world()));
    while (way == BY_SHORT_WAITS && tutti_request_wait_for(request, 0.005) == TUTTI_IN_PROGRESS)
        continue;
    while (way == BY_RARE_TESTS && tutti_request_test(request) == TUTTI_IN_PROGRESS)
        usleep(1000);
    while (way == BY_TESTS && tutti_request_test(request) == TUTTI_IN_PROGRESS)
        continue;
    EXPECT_OK(tutti_request_wait(request) ?: tutti_request_free(request));
}

/* No bound here is on speed: each compares two parts of one stretch of time. */
static void waiting_counts(const void *argument)
{
    waiting_t way = (waiting_t)(uintptr_t)argument;

    run_world(2, wait_for_a_late_rank, &way,
              WITH_STATS(way == BY_THREAD ? "TUTTI_PROGRESS_THREAD=y" : NULL));

    const char *line = lines_by_rank(2)[0];
    double waiting = figure(line, "waiting_s", "barrier"),
           elapsed = figure(line, "elapsed_s", NULL);
    double moving = figure(line, "moving_s", "barrier");

    EXPECT(elapsed > 4e-6 * NAP_MICROSECONDS && waiting + moving <= elapsed * 1.001);
    if (way == NOT_AT_ALL) {
        double paused = figure(line, "long_pauses", "total_s") + figure(line, "run_delay_s", NULL);

        EXPECT_THAT(waiting + moving < elapsed - 4e-6 * NAP_MICROSECONDS, "%s", line);
        EXPECT_THAT(paused > 4e-6 * NAP_MICROSECONDS, "%s", line);
        return;
    }
    EXPECT_THAT(waiting > moving && waiting > elapsed / 10, "%s", line);
    EXPECT_TEXT(member(line, "long_waits", "count"), "1");
}

TEST_GENERATOR(add_waits)
{
    test_add(waiting_counts, (void *)BY_BLOCKING, "stats.a_wait_is_waiting");
    test_add(waiting_counts, (void *)BY_SHORT_WAITS, "stats.short_waits_add_up_to_one");
    test_add(waiting_counts, (void *)BY_TESTS, "stats.a_loop_of_tests_is_waiting");
    test_add(waiting_counts, (void *)BY_RARE_TESTS, "stats.so_is_the_time_between_failed_tests");
    test_add(waiting_counts, (void *)BY_SYNCHRONIZE, "stats.synchronizing_is_waiting");
    test_add(waiting_counts, (void *)BY_THREAD, "stats.the_progress_thread_waits_for_the_program");
    test_add(waiting_counts, (void *)NOT_AT_ALL, "stats.work_beside_a_request_is_not_waiting");
}

static void pause_between_teams(int rank, int size, void *argument)
{
    tutti_team_t *other = team_of_one(NULL);

    (void)rank, (void)size, (void)argument;
    for (int i = 0; i < 3; i++) {
        sum(i == 1 ? other : tutti_world(), 1);
        usleep(NAP_MICROSECONDS);
    }
    EXPECT_OK(tutti_team_destroy(other));
}

TEST(stats, a_call_of_any_team_ends_a_pause)
{
    run_world(1, pause_between_teams, WITH_STATS());

    const char *line = lines_by_rank(1)[0];
    double pause = figure(line, "long_pauses", "longest_s"), nap = 0.9e-6 * NAP_MICROSECONDS;
    EXPECT_THAT(pause + figure(line, "run_delay_s", NULL) > nap &&
                    pause < figure(line, "elapsed_s", NULL) - nap,
                "%s", line);
}

static void *compute_beside(void *stop)
{
    while (!*(_Atomic bool *)stop)
        continue;
    return NULL;
}

static double seconds_on(clockid_t clock)
{
    struct timespec time;

    clock_gettime(clock, &time);
    return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

/* Between two calls it computes, on a core that it shares with three threads. */
static void pause_on_a_crowded_core(int rank, int size, void *argument)
{
    pthread_t threads[3];
    _Atomic bool stop = false;
    cpu_set_t one = {0};

    (void)rank, (void)size, (void)argument;
    CPU_SET(sched_getcpu(), &one);
    EXPECT_EQUAL(sched_setaffinity(0, sizeof one, &one), 0);
    for (int i = 0; i < 3; i++)
        EXPECT_EQUAL(pthread_create(&threads[i], NULL, compute_beside, &stop), 0);
    sum(tutti_world(), 1);
    for (double end = seconds_on(CLOCK_THREAD_CPUTIME_ID) + 0.03;
         seconds_on(CLOCK_THREAD_CPUTIME_ID) < end;)
        continue;
    sum(tutti_world(), 1);
    stop = true;
    for (int i = 0; i < 3; i++)
        pthread_join(threads[i], NULL);
}

TEST(stats, the_lack_of_a_core_is_no_part_of_a_pause)
{
    if (access("/proc/self/schedstat", R_OK) != 0)
        test_skip("this kernel does not say how long a thread lacks a core");
    run_world(1, pause_on_a_crowded_core, WITH_STATS());

    const char *line = lines_by_rank(1)[0];
    double pauses = figure(line, "long_pauses", "total_s"),
           delay = figure(line, "run_delay_s", NULL);
    EXPECT_THAT(pauses > 0 && delay > 0 &&
                    pauses + delay <= 1.001 * figure(line, "elapsed_s", NULL),
                "%s", line);
}

static void copy_a_lot(int rank, int size, void *argument)
{
    enum { BYTES = 8 << 20 };

    (void)rank, (void)size, (void)argument;
    EXPECT_OK(tutti_allgather(tutti_world(), scratch_memory(BYTES), scratch_memory(BYTES), BYTES,
                              TUTTI_INT8));
}

TEST(stats, a_rank_alone_only_moves_data)
{
    run_world(1, copy_a_lot, WITH_STATS());

    const char *line = lines_by_rank(1)[0];
    EXPECT(figure(line, "waiting_s", "allgather") == 0);
    EXPECT(figure(line, "moving_s", "allgather") > 0.99 * figure(line, "elapsed_s", NULL));
    EXPECT(figure(line, "elapsed_s", NULL) > 0);
}

/* ---- Which processes write, and as which rank ---- */

static void do_nothing(int rank, int size, void *argument)
{
    (void)rank, (void)size, (void)argument;
    EXPECT(tutti_version());
}

TEST(stats, a_process_without_a_team_writes_nothing)
{
    run_ranks(1, do_nothing, WITH_STATS());
    EXPECT(access(stats_path(), F_OK) != 0);
}

static void sum_at_the_exit(void)
{
    sum(tutti_world(), 4);
}

static void init_twice_and_never_finalize(int rank, int size, void *argument)
{
    (void)rank, (void)size, (void)argument;
    atexit(sum_at_the_exit);
    join_world();
    sum(tutti_world(), 1);
    leave_world();
    join_world();
    sum(tutti_world(), 2);
}

TEST(stats, one_line_covers_each_init_and_the_exit_handlers)
{
    run_ranks(2, init_twice_and_never_finalize, WITH_STATS());
    expect_served(2, "{\"allreduce\":7}");
}

static void leave_by_underscore_exit(int rank, int size, void *argument)
{
    (void)size, (void)argument;
    sum(tutti_world(), 3);
    tutti_before_exit();
    tutti_before_exit();
    if (rank == 0)
        _exit(0);
    exit(0);
}

TEST(stats, before_exit_writes_the_line_once)
{
    run_world(2, leave_by_underscore_exit, WITH_STATS());
    expect_served(2, "{\"allreduce\":3}");
}

static void fork_children(int rank, int size, void *argument)
{
    int status;

    (void)rank, (void)size, (void)argument;
    sum(tutti_world(), 5);
    EXPECT_OK(tutti_stats_pass_on("scan"));
    EXPECT_EQUAL(chdir("/"), 0);
    for (int makes_team = 0; makes_team < 2; makes_team++) {
        if (fork() == 0) {
            if (makes_team)
                sum(team_of_one(NULL), 2);
            exit(0);
        }
        EXPECT(wait(&status) > 0 && status == 0);
    }
}

static void go_to_scratch_and_fork(int rank, int size, void *argument)
{
    EXPECT_EQUAL(chdir(scratch_directory()), 0);
    join_world();
    fork_children(rank, size, argument);
    leave_world();
}

TEST(stats, a_forked_child_has_only_its_own_counts_and_a_chdir_moves_no_file)
{
    if (SANITIZED)
        test_skip("a sanitizer cannot start threads in a child of a process that has some");
    scratch_directory();
    run_ranks(1, go_to_scratch_and_fork, .environment = STRINGS("TUTTI_STATS=stats.jsonl"));

    const char **lines = lines_of(stats_path(), 2);
    EXPECT_CONTAINS(lines[0], "\"served\":{\"allreduce\":2},\"passed_on\":{},");
    EXPECT_CONTAINS(lines[1], "\"served\":{\"allreduce\":5},\"passed_on\":{\"scan\":1},");
}

static void differ(int rank, int size, void *argument)
{
    int32_t values[2] = {0};

    (void)size, (void)argument;
    join_world();
    sum(tutti_world(), 2);
    EXPECT_STATUS(
        tutti_allreduce(tutti_world(), values, values, (size_t)rank + 1, TUTTI_INT32, TUTTI_SUM),
        TUTTI_ERR_MISMATCH);
    exit(3);
}

TEST(stats, a_failed_job_writes_too)
{
    EXPECT_EQUAL(run_ranks(2, differ, WITH_STATS(), .may_die = 3)->status, 3);
    expect_served(2, "{\"allreduce\":3}");
    EXPECT_TEXT(member(lines_by_rank(2)[0], "bytes", NULL), "{\"allreduce\":16}");
}

static void make_a_team_of_one(int rank, int size, void *argument)
{
    (void)rank, (void)size, (void)argument;
    EXPECT_OK(tutti_team_destroy(team_of_one(NULL)));
}

#define NO_LAUNCHER "TUTTI_RANK", "TUTTI_SIZE", "TUTTI_ROOT"

TEST(stats, the_rank_is_the_launchers)
{
    static const char *const launchers[][2] = {{"RANK=5", "WORLD_SIZE=8"},
                                               {"SLURM_PROCID=5", "SLURM_STEP_NUM_TASKS=8"},
                                               {"OMPI_COMM_WORLD_RANK=5", "OMPI_COMM_WORLD_SIZE=8"},
                                               {"PMI_RANK=5", "PMI_SIZE=8"},
                                               {"TUTTI_RANK=5", "TUTTI_SIZE=8"}};

    for (int i = 0; i < 5; i++) {
        run_ranks(1, make_a_team_of_one, WITH_STATS(NO_LAUNCHER, launchers[i][0], launchers[i][1]));

        const char *line = lines_of(stats_path(), i + 1)[i];
        EXPECT_TEXT(member(line, "rank", NULL), "5");
        EXPECT_TEXT(member(line, "size", NULL), "8");
    }
}

/* Each rank makes as many calls as its rank in the larger team. */
static void make_teams_by_id(int rank, int size, void *id)
{
    tutti_team_t *alone = team_of_one(NULL), *team;

    if (rank == size - 1)
        EXPECT_OK(tutti_id_create(id));
    ranks_meet();
    EXPECT_OK(tutti_team_create(NULL, id, size - 1 - rank, size, &team));
    sum(alone, tutti_team_rank(team) + 1);
    EXPECT_OK(tutti_team_destroy(team) ?: tutti_team_destroy(alone));
}

TEST(stats, without_a_launcher_of_its_own_the_rank_is_that_in_the_largest_team)
{
    for (int under_slurm = 0; under_slurm < 2; under_slurm++) {
        unlink(stats_path());
        run_ranks(3, make_teams_by_id, scratch_shared(sizeof(tutti_id_t)),
                  WITH_STATS(NO_LAUNCHER, under_slurm ? "SLURM_PROCID=0" : NULL,
                             "SLURM_STEP_NUM_TASKS=1"));
        for (int rank = 0; rank < 3; rank++)
            EXPECT_EQUAL(figure(lines_by_rank(3)[rank], "served", "allreduce"), rank + 1);
    }
}

/* ---- The file ---- */

/* The lines are longer than a pipe's or stdio's buffer. */
static void pass_on_many_and_meet(int rank, int size, void *argument)
{
    (void)rank, (void)size, (void)argument;
    for (int i = 0; i < 1000; i++)
        EXPECT_OK(tutti_stats_pass_on(scratch_text("call number %d", i)));
    ranks_meet();
}

TEST(stats, lines_stay_whole_when_many_write_at_once)
{
    run_ranks(32, pass_on_many_and_meet, WITH_STATS());
    expect_served(32, "{}");
}

TEST(stats, a_line_that_was_cut_does_not_spoil_the_next)
{
    scratch_file("stats.jsonl", "{\"rank\":0,\"ser");
    run_world(1, sum_twelve_times, WITH_STATS());
    EXPECT_TEXT(member(lines_of(stats_path(), 2)[1], "served", NULL), "{\"allreduce\":12}");
}

static void name_files_in_configs(int rank, int size, void *argument)
{
    tutti_config_t config = TUTTI_CONFIG_INIT;

    (void)rank, (void)size, (void)argument;
    for (int i = 0; i < 3; i++) {
        config.settings = i == 0 ? STRINGS("stats=~/stats.jsonl") : STRINGS("stats=~/other");

        tutti_team_t *team = team_of_one(i == 1 ? NULL : &config);
        sum(team, 1);
        EXPECT_OK(tutti_team_destroy(team));
    }
}

TEST(stats, the_first_file_that_a_config_names_takes_all_later_teams)
{
    const outcome_t *outcome =
        run_ranks(1, name_files_in_configs,
                  .environment = STRINGS(scratch_text("HOME=%s", scratch_directory())));

    expect_served(1, "{\"allreduce\":3}");
    EXPECT_CONTAINS(outcome->err, "/other\", but a process writes one line, to the first file");
}

static void make_two_teams_and_say_so(int rank, int size, void *argument)
{
    make_a_team_of_one(rank, size, argument);
    fputs("made\n", stderr);
    make_a_team_of_one(rank, size, argument);
}

static const char *complaint_about(const char *path)
{
    const char *said = run_ranks(1, make_two_teams_and_say_so,
                                 .environment = STRINGS(scratch_text("TUTTI_STATS=%s", path)))
                           ->err;
    const char *warning = scratch_text("cannot append the statistics to \"%s\": ", path);

    EXPECT_CONTAINS(said, warning);
    EXPECT(!strstr(strstr(said, warning) + 1, warning));
    return said;
}

TEST(stats, a_file_that_cannot_be_written_draws_one_warning)
{
    const char *pipe = scratch_text("%s/pipe", scratch_directory());
    const char *advice = "; set TUTTI_STATS to a file that this process may write\n";

    EXPECT_CONTAINS(complaint_about(scratch_text("%s/no/file", scratch_directory())),
                    scratch_text("No such file or directory%smade\n", advice));
    EXPECT_CONTAINS(complaint_about(scratch_directory()),
                    scratch_text("Is a directory%smade\n", advice));
    EXPECT_CONTAINS(complaint_about("/dev/full"), "No space left");
    EXPECT_EQUAL(mkfifo(pipe, 0600), 0);
    complaint_about(pipe); /* it has no reader */
}
