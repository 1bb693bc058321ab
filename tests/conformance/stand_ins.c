/* The stand-in drivers catch the mistakes that other tests rely on them to catch. */
#include "subject.h"

#include <signal.h>
#include <sys/resource.h>

enum { BYTES = 256 };

typedef struct {
    const vendor_t *vendor;
    void (*commit)(const subject_t *subject, char *memory);
} mistake_t;

static void commit_mistake(int rank, int size, void *argument)
{
    const mistake_t *mistake = argument;
    subject_t subject = subject_on_device(mistake->vendor, TUTTI_KIND_EC, rank);

    (void)size;
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
    signal(SIGSEGV, SIG_DFL);
    mistake->commit(&subject, subject.vendor->allocate(TUTTI_RESIDENCE_DEVICE, BYTES));
    EXPECT_OK(drain(&subject));
}

static void expect_caught(mistake_t mistake, int signal, const char *words)
{
    const outcome_t *outcome = run_ranks(1, commit_mistake, &mistake, .may_die = 1);

    EXPECT_EXIT(*outcome, 128 + signal);
    EXPECT_CONTAINS(outcome->err, words);
}

static void launch_copy(const subject_t *subject, void *to, const void *from)
{
    EXPECT_OK(subject->ec->copy(subject->ec_context, to, from, BYTES / 2, 0));
}

static void dereference(const subject_t *subject, char *memory)
{
    (void)subject;
    *(volatile char *)memory = 1;
}

static void overrun(const subject_t *subject, char *memory)
{
    launch_copy(subject, memory + BYTES / 2 + 1, memory);
}

static void use_pageable_memory(const subject_t *subject, char *memory)
{
    launch_copy(subject, memory, scratch_memory(BYTES));
}

static void free_too_early(const subject_t *subject, char *memory)
{
    launch_copy(subject, memory + BYTES / 2, memory);
    subject->vendor->release(memory);
}

static void use_after_free(const subject_t *subject, char *memory)
{
    subject->vendor->release(memory);
    launch_copy(subject, memory + BYTES / 2, memory);
}

DEVICE_TEST(stand_in, ends_a_process_that_misuses_memory)
{
    require_stand_in(vendor);
    expect_caught((mistake_t){vendor, dereference}, SIGSEGV, "");
    expect_caught((mistake_t){vendor, overrun}, SIGABRT, "past the end");
    expect_caught((mistake_t){vendor, use_pageable_memory}, SIGABRT, "stand-in driver");
    expect_caught((mistake_t){vendor, free_too_early}, SIGABRT, "while queued work uses");
    expect_caught((mistake_t){vendor, use_after_free}, SIGABRT, "stand-in driver");
}

static void count_copy(const stand_in_copy_t *copy, void *seen)
{
    ((int *)seen)[copy->done] += copy->direction == DEVICE_TO_HOST;
}

static void run_late(int rank, int size, void *argument)
{
    const vendor_t *vendor = argument;
    const stand_in_t *controls = vendor->controls();
    int seen[2] = {0, 0};

    (void)size;
    vendor->use(rank);

    char *memory = vendor->allocate(TUTTI_RESIDENCE_DEVICE, BYTES);
    char *pinned = vendor->allocate(TUTTI_RESIDENCE_PINNED, BYTES);
    void *stream = vendor->stream_create();

    controls->transfer(memory, "new", 4);
    memcpy(pinned, "old", 4);
    controls->observe(count_copy, seen);
    vendor->copy(stream, pinned, memory, 4);
    device_copy(vendor, memory + 8, memory, 4);
    EXPECT(strcmp(pinned, "old") == 0 && seen[0] == 1 && seen[1] == 0);
    vendor->synchronise(stream);
    EXPECT(strcmp(pinned, "new") == 0 && seen[1] == 1);
    controls->observe(NULL, NULL);

    vendor->stream_destroy(stream);
    vendor->release(memory);
    EXPECT(vendor->allocate(TUTTI_RESIDENCE_DEVICE, BYTES) == memory);
}

DEVICE_TEST(stand_in, runs_only_the_queue_that_is_driven_and_reuses_addresses)
{
    require_stand_in(vendor);
    run_ranks(1, run_late, (void *)vendor);
}
