/* The table that `tutti bench` prints, in the columns of nccl-tests. */
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>

#include "../flags.h"
#include "bench.h"

#define CASE_COLUMNS "%12s %12s %*s %*s %5s"
#define RESULT_COLUMNS " %10s %7s %7s %6s"

static const double GIGABYTE = 1e9, MICROSECONDS = 1e6;

/* Long names widen their columns. */
static int type_width = 11, op_width = 6;

static void widen(int *width, name_fn name, int chosen)
{
    for (int i = 0; name(i); i++)
        if (chosen == EVERY || chosen == i)
            *width = MAX(*width, (int)strlen(name(i)));
}

void table_begin(const bench_options_t *options, int size)
{
    widen(&type_width, dtype_name, options->dtype);
    widen(&op_width, bench_op_name, options->op);
    printf("# tutti %s: %s on %d rank%s, %d warm-up, %d timed and %d checked calls a size\n",
           tutti_version(), bench_name(options->collective), size, size == 1 ? "" : "s",
           options->warmups, options->iterations, options->checks);
    if (options->aggregated > 1 || options->blocking != BLOCKING_WAIT ||
        options->average != AVERAGE_MAX)
        printf("# Timed with --agg_iters %d --blocking %d --average %d.\n", options->aggregated,
               options->blocking, options->average);
    if (options->shared)
        printf("# In shared memory, from tutti_mem_alloc.\n");
    if (options->memory != TUTTI_MEMORY_HOST)
        printf("# In %s memory. The ranks of a machine take its devices in turn.\n",
               tutti_memory_name(options->memory));
    if (size == 1)
        printf("# One rank has no peer to talk to. Try: tutti run -n 2 tutti bench %s\n",
               bench_name(options->collective));
    printf("#\n#%*s%32s\n", 59 + type_width + op_width, "out-of-place", "in-place");
    printf("#" CASE_COLUMNS RESULT_COLUMNS RESULT_COLUMNS "\n", "size", "count", type_width, "type",
           op_width, "redop", "root", "time", "algbw", "busbw", "#wrong", "time", "algbw", "busbw",
           "#wrong");
    printf("#" CASE_COLUMNS RESULT_COLUMNS " %10s %7s %7s\n", "(B)", "(elements)", type_width, "",
           op_width, "", "", "(us)", "(GB/s)", "(GB/s)", "", "(us)", "(GB/s)", "(GB/s)");
}

static void print_result(const bench_result_t *result)
{
    if (result->measured)
        printf(" %10.2f %7.2f %7.2f", result->times.mean * MICROSECONDS,
               result->bandwidth / GIGABYTE, result->bus_bandwidth / GIGABYTE);
    else
        printf(" %10s %7s %7s", "N/A", "N/A", "N/A");
    if (result->checked)
        printf(" %6" PRIu64, result->wrong);
    else
        printf(" %6s", "N/A");
}

static void print_case(FILE *out, char margin, const bench_case_t *row)
{
    const tutti_collective_info_t *collective = row->collective;

    fprintf(out, "%c%12zu %12zu %*s %*s %5d", margin, row->bytes, row->count, type_width,
            !tutti_has_data(collective) ? "none" : tutti_dtype_name(row->dtype), op_width,
            collective->reduces ? case_op_name(row) : "none", collective->rooted ? row->root : -1);
}

void table_row(const bench_case_t *row, const bench_result_t results[2])
{
    print_case(stdout, ' ', row);
    print_result(&results[0]);
    print_result(&results[1]);
    putchar('\n');
    fflush(stdout);
}

void table_percentiles_row(FILE *rows, const bench_case_t *row, const bench_result_t results[2])
{
    print_case(rows, '#', row);
    for (int in_place = 0; in_place < 2; in_place++) {
        const bench_times_t *times = &results[in_place].times;

        if (results[in_place].measured && !isnan(times->median))
            fprintf(rows, " %10.2f %10.2f", times->median * MICROSECONDS,
                    times->p99 * MICROSECONDS);
        else
            fprintf(rows, " %10s %10s", "N/A", "N/A");
    }
    fprintf(rows, "  %s\n", *results->algorithm.text ? results->algorithm.text : "none");
}

void table_percentiles(const char *rows, size_t bytes)
{
    printf("#\n#%*s%22s\n", 55 + type_width + op_width, "out-of-place (us)", "in-place (us)");
    printf("#" CASE_COLUMNS " %10s %10s %10s %10s  %s\n", "bytes", "elements", type_width, "type",
           op_width, "redop", "root", "median", "p99", "median", "p99", "algorithm");
    fwrite(rows, 1, bytes, stdout);
    puts("#");
    fflush(stdout);
}

void table_end(const bench_result_t *total)
{
    if (total->checked)
        printf("# Out of bounds values : %" PRIu64 " %s\n", total->wrong,
               total->wrong ? "FAILED" : "OK");
    printf("# Avg bus bandwidth    : %g\n", total->bus_bandwidth / GIGABYTE);
    fflush(stdout);
}
