/* One timing loop for every contender. It prints "collective bytes microseconds" for each case,
 * where the bytes are one rank's block.
 *
 * The source is rewritten before every call, as a real program's is: a source that never changes
 * sits in the peer's cache and flatters single-copy transports. A figure is the median over batches
 * of the slowest rank's mean. Every case ends with a check of the whole result. */
#include <limits.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "contender.h"

enum { BATCHES = 9, FLOATS_PER_LINE = 16, TIMED_SINGLY_FROM = 4096, PAGE = 4096, EXIT_USAGE = 2 };

/* After so many floats the data repeats. The timed calls' is cheap to make. The checked call's is a
 * prime, so that a block or a piece in another's place shows. */
enum { TIMED_PERIOD = 1024, CHECKED_PERIOD = 8191 };

static const double BATCH_SECONDS = 0.004;

typedef enum { ALLREDUCE, ALLGATHER, REDUCE_SCATTER, ALLTOALL, BCAST, KINDS } kind_t;

static const char *const kind_names[KINDS] = {"allreduce", "allgather", "reduce_scatter",
                                              "alltoall", "bcast"};

static const char usage[] =
    "usage: PROGRAM COLLECTIVE[,...] BYTES[,...] [OFFSET [brief]]\n"
    "Sizes, and the buffers' offset from a page, are whole floats of 4 bytes.\n";

typedef struct {
    kind_t kind;
    size_t count, src_count, dst_count;
    float *src, *dst;
    int calls; /* so far; moves the broadcast's root and the data */
} job_t;

static int rank, size;
static size_t offset;
static bool brief; /* a few calls and the check, for tests */

