/* The harness itself: a job that goes wrong must fail its test. */
#include <pthread.h>
#include <signal.h>
#include <unistd.h>

#include "harness/harness.h"

#define THIS_SUITE (BUILD_DIR "/tests/unit/harness")

static void greet(int rank, int size, void *argument)
{
    (void)argument;
    EXPECT_TEXT(getenv("TUTTI_RANK"), scratch_text("%d", rank));
    printf("%s from %d of %d\n", getenv("GREETING"), rank, size);
    ranks_meet();
    if (rank == 1)
        raise(SIGKILL);
}

TEST(harness, keeps_each_ranks_output_and_end)
{
    const outcome_t *ranks =
        run_ranks(3, greet, .environment = STRINGS("GREETING=hello"), .may_die = 1 << 1);

    EXPECT_EQUAL(ranks[1].status, 128 + SIGKILL);
    EXPECT_TEXT(ranks[2].out, "hello from 2 of 3\n");
}

static void go_wrong(int rank, int size, void *how)
{
    printf("rank %d of %d was here\n", rank, size);
    if (rank == 0)
        return;
    EXPECT(strcmp(how, "expect") != 0);
    assert_string_not_equal(how, "assert");
    if (strcmp(how, "crash") == 0)
        raise(SIGSEGV);
    if (strcmp(how, "hang") == 0)
        pause();
}

/* Runs a job whose rank 1 goes wrong in the way that FAULT names, if any. */
TEST(harness, runs_a_job)
{
    const char *how = getenv("FAULT") ?: "none";
    double deadline = strcmp(how, "hang") == 0 ? 0.1 : 0;

    EXPECT_CONTAINS(run_ranks(2, go_wrong, (void *)how, .deadline = deadline)[1].out, "was here");
}

static void fails_the_test(const void *how)
{
    outcome_t suite = run_command(STRINGS(THIS_SUITE, "*.runs_a_job"),
                                  .environment = STRINGS(scratch_text("FAULT=%s", (char *)how)));

    EXPECT_EXIT(suite, 1);
    EXPECT_CONTAINS(suite.out, "0 passed, 1 failed");
    EXPECT_CONTAINS(suite.err, "---- rank 1");
}

TEST_GENERATOR(for_each_fault)
{
    for (const char *const *how = STRINGS("expect", "assert", "crash", "hang"); *how; how++)
        test_add(fails_the_test, *how, "harness.a_faulty_rank_fails_the_test/%s", *how);
}

TEST(harness, filters_include_and_exclude)
{
    EXPECT_TEXT(run_command(STRINGS(THIS_SUITE, "--list", "*/crash:*/hang:*_job-*g:x")).out,
                "harness.runs_a_job\nharness.a_faulty_rank_fails_the_test/crash\n");
}

TEST(harness, passes_input_to_a_command)
{
    EXPECT_TEXT(run_command(STRINGS("cat"), .input = "some text").out, "some text");
    EXPECT_CONTAINS(run_tutti("version").out, tutti_version());
}

TEST(harness, counts_what_the_process_holds)
{
    int descriptors = count_descriptors(), mappings = count_mappings("");
    FILE *file = fopen(scratch_file("held", "text"), "re");

    EXPECT_EQUAL(count_descriptors(), descriptors + 1);
    fclose(file);
    scratch_shared(1);
    EXPECT(count_mappings("") > mappings);
    EXPECT(resident_bytes() > 0 && count_threads() > 0);
}

static void *wait_for_the_count(void *barrier)
{
    pthread_barrier_wait(barrier);
    return NULL;
}

PROCESS_TEST(harness, counts_a_thread_until_it_is_joined_and_no_longer)
{
    pthread_barrier_t barrier;

    pthread_barrier_init(&barrier, NULL, 2);
    for (int round = 0; round < 2000; round++) {
        pthread_t thread;

        EXPECT_EQUAL(pthread_create(&thread, NULL, wait_for_the_count, &barrier), 0);

        int threads = count_threads();
        pthread_barrier_wait(&barrier);
        pthread_join(thread, NULL);
        EXPECT_EQUAL(count_threads(), threads - 1);
    }
    pthread_barrier_destroy(&barrier);
}
