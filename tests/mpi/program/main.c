/* Starts MPI, runs the parts, and reports the calls that they counted. */
#include <pthread.h>
#include <signal.h>
#include <stdarg.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "program.h"

enum { MOST_PARTS = 64, MOST_NAMES = 32 };

typedef struct {
    const char *name;
    void (*function)(void);
    int thread_level;
} part_t;

typedef struct {
    const char *name;
    long calls;
} count_t;

int world_rank, world_size;

static part_t parts[MOST_PARTS];
static int part_count;
static count_t served[MOST_NAMES], passed_on[MOST_NAMES];
static bool allows_more;
static pthread_mutex_t counting = PTHREAD_MUTEX_INITIALIZER;
static _Thread_local char description[256];

void part_add(const char *name, void (*function)(void), int thread_level)
{
    REQUIRE(part_count < MOST_PARTS);
    parts[part_count++] = (part_t){name, function, thread_level};
}

static const part_t *part_named(const char *name)
{
    for (int i = 0; i < part_count; i++)
        if (strcmp(parts[i].name, name) == 0)
            return &parts[i];
    fail_at(__FILE__, __LINE__, "the part's name");
}

void describe(const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(description, sizeof description, format, arguments);
    va_end(arguments);
}

void fail_at(const char *file, int line, const char *condition)
{
    fprintf(stderr, "%s:%d: on rank %d of %d, %s is wrong: %s\n", file, line, world_rank,
            world_size, condition, description);
    _exit(EXIT_FAILURE);
}

static void count(count_t *counts, const char *name)
{
    pthread_mutex_lock(&counting);
    while (counts->name && strcmp(counts->name, name) != 0)
        counts++;
    counts->name = name;
    counts->calls++;
    pthread_mutex_unlock(&counting);
}

void count_served(const char *collective)
{
    count(served, collective);
}

void count_passed_on(const char *name)
{
    count(passed_on, name);
}

void allow_more_calls(void)
{
    allows_more = true;
}

static void print_counts(FILE *file, const char *key, const count_t *counts)
{
    fprintf(file, ",\"%s\":{", key);
    for (int i = 0; counts[i].name; i++)
        fprintf(file, "%s\"%s\":%ld", i ? "," : "", counts[i].name, counts[i].calls);
    fprintf(file, "}");
}

/* The stream's buffer makes it one write. */
static void report_calls(const char *path)
{
    FILE *file = fopen(path, "ae");

    REQUIRE(file);
    fprintf(file, "{\"rank\":%d,\"more\":%s", world_rank, allows_more ? "true" : "false");
    print_counts(file, "served", served);
    print_counts(file, "passed_on", passed_on);
    fprintf(file, "}\n");
    REQUIRE(fclose(file) == 0);
}

static void start_mpi(int thread_level)
{
    int provided = MPI_THREAD_SINGLE;

    if (thread_level == MPI_THREAD_SINGLE)
        MPI_Init(NULL, NULL);
    else
        MPI_Init_thread(NULL, NULL, thread_level, &provided);
    REQUIRE(provided >= thread_level);
    world_rank = rank_in(MPI_COMM_WORLD);
    world_size = size_of(MPI_COMM_WORLD);
    REQUIRE(world_size <= MOST_RANKS);
}

int main(int argc, char **argv)
{
    REQUIRE(argc > 1);

    int thread_level = part_named(argv[1])->thread_level;
    const char *report = getenv("TEST_CALLS");

    prctl(PR_SET_PDEATHSIG, SIGKILL); /* a launcher takes its ranks out of its process group */
    if (thread_level != WITHOUT_INIT)
        start_mpi(thread_level);
    for (int i = 1; i < argc; i++) {
        describe("%s", argv[i]);
        part_named(argv[i])->function();
    }
    if (thread_level != WITHOUT_INIT)
        REQUIRE(MPI_Finalize() == MPI_SUCCESS);
    if (report)
        report_calls(report);
    return EXIT_SUCCESS;
}
