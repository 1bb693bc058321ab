/* The command line of `tutti bench`, which takes the flags and names of nccl-tests. */
#include <ctype.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "../flags.h"
#include "bench.h"

enum { DEFAULT_MINIMUM = 8, DEFAULT_MAXIMUM = 32 << 20, AGGREGATED_MAX = 1 << 20 };

enum { CSV_FLAG = LONG_FLAG, JSON_FLAG, MEMORY_FLAG };

static const flag_t flags[] = {
    {'b', "minbytes", "SIZE", "the first size, such as 8, 64K or 1MiB (8)"},
    {'e', "maxbytes", "SIZE", "the largest size (32M)"},
    {'f', "stepfactor", "N", "multiply the size by N at each step (2)"},
    {'i', "stepbytes", "SIZE", "add SIZE at each step instead"},
    {'n', "iters", "N", "timed calls at each size (20)"},
    {'w', "warmup_iters", "N", "untimed calls before them (5)"},
    {'c', "check", "N", "checked calls after them; 0 checks nothing (1)"},
    {'d', "datatype", "NAME", "a datatype, or all (float32)"},
    {'o', "op", "NAME", "a reduction's op, or all (sum)"},
    {'r', "root", "RANK", "the root, or all (0)"},
    {MEMORY_FLAG, "memory", "TYPE",
     "where the buffers are: a memory type, or shared (host); also -m TYPE"},
    {'m', "agg_iters", "N", "post N calls together in each iteration (1)"},
    {'z', "blocking", "0-3",
     "0: post all, then wait; 1: a timed barrier after each call; 2: wait after each iteration "
     "(default); 3: and an untimed barrier"},
    {'a', "average", "0-3",
     "the time of 0: rank 0; 1: the mean; 2: the fastest; 3: the slowest (3)"},
    {'N', "run_cycles", "N", "go through the sizes N times; 0: without end (1)"},
    {'T', "timeout", "TIME",
     "how long a call may wait, such as 30 or 2m; 0 leaves TUTTI_TIMEOUT (0)"},
    {'p', "parallel_init", "0|1", NULL}, /* of a process's threads, of which there is one */
    {CSV_FLAG, "csv", NULL, "print CSV in place of the table"},
    {JSON_FLAG, "json", NULL, "print JSON in place of the table"},
    {'I', "per_iter_timing", "0|1", "1: CSV too has the algorithm, the median and p99 (0)"},
    {'J', "output_file", "FILE", "also write the results to FILE, a .csv or a .json"},
    {0},
};

/* The other flags of nccl-tests. Each is taken with the one value that changes nothing. */
static const struct {
    flag_t flag;
    const char *reason;
} fixed_flags[] = {
    {{'t', "nthreads", "1", NULL}, "each process is one rank, so use `tutti run -n`"},
    {{'g', "ngpus", "1", NULL}, "each process is one rank, so use `tutti run -n`"},
    {{'y', "stream_null", "0", NULL}, "calls are not put on a stream"},
    {{'G', "cudagraph", "0", NULL}, "calls cannot be captured in a CUDA graph"},
    {{'C', "report_cputime", "0", NULL}, "the time to post a call is not measured apart"},
    {{'S', "report_timestamps", "0", NULL}, "the table has no column of timestamps"},
    {{'R', "local_register", "0", NULL},
     "buffers are not registered; --memory shared is the nearest"},
    {{'x', "cta_policy", "0", NULL}, "it is a policy of NCCL's kernels"},
    {{'D', "device_implementation", "0", NULL}, "it picks kernels built on NCCL's device API"},
    {{'V', "device_cta_count", "16", NULL}, "it sizes kernels built on NCCL's device API"},
    {{'M', "memory_report", "0", NULL}, "there is no report on the use of memory"},
    {{'u', "unalign", "0", NULL}, "buffers always start on a page"},
    {{'K', "per_iter_skip", "0", NULL}, "every timed call counts; -w adds untimed calls"},
};

enum {
    OWN_FLAGS = sizeof flags / sizeof *flags - 1,
    FIXED_FLAGS = sizeof fixed_flags / sizeof *fixed_flags
};
_Static_assert(OWN_FLAGS + FIXED_FLAGS <= FLAGS_MAX, "flags_parse reads them all");

