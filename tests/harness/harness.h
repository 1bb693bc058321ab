/* What a test includes: CMocka, named tests, jobs of several ranks, commands and scratch files.
 * Whatever the harness returns lives until the test ends, and is never freed by the test. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <tutti.h>

#include <cmocka.h>

#include "build_directory.h"

#define PRINTF_LIKE(text, first) __attribute__((format(printf, text, first)))

/* A list of strings that ends with NULL: arguments, or "NAME=value" (a bare "NAME" unsets it). */
#define STRINGS(...) ((const char *const[]){__VA_ARGS__, NULL})

/* ---- Tests ----
 * The harness has main(), which takes `--list` and a filter, "GLOB:GLOB-GLOB:GLOB" over suite.test,
 * in which the globs after the dash exclude. Each test starts with no TUTTI_* variable set. */

#define TEST(suite, name)                                                                          \
    static void suite##_##name(const void *argument);                                              \
    TEST_GENERATOR(add_##suite##_##name)                                                           \
    {                                                                                              \
        test_add(suite##_##name, NULL, #suite "." #name);                                          \
    }                                                                                              \
    static void suite##_##name(const void *argument __attribute__((unused)))

/* A function that main() runs first, to add tests whose names are known only then. */
#define TEST_GENERATOR(name)                                                                       \
    static void name(void);                                                                        \
    __attribute__((constructor)) static void register_##name(void)                                 \
    {                                                                                              \
        test_add_generator(name);                                                                  \
    }                                                                                              \
    static void name(void)

void test_add_generator(void (*generator)(void));
void test_add(void (*test)(const void *argument), const void *argument, const char *name, ...)
    PRINTF_LIKE(3, 4);

/* Ends the test as skipped. Not for use inside a rank. */
#undef skip
_Noreturn void test_skip(const char *reason, ...) PRINTF_LIKE(1, 2);

/* ---- Expectations ----
 * A false one ends the test, or the rank that it is in. CMocka's assertions work in both too. */

#define FAIL(...) test_fail_at(__FILE__, __LINE__, __VA_ARGS__)
#define EXPECT(condition) ((condition) ? (void)0 : FAIL("%s is false", #condition))
#define EXPECT_THAT(condition, ...) ((condition) ? (void)0 : FAIL(__VA_ARGS__))
#define EXPECT_EQUAL(actual, wanted)                                                               \
    expect_equal_at(__FILE__, __LINE__, #actual, (intmax_t)(actual), (intmax_t)(wanted))
#define EXPECT_TEXT(actual, wanted) expect_text_at(__FILE__, __LINE__, #actual, actual, wanted)
#define EXPECT_CONTAINS(text, part) expect_contains_at(__FILE__, __LINE__, #text, text, part)
#define EXPECT_STATUS(call, wanted) expect_status_at(__FILE__, __LINE__, #call, call, wanted)
#define EXPECT_OK(call) expect_status_at(__FILE__, __LINE__, #call, call, TUTTI_OK)

/* The call gives `wanted`, and tutti_last_error() then contains `part`. */
#define EXPECT_ERROR(call, wanted, part)                                                           \
    (expect_status_at(__FILE__, __LINE__, #call, call, wanted),                                    \
     EXPECT_CONTAINS(tutti_last_error(), part))

_Noreturn void test_fail_at(const char *file, int line, const char *format, ...) PRINTF_LIKE(3, 4);
void expect_text_at(const char *file, int line, const char *what, const char *actual,
                    const char *wanted);
void expect_contains_at(const char *file, int line, const char *what, const char *text,
                        const char *part);

/* These two are inline so that static analysis sees that they do not return when false. */
static inline void expect_equal_at(const char *file, int line, const char *what, intmax_t actual,
                                   intmax_t wanted)
{
    if (actual != wanted)
        test_fail_at(file, line, "%s is %jd, not %jd", what, actual, wanted);
}

static inline void expect_status_at(const char *file, int line, const char *what,
                                    tutti_status_t actual, tutti_status_t wanted)
{
    if (actual != wanted)
        test_fail_at(file, line, "%s gave %s, not %s; the last error is: %s", what,
                     tutti_status_name(actual), tutti_status_name(wanted), tutti_last_error());
}

/* ---- Other processes ----
 * Each runs in a process group of its own, which is killed when it ends or at the deadline. */

enum { DEFAULT_DEADLINE_SECONDS = 60 };

typedef struct {
    int status;            /* the exit status, or 128 + the signal that killed it */
    const char *out, *err; /* all that it wrote to each */
} outcome_t;

typedef void (*rank_fn)(int rank, int size, void *argument);
typedef struct hosts hosts_t; /* see hosts.h */

typedef struct {
    int size;
    rank_fn body;
    void *argument;
    const char *const *environment; /* applied after TUTTI_RANK, _SIZE, _ROOT and _TIMEOUT */
    uint64_t may_die;               /* a bit for each rank that may end in any way */
    double deadline;                /* seconds; 0 takes the default */
    const char *placement; /* a digit for each rank, its host, which gives its TUTTI_HOST_ID */
    const hosts_t *hosts;  /* where those hosts are; with NULL, all are here and use loopback */
} job_t;

/* Forks the ranks, which tutti_init(NULL) would join, and returns an outcome for each. If one
 * fails, crashes, leaks under a sanitizer or is late, shows every rank's output and fails. */
const outcome_t *run_job(const job_t *job);

/* run_ranks(4, body), or run_ranks(4, body, .environment = STRINGS("TUTTI_TLS=self,shm")). */
#define run_ranks(size_, ...) run_job(&(job_t){.size = (size_), .body = __VA_ARGS__})

/* The same, with tutti_init before the body and tutti_finalize after it. */
#define run_world(size_, ...) run_joined_job(&(job_t){.size = (size_), .body = __VA_ARGS__})

/* A test that runs in a process of its own, which the harness watches. */
#define PROCESS_TEST(suite, name)                                                                  \
    static void name(void);                                                                        \
    static void run_##name(int rank, int size, void *argument)                                     \
    {                                                                                              \
        (void)rank, (void)size, (void)argument;                                                    \
        name();                                                                                    \
    }                                                                                              \
    TEST(suite, name)                                                                              \
    {                                                                                              \
        run_ranks(1, run_##name);                                                                  \
    }                                                                                              \
    static void name(void)

void ranks_meet(void); /* inside a rank: a barrier that does not use Tutti */
const outcome_t *run_job_between(const job_t *job, void (*before)(void), void (*after)(void));

static inline void join_world(void)
{
    EXPECT_OK(tutti_init(NULL));
}

static inline void leave_world(void)
{
    EXPECT_OK(tutti_finalize());
}

static inline const outcome_t *run_joined_job(const job_t *job)
{
    return run_job_between(job, join_world, leave_world);
}

typedef struct {
    const char *const *arguments; /* the first is the program, looked up on PATH */
    const char *const *environment;
    const char *input; /* for standard input; NULL gives none */
    double deadline;   /* seconds; 0 takes the default. A late command fails the test */
} command_line_t;

outcome_t run_command_line(const command_line_t *command);

/* run_command(STRINGS(TUTTI_COMMAND, "info"), .environment = STRINGS("TUTTI_TLS=self")). */
#define run_command(...) run_command_line(&(command_line_t){.arguments = __VA_ARGS__})
#define run_tutti(...) run_command(STRINGS(TUTTI_COMMAND, __VA_ARGS__))

/* Shows the command's output when its status is another. */
#define EXPECT_EXIT(outcome, wanted) expect_exit_at(__FILE__, __LINE__, outcome, wanted)
void expect_exit_at(const char *file, int line, outcome_t outcome, int wanted);

/* The Makefile defines SOURCE_DIR and BUILD_DIR, as absolute paths. */
#define IN_BUILD(path) scratch_text("%s/" path, build_directory())
#define TUTTI_COMMAND IN_BUILD("tutti")
#define MODULE_DIR BUILD_DIR "/modules/.libs"
#define MOCK_DIR BUILD_DIR "/tests/mocks/.libs"

/* ---- Scratch ---- */

void *scratch_memory(size_t bytes); /* zeroed */
void *scratch_shared(size_t bytes); /* zeroed, and shared with the ranks forked later */
char *scratch_text(const char *format, ...) PRINTF_LIKE(1, 2);
const char *scratch_directory(void);                          /* the same all through one test */
const char *scratch_file(const char *name, const char *text); /* writes it there; gives its path */
char *read_file(const char *path);

/* Asks for huge pages inside a fresh buffer, and returns it. In a virtual machine the faults on
 * small pages take several times as long as filling them. */
void *with_huge_pages(void *memory, size_t bytes);

/* ---- What this process holds ---- */

int count_descriptors(void);
int count_threads(void);
int count_mappings(const char *part); /* lines of /proc/self/maps with `part`; "" counts all */
size_t resident_bytes(void);

/* What malloc has handed out; 0 under a sanitizer, which finds leaks in its own way. It counts the
 * blocks in glibc's cache too, unless one file of the suite says `WITHOUT_MALLOC_CACHE;`. */
size_t heap_in_use(void);
extern const bool suite_wants_no_malloc_cache __attribute__((weak));
#define WITHOUT_MALLOC_CACHE const bool suite_wants_no_malloc_cache = true

/* Tells a leak, which tops the last few rounds in every round, from pools that grow in a few, and
 * from malloc's rounding, which goes up and down by some dozens of bytes. It starts as zero, or
 * with what a library is known to lose. */
typedef struct {
    size_t lost_each_round;
    size_t first, latest[3]; /* the newest first */
    int samples, grown;
} heap_watch_t;

void heap_watch_sample(heap_watch_t *watch); /* at the same point of each round */
void heap_watch_expect_flat(const heap_watch_t *watch);

#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
#define SANITIZED true
#else
#define SANITIZED false
#endif