static double now(void)
{
    struct timespec time;

    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

static float value(int from, size_t index, int call, size_t period)
{
    return (float)((index + 7 * (size_t)from + (size_t)call) % period);
}

/* The root moves on with every call, so that calls cannot overlap and hide their latency. */
static int root_of(const job_t *job)
{
    return job->calls % size;
}

static inline void write_source(job_t *job, size_t stride, size_t period)
{
    if (job->kind == BCAST && rank != root_of(job))
        return;
    for (size_t i = 0; i < job->src_count; i += stride)
        job->src[i] = value(rank, i, job->calls, period);
}

static void call(job_t *job)
{
    switch (job->kind) {
    case ALLREDUCE:
        contender_allreduce(job->src, job->dst, job->count);
        break;
    case ALLGATHER:
        contender_allgather(job->src, job->dst, job->count);
        break;
    case REDUCE_SCATTER:
        contender_reduce_scatter(job->src, job->dst, job->count);
        break;
    case ALLTOALL:
        contender_alltoall(job->src, job->dst, job->count);
        break;
    default:
        contender_bcast(job->src, job->count, root_of(job));
        break;
    }
    job->calls++;
}

static float expected(const job_t *job, size_t i, int call)
{
    size_t mine = (size_t)rank * job->count;
    int block = (int)(i / job->count);
    float sum = 0;

    if (job->kind == ALLGATHER)
        return value(block, i % job->count, call, CHECKED_PERIOD);
    if (job->kind == ALLTOALL)
        return value(block, mine + i % job->count, call, CHECKED_PERIOD);
    if (job->kind == BCAST)
        return value(call % size, i, call, CHECKED_PERIOD);
    for (int from = 0; from < size; from++)
        sum += value(from, job->kind == ALLREDUCE ? i : mine + i, call, CHECKED_PERIOD);
    return sum;
}

/* A rank that finds a wrong value fails at once, and its launcher ends the job. */
static void check(job_t *job)
{
    const float *result = job->kind == BCAST ? job->src : job->dst;

    write_source(job, 1, CHECKED_PERIOD);
    call(job);
    for (size_t i = 0; i < job->dst_count; i++) {
        if (result[i] != expected(job, i, job->calls - 1)) {
            fprintf(stderr, "rank %d: wrong %s result at %zu of %zu\n", rank, kind_names[job->kind],
                    i, job->dst_count);
            exit(EXIT_FAILURE);
        }
    }
    contender_barrier(); /* so that no time is printed for it */
}

/* Mean seconds a call on the slowest rank. */
static double batch(job_t *job, int calls)
{
    double spent = 0;

    contender_barrier();
    if (job->count * sizeof(float) < TIMED_SINGLY_FROM) {
        double start = now();

        for (int i = 0; i < calls; i++) {
            write_source(job, FLOATS_PER_LINE, TIMED_PERIOD);
            call(job);
        }
        spent = now() - start;
    } else {
        for (int i = 0; i < calls; i++) {
            write_source(job, FLOATS_PER_LINE, TIMED_PERIOD);
            contender_barrier();

            double start = now();

            call(job);
            spent += now() - start;
        }
    }
    return contender_max(spent / calls);
}

static int ascending(const void *left, const void *right)
{
    const double *a = left, *b = right;

    return (*a > *b) - (*a < *b);
}

static double median_of_batches(job_t *job)
{
    double seconds[BATCHES];

    batch(job, 2);

    int calls = 2 + (int)(BATCH_SECONDS / (batch(job, 4) + 1e-7));

    batch(job, calls);
    for (int i = 0; i < BATCHES; i++)
        seconds[i] = batch(job, calls);
    qsort(seconds, BATCHES, sizeof *seconds, ascending);
    return seconds[BATCHES / 2];
}

static char *touched_pages(size_t count)
{
    size_t bytes = offset + count * sizeof(float);
    void *memory;

    if (posix_memalign(&memory, PAGE, bytes) != 0) {
        fprintf(stderr, "rank %d: there is no memory for %zu bytes\n", rank, bytes);
        exit(EXIT_FAILURE);
    }
    return memset(memory, 1, bytes);
}

static void measure(kind_t kind, size_t bytes)
{
    size_t count = bytes / sizeof(float), all = count * (size_t)size;
    job_t job = {.kind = kind,
                 .count = count,
                 .src_count = kind == REDUCE_SCATTER || kind == ALLTOALL ? all : count,
                 .dst_count = kind == ALLGATHER || kind == ALLTOALL ? all : count};
    char *src = touched_pages(job.src_count), *dst = touched_pages(job.dst_count);

    job.src = (float *)(src + offset);
    job.dst = (float *)(dst + offset);

    double seconds = brief ? batch(&job, 3) : median_of_batches(&job);

    check(&job);
    if (rank == 0)
        printf("%s %zu %.3f\n", kind_names[kind], bytes, 1e6 * seconds);
    fflush(stdout);
    free(src);
    free(dst);
}

static _Noreturn void refuse(const char *text)
{
    fprintf(stderr, "cannot use \"%s\"\n%s", text, usage);
    exit(EXIT_USAGE);
}

static kind_t kind_named(const char *name)
{
    for (kind_t kind = 0; kind < KINDS; kind++)
        if (strcmp(name, kind_names[kind]) == 0)
            return kind;
    refuse(name);
}

/* Reads up to a comma, and passes it. */
static size_t take_bytes(char **text, size_t least)
{
    char *start = *text;
    size_t number = strtoull(start, text, 10);

    if (*text == start || (**text && **text != ',') || number < least || number > INT_MAX ||
        number % sizeof(float))
        refuse(start);
    *text += **text == ',';
    return number;
}

int main(int argc, char **argv)
{
    if (argc < 3 || argc > 5) {
        fputs(usage, stderr);
        return EXIT_USAGE;
    }
    if (argc > 3)
        offset = take_bytes(&argv[3], 0);
    brief = argc > 4;
    if (brief && strcmp(argv[4], "brief") != 0)
        refuse(argv[4]);
    contender_join(&rank, &size);
    for (char *name; (name = strsep(&argv[1], ","));)
        for (char *next = argv[2]; *next;)
            measure(kind_named(name), take_bytes(&next, 1));
    contender_leave();
    return EXIT_SUCCESS;
}