static const char *collective_name(int index)
{
    return bench_collective(index) ? bench_name(bench_collective(index)) : NULL;
}

static const char usage[] = "usage: tutti run -n RANKS tutti bench COLLECTIVE [OPTION...]\n\n"
                            "Measures latency and bandwidth by size, and checks the results.\n";

static void print_choices(void)
{
    fputs("\nFrom nccl-tests, with these values only:", stdout);
    for (int i = 0; i < FIXED_FLAGS; i++)
        printf(" -%c %s", fixed_flags[i].flag.letter, fixed_flags[i].flag.value);
    fputs("\nCollectives: ", stdout);
    list_names(stdout, collective_name);
    fputs("Datatypes: ", stdout);
    list_names(stdout, dtype_name);
    fputs("Ops: ", stdout);
    list_names(stdout, bench_op_name);
    print_memory_types();
}

static bool parse_all(const char *text, int *value)
{
    *value = EVERY;
    return same_word(text, "all");
}

static bool parse_file(const char *text, bench_options_t *options)
{
    const char *suffix = strrchr(text, '.') ?: "";

    if (!parse_path(text, options->file))
        return false;
    options->file_format = strcasecmp(suffix, ".csv") == 0 ? FORMAT_CSV : FORMAT_JSON;
    return options->file_format == FORMAT_CSV || strcasecmp(suffix, ".json") == 0 ||
           complain("-J takes a file whose name ends in .csv or .json, not \"%s\"", text);
}

static bool choose_format(bench_format_t format, bench_options_t *options)
{
    if (options->format != FORMAT_TABLE && options->format != format)
        return complain("choose one of --csv and --json; -J can write the other to a file");
    options->format = format;
    return true;
}

static bool parse_timeout(const argument_t *argument, bench_options_t *options)
{
    double seconds;

    if (!parse_seconds(argument, 0, INFINITY, &seconds))
        return false;
    options->timeout = seconds > 0 ? argument->text : NULL;
    return true;
}

/* nccl-tests' -m and --memory take numbers, so a name after either is a type of memory. */
static bool is_number(const char *text)
{
    return isdigit((unsigned char)text[strspn(text, " \t+-")]);
}

static const char *shared_or_memory_name(int index)
{
    return index == 0 ? "shared" : memory_name(index - 1);
}

static bool parse_memory(const char *text, bench_options_t *options)
{
    int index;

    if (!parse_name("memory type", shared_or_memory_name, text, &index))
        return false;
    options->shared = index == 0;
    options->memory = TUTTI_MEMORY_HOST + MAX(index - 1, 0);
    return true;
}

static bool parse_fixed(int letter, const argument_t *argument)
{
    int i = 0, value;

    while (i < FIXED_FLAGS - 1 && fixed_flags[i].flag.letter != letter)
        i++;
    return parse_number(argument, 0, INT_MAX, &value) &&
           (value == strtol(fixed_flags[i].flag.value, NULL, 10) ||
            complain("-%c (--%s) can only be %s: %s", letter, fixed_flags[i].flag.name,
                     fixed_flags[i].flag.value, fixed_flags[i].reason));
}

