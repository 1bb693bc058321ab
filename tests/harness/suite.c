/* Every suite's main(): collects the tests, filters them, runs them in CMocka and counts. */
#include <dlfcn.h>
#include <errno.h>
#include <fnmatch.h>
#include <signal.h>
#include <unistd.h>

#include "base/array.h"
#include "internal.h"

typedef struct {
    char *name;
    void (*function)(const void *argument);
    const void *argument;
} test_t;

typedef void (*generator_fn)(void);

static ARRAY(generator_fn) generators;
static ARRAY(test_t) tests;
static int skipped;
static bool in_child;

/* CMocka catches these. A child gets the first handlers back, which may be a sanitizer's. */
static const int crash_signals[] = {SIGFPE, SIGILL, SIGSEGV, SIGBUS, SIGSYS};
static struct sigaction first_handlers[COUNT_OF(crash_signals)];

void test_add_generator(void (*generator)(void))
{
    if (!array_push(&generators, generator))
        abort();
}

void test_add(void (*test)(const void *argument), const void *argument, const char *name, ...)
{
    test_t added = {.function = test, .argument = argument};
    va_list arguments;

    va_start(arguments, name);
    int length = vasprintf(&added.name, name, arguments);
    va_end(arguments);
    if (length < 0 || !array_push(&tests, added))
        abort();
}

void test_skip(const char *reason, ...)
{
    va_list arguments;

    EXPECT_THAT(!in_child, "a rank cannot skip its test");
    va_start(arguments, reason);
    printf("[   NOTE   ] skipped: ");
    vprintf(reason, arguments);
    printf("\n");
    va_end(arguments);
    skipped++;
    _skip(__FILE__, __LINE__);
    abort();
}

void test_fail_at(const char *file, int line, const char *format, ...)
{
    va_list arguments;

    fflush(stdout);
    va_start(arguments, format);
    fprintf(stderr, "%s:%d: ", file, line);
    vfprintf(stderr, format, arguments);
    fprintf(stderr, "\n");
    va_end(arguments);
    if (!in_child)
        _fail(file, line);
    _exit(EXIT_FAILURE);
}

void expect_text_at(const char *file, int line, const char *what, const char *actual,
                    const char *wanted)
{
    if (!actual || strcmp(actual, wanted) != 0)
        test_fail_at(file, line, "%s is \"%s\", not \"%s\"", what, actual ?: "(NULL)", wanted);
}

void expect_contains_at(const char *file, int line, const char *what, const char *text,
                        const char *part)
{
    if (!text || !strstr(text, part))
        test_fail_at(file, line, "%s lacks \"%s\": \"%s\"", what, part, text ?: "(NULL)");
}

void suite_leave(void)
{
    in_child = true;
    setenv("CMOCKA_TEST_ABORT", "1", 1);
    for (size_t i = 0; i < COUNT_OF(crash_signals); i++)
        sigaction(crash_signals[i], &first_handlers[i], NULL);
}

static void clear_settings(void)
{
    for (char **entry = environ; *entry;) {
        if (strncmp(*entry, "TUTTI_", strlen("TUTTI_")) != 0 || !strchr(*entry, '=')) {
            entry++;
            continue;
        }
        unsetenv(scratch_text("%.*s", (int)strcspn(*entry, "="), *entry));
        entry = environ;
    }
    setenv("XDG_CONFIG_HOME", IN_BUILD("tests/config"), 1); /* for a key file */
}

static bool matches_any(char *globs, const char *name)
{
    while (globs)
        if (fnmatch(strsep(&globs, ":"), name, 0) == 0)
            return true;
    return false;
}

static bool selected(const char *filter, const char *name)
{
    char *excluded = scratch_text("%s", filter);
    char *included = strsep(&excluded, "-");

    return (!*included || matches_any(included, name)) && !matches_any(excluded, name);
}

static void call_test(void **state)
{
    const test_t *test = *state;

    test->function(test->argument);
}

static int end_test(void **state)
{
    (void)state;
    clear_settings();
    hosts_release();
    scratch_release();
    return 0;
}

#ifdef __SANITIZE_ADDRESS__
/* AddressSanitizer guesses the bounds of a module's thread-local storage from its address, and now
 * and then so wrongly that the leak check crashes. */
const char *__asan_default_options(void)
{
    return "intercept_tls_get_addr=0";
}
#endif

#ifdef __SANITIZE_THREAD__
/* Otherwise each rank that exits with a thread left sleeps for a second. */
const char *__tsan_default_options(void)
{
    return "atexit_sleep_ms=0";
}

/* Once UCX has hooked the memory calls, a thread's exit crashes ThreadSanitizer. */
__attribute__((constructor)) static void keep_ucx_off_memory_calls(void)
{
    setenv("UCX_MEM_EVENTS", "no", 0);
}
#endif

/* glibc reads its tunables only at exec. */
static void restart_without_malloc_cache(char **argv)
{
    static const char no_cache[] = "glibc.malloc.tcache_count=0";

    if (strcmp(getenv("GLIBC_TUNABLES") ?: "", no_cache) == 0)
        return;
    setenv("GLIBC_TUNABLES", no_cache, 1);
    execvp(argv[0], argv);
    perror(argv[0]);
    exit(EXIT_FAILURE);
}

/* As it starts, libfabric's verbs provider reads every symbol of the kernel three times, which
 * takes most of the time of a test on tl/ofi. Without such a device, what it finds there changes
 * nothing. */
__attribute__((weak, visibility("default"))) FILE *fopen(const char *filename, const char *modes)
{
    FILE *(*next)(const char *, const char *) = dlsym(RTLD_NEXT, "fopen");

    if (strcmp(filename, "/proc/kallsyms") == 0 && access("/sys/class/infiniband", F_OK) != 0)
        filename = "/dev/null";
    return next(filename, modes);
}

int main(int argc, char **argv)
{
    const char *suite = program_invocation_short_name;
    bool list = argc > 1 && strcmp(argv[1], "--list") == 0;
    const char *filter = argc > 1 + list ? argv[1 + list] : "";

    if (argc > 2 + list || strncmp(filter, "--", 2) == 0) {
        fprintf(stderr, "usage: %s [--list] [GLOB:GLOB-EXCLUDED:EXCLUDED]\n", suite);
        return 2;
    }
    if (&suite_wants_no_malloc_cache)
        restart_without_malloc_cache(argv);
    setvbuf(stdout, NULL, _IOLBF, 0);
    for (size_t i = 0; i < COUNT_OF(crash_signals); i++)
        sigaction(crash_signals[i], NULL, &first_handlers[i]);
    clear_settings();
    /* `tutti info` would start the machine's own driver, which a sanitizer does not survive. */
    if (SANITIZED)
        setenv("ZE_ENABLE_ALT_DRIVERS", "/nowhere", 0);
    for (size_t i = 0; i < generators.count; i++)
        generators.items[i]();

    struct CMUnitTest chosen[tests.count + 1];
    int count = 0;

    for (test_t *test = tests.items; test < tests.items + tests.count; test++)
        if (selected(filter, test->name))
            chosen[count++] = (struct CMUnitTest){test->name, call_test, NULL, end_test, test};
    end_test(NULL);
    if (list) {
        for (int i = 0; i < count; i++)
            puts(chosen[i].name);
        return 0;
    }
    int failed = count ? _cmocka_run_group_tests(suite, chosen, count, NULL, NULL) : 0;

    printf("%s: %d passed, %d failed, %d skipped\n", suite, count - failed - skipped, failed,
           skipped);
    return failed != 0;
}
