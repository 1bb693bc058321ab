/* The command line of `tutti bench`, which takes the flags and names of nccl-tests. */
#include <stdio.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "bench.h"
#include "flags.h"

#define UNSET SIZE_MAX

enum { DEFAULT_MINIMUM = 8, DEFAULT_MAXIMUM = 32 << 20 };

enum { CSV_FLAG = LONG_FLAG, JSON_FLAG };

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
    {'m', "memory", "TYPE", "where the buffers are: host, shared, cuda or ze (host)"},
    {'g', "ngpus", "1", "accepted, since each process is one rank"},
    {CSV_FLAG, "csv", NULL, "print CSV in place of the table"},
    {JSON_FLAG, "json", NULL, "print JSON in place of the table"},
    {'J', "output_file", "FILE", "also write the results to FILE, a .csv or a .json"},
    {'h', "help", NULL, "print this"},
    {0},
};

static const char *collective_name(int index)
{
    return bench_collectives[index].name;
}

static const char *dtype_name(int index)
{
    return tutti_dtype_name(index);
}

static const char *op_name(int index)
{
    return tutti_op_name(index);
}

void options_print_help(void)
{
    puts("usage: tutti run -n RANKS tutti bench COLLECTIVE [OPTION...]\n\n"
         "Measures latency and bandwidth by size, and checks the results.\n");
    flags_print(flags);
    fputs("\nCollectives: ", stdout);
    list_names(stdout, collective_name);
    fputs("Datatypes: ", stdout);
    list_names(stdout, dtype_name);
    fputs("Ops: ", stdout);
    list_names(stdout, op_name);
}

static bool parse_all(const char *text, int *value)
{
    *value = EVERY;
    return same_word(text, "all");
}

static bool parse_file(const char *text, bench_options_t *options)
{
    const char *suffix = strrchr(text, '.') ?: "";

    options->file = text;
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

static bool parse_flag(int flag, const char *text, void *context)
{
    bench_options_t *options = context;

    switch (flag) {
    case 'b':
        return parse_size(flag, text, 0, &options->minimum);
    case 'e':
        return parse_size(flag, text, 0, &options->maximum);
    case 'i':
        return parse_size(flag, text, 1, &options->step);
    case 'f':
        return parse_number(flag, text, 1, &options->factor);
    case 'n':
        return parse_number(flag, text, 1, &options->iterations);
    case 'w':
        return parse_number(flag, text, 0, &options->warmups);
    case 'c':
        return parse_number(flag, text, 0, &options->checks);
    case 'd':
        return parse_all(text, &options->dtype) ||
               parse_name("datatype", dtype_name, text, &options->dtype);
    case 'o':
        return parse_all(text, &options->op) || parse_name("op", op_name, text, &options->op);
    case 'r':
        return parse_all(text, &options->root) || parse_number(flag, text, 0, &options->root);
    case 'm':
        return parse_memory_or_shared(text, &options->memory, &options->shared);
    case 'g':
        return strcmp(text, "1") == 0 ||
               complain("-g can only be 1: each process is one rank, so use `tutti run -n`");
    case 'J':
        return parse_file(text, options);
    case CSV_FLAG:
        return choose_format(FORMAT_CSV, options);
    case JSON_FLAG:
        return choose_format(FORMAT_JSON, options);
    default:
        options->help = true;
        return true;
    }
}

/* Fills in what the flags left open, and drops what the collective has no use for. */
static bool settle(bench_options_t *options)
{
    if (options->minimum == UNSET)
        options->minimum = MIN(options->maximum, DEFAULT_MINIMUM);
    if (options->maximum == UNSET)
        options->maximum = MAX(options->minimum, DEFAULT_MAXIMUM);
    if (options->minimum > options->maximum)
        return complain("-b is %zu bytes, which is more than -e, %zu", options->minimum,
                        options->maximum);
    /* As in nccl-tests, a factor above 1 wins, and a factor of 1 means steps of 1 MiB. */
    if (options->factor > 1)
        options->step = 0;
    else if (options->factor == 1 && !options->step)
        options->step = 1 << 20;
    else if (!options->step)
        options->factor = 2;
    if (options->collective->collective == TUTTI_BARRIER) {
        options->minimum = options->maximum = options->checks = 0;
        options->dtype = TUTTI_FLOAT32;
    }
    if (!options->collective->rooted)
        options->root = 0;
    if (!options->collective->reduces)
        options->op = TUTTI_SUM;
    if (options->op != EVERY && options->dtype != EVERY &&
        !tutti_op_fits(options->op, options->dtype))
        return complain("%s has no op %s; `-o all` runs those that it has\n",
                        dtype_name(options->dtype), op_name(options->op));
    return true;
}

bool options_parse(int argc, char **argv, bench_options_t *options)
{
    int collective;

    *options = (bench_options_t){.minimum = UNSET,
                                 .maximum = UNSET,
                                 .iterations = 20,
                                 .warmups = 5,
                                 .checks = 1,
                                 .dtype = TUTTI_FLOAT32,
                                 .op = TUTTI_SUM,
                                 .memory = TUTTI_MEMORY_HOST};
    if (!flags_parse(argc, argv, flags, parse_flag, options))
        return false;
    if (options->help)
        return true;
    if (optind != argc - 1) {
        fputs("tutti bench: name one collective: ", stderr);
        list_names(stderr, collective_name);
        return false;
    }
    if (!parse_name("collective", collective_name, argv[optind], &collective))
        return false;
    options->collective = &bench_collectives[collective];
    return settle(options);
}