static bool take_flag(const argument_t *argument, void *context)
{
    bench_options_t *options = context;
    const char *text = argument->text;

    switch (argument->letter) {
    case 'b':
        return parse_buffer_size(argument, 0, &options->minimum);
    case 'e':
        return parse_buffer_size(argument, 0, &options->maximum);
    case 'i':
        return parse_buffer_size(argument, 1, &options->step);
    case 'f':
        return parse_number(argument, 1, INT_MAX, &options->factor);
    case 'n':
        return parse_number(argument, 1, INT_MAX, &options->iterations);
    case 'w':
        return parse_number(argument, 0, INT_MAX, &options->warmups);
    case 'c':
        return parse_number(argument, 0, INT_MAX, &options->checks);
    case 'd':
        return parse_all(text, &options->dtype) ||
               parse_name("datatype", dtype_name, text, &options->dtype);
    case 'o':
        return parse_all(text, &options->op) || parse_name("op", bench_op_name, text, &options->op);
    case 'r':
        return parse_all(text, &options->root) ||
               parse_number(argument, 0, INT_MAX, &options->root);
    case 'm':
    case MEMORY_FLAG:
        if (!is_number(text))
            return parse_memory(text, options);
        return argument->letter == 'm'
                   ? parse_number(argument, 1, AGGREGATED_MAX, &options->aggregated)
                   : parse_fixed('M', argument);
    case 'z':
        return parse_number(argument, 0, BLOCKING_UNTIMED_BARRIER, &options->blocking);
    case 'a':
        return parse_number(argument, 0, AVERAGE_MAX, &options->average);
    case 'N':
        return parse_number(argument, 0, INT_MAX, &options->cycles);
    case 'T':
        return parse_timeout(argument, options);
    case 'p':
        return parse_number(argument, 0, 1, &(int){0});
    case 'I':
        return parse_number(argument, 0, 1, &options->per_iteration);
    case 'J':
        return parse_file(text, options);
    case CSV_FLAG:
    case JSON_FLAG:
        return choose_format(argument->letter == CSV_FLAG ? FORMAT_CSV : FORMAT_JSON, options);
    default:
        return parse_fixed(argument->letter, argument);
    }
}

/* Fills in what the flags left open, and drops what the collective has no use for. */
static bool settle(bench_options_t *options)
{
    if (!settle_sizes(&options->minimum, &options->maximum, DEFAULT_MINIMUM, DEFAULT_MAXIMUM))
        return false;
    if (options->cycles == 0 && (*options->file || options->format != FORMAT_TABLE))
        return complain("-N 0 never ends, and CSV and JSON are written at the end");
    /* As in nccl-tests, a factor above 1 wins, and a factor of 1 means steps of 1 MiB. */
    if (options->factor > 1)
        options->step = 0;
    else if (options->factor == 1 && !options->step)
        options->step = 1 << 20;
    else if (!options->step)
        options->factor = 2;
    if (!tutti_has_data(options->collective)) {
        options->minimum = options->maximum = options->checks = 0;
        options->dtype = TUTTI_FLOAT32;
    }
    if (!options->collective->rooted)
        options->root = 0;
    if (!options->collective->reduces)
        options->op = TUTTI_SUM;
    if (options->collective->prefix && options->op == TUTTI_AVG)
        return complain("%s has no op avg", options->collective->name);
    if (options->op != EVERY && options->dtype != EVERY &&
        !bench_op_fits(options->op, options->collective, options->dtype))
        return complain("%s has no op %s; `-o all` runs those that it has",
                        dtype_name(options->dtype), bench_op_name(options->op));
    return true;
}

bool options_parse(int argc, char **argv, bench_options_t *options)
{
    flag_t all[OWN_FLAGS + FIXED_FLAGS + 1] = {0};
    int collective;

    for (int i = 0; i < OWN_FLAGS + FIXED_FLAGS; i++)
        all[i] = i < OWN_FLAGS ? flags[i] : fixed_flags[i - OWN_FLAGS].flag;
    *options = (bench_options_t){.minimum = UNSET_SIZE,
                                 .maximum = UNSET_SIZE,
                                 .iterations = 20,
                                 .warmups = 5,
                                 .checks = 1,
                                 .aggregated = 1,
                                 .blocking = BLOCKING_WAIT,
                                 .average = AVERAGE_MAX,
                                 .cycles = 1,
                                 .dtype = TUTTI_FLOAT32,
                                 .op = TUTTI_SUM,
                                 .memory = TUTTI_MEMORY_HOST};
    if (!flags_parse(argc, argv, &(syntax_t){usage, print_choices, all, .take = take_flag},
                     options))
        return false;
    if (optind != argc - 1) {
        fputs("tutti bench: name one collective: ", stderr);
        list_names(stderr, collective_name);
        return false;
    }
    if (!parse_name("collective", collective_name, argv[optind], &collective))
        return false;
    options->collective = bench_collective(collective);
    return settle(options);
}
