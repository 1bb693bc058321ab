/* A failure names the limit behind it, and looking ahead counts exactly. */
#include <fcntl.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/report.h"
#include "base/thread.h"
#include "harness/harness.h"

static void set_limit(int resource, rlim_t value)
{
    struct rlimit limit;

    getrlimit(resource, &limit);
    limit.rlim_cur = value;
    EXPECT_EQUAL(setrlimit(resource, &limit), 0);
}

static void free_three_descriptors(int rank, int size, void *argument)
{
    (void)rank;
    (void)size;
    (void)argument;
    set_limit(RLIMIT_NOFILE, 64);
    while (open("/", O_PATH) >= 0)
        continue;
    EXPECT_ERROR(tutti_fail_errno(errno, "cannot open %s", "/"), TUTTI_ERR_SYSTEM,
                 "cannot open /: Too many open files (`ulimit -n` is 64)");
    close(40);
    close(50);
    close(63);
    EXPECT_OK(tutti_check_descriptors(3, "tl/any"));
    EXPECT_ERROR(tutti_check_descriptors(4, "tl/any"), TUTTI_ERR_SYSTEM,
                 "tl/any needs 4 more descriptors, with 3 left");
    EXPECT_CONTAINS(tutti_last_error(), "`ulimit -n` is 64");
}

TEST(naming, descriptors_are_counted_wherever_they_are_free)
{
    run_ranks(1, free_three_descriptors);
}

static void *do_nothing(void *argument)
{
    return argument;
}

static void run_short_of_memory(int rank, int size, void *argument)
{
    pthread_t thread;

    (void)rank;
    (void)size;
    (void)argument;
    EXPECT_OK(tutti_check_memory(1 << 20, "tl/any"));
    set_limit(RLIMIT_DATA, 4096);
    EXPECT_ERROR(tutti_check_memory(1 << 20, "tl/any"), TUTTI_ERR_NO_MEMORY,
                 "tl/any needs 1048576 more bytes: out of memory (`ulimit -d` is 4)");
    set_limit(RLIMIT_AS, 8192);
    EXPECT_ERROR(out_of_memory(), TUTTI_ERR_NO_MEMORY, "(`ulimit -v` is 8, `ulimit -d` is 4)");
    EXPECT_ERROR(thread_start(&thread, "idle", do_nothing, NULL), TUTTI_ERR_SYSTEM,
                 "`ulimit -v` is 8");
}

TEST(naming, memory_and_threads_name_each_limit_that_is_set)
{
    if (SANITIZED)
        test_skip("the sanitizer cannot run under a limit on memory");
    run_ranks(1, run_short_of_memory);
}
