/* The command line of `tutti bench`, which takes the flags and names of nccl-tests. */
#include <ctype.h>
#include <getopt.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "bench.h"

#define complain(...) (fputs("tutti bench: ", stderr), fprintf(stderr, __VA_ARGS__), false)
#define UNSET SIZE_MAX

enum { DEFAULT_MINIMUM = 8, DEFAULT_MAXIMUM = 32 << 20 };

static const struct {
    char letter;
    const char *name, *value, *help;
} flags[] = {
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
    {'g', "ngpus", "1", "accepted, since each process is one rank"},
    {'h', "help", NULL, "print this"},
};

enum { FLAG_COUNT = sizeof flags / sizeof *flags };

static const char *const nccl_names[][2] = {{"broadcast", "bcast"},   {"int", "int32"},
                                            {"half", "float16"},      {"float", "float32"},
                                            {"double", "float64"},    {"f8e4m3", "float8_e4m3"},
                                            {"f8e5m2", "float8_e5m2"}};

typedef const char *(*name_fn)(int index); /* NULL past the last */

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

static void list_names(FILE *out, name_fn name)
{
    for (int i = 0; name(i); i++)
        fprintf(out, "%s%s", name(i), name(i + 1) ? " " : "\n");
}

void options_print_help(void)
{
    puts("usage: tutti run -n RANKS tutti bench COLLECTIVE [OPTION...]\n\n"
         "Measures latency and bandwidth by size, and checks the results.\n");
    for (int i = 0; i < FLAG_COUNT; i++)
        printf("  -%c, --%-12s %-4s  %s\n", flags[i].letter, flags[i].name, flags[i].value ?: "",
               flags[i].help);
    fputs("\nCollectives: ", stdout);
    list_names(stdout, collective_name);
    fputs("Datatypes: ", stdout);
    list_names(stdout, dtype_name);
    fputs("Ops: ", stdout);
    list_names(stdout, op_name);
}

/* Ignores case, blanks, dashes and underscores, so "All_Reduce" is "allreduce". */
static bool same_word(const char *a, const char *b)
{
    for (;; a++, b++) {
        a += strspn(a, "_- \t\r");
        b += strspn(b, "_- \t\r");
        if (!*a || tolower((unsigned char)*a) != tolower((unsigned char)*b))
            return !*a && !*b;
    }
}

static bool parse_name(const char *what, name_fn name, const char *text, int *index)
{
    const char *wanted = text;

    for (size_t i = 0; i < sizeof nccl_names / sizeof *nccl_names; i++)
        if (same_word(text, nccl_names[i][0]))
            wanted = nccl_names[i][1];
    for (*index = 0; name(*index); ++*index)
        if (same_word(wanted, name(*index)))
            return true;
    fprintf(stderr, "tutti bench: there is no %s \"%s\"; choose from: ", what, text);
    list_names(stderr, name);
    return false;
}

static bool parse_all(const char *text, int *value)
{
    *value = EVERY;
    return same_word(text, "all");
}

static bool parse_number(int flag, const char *text, int least, int *value)
{
    char *end;
    long long number = strtoll(text, &end, 10);

    if (end == text || end[strspn(end, " \t\r")] || number < least || number > INT_MAX)
        return complain("-%c takes a whole number from %d to %d, not \"%s\"\n", flag, least,
                        INT_MAX, text);
    *value = (int)number;
    return true;
}

static bool parse_size(int flag, const char *text, size_t least, size_t *bytes)
{
    static const char *const units[][3] = {{"", "B", "bytes"},
                                           {"K", "KB", "KiB"},
                                           {"M", "MB", "MiB"},
                                           {"G", "GB", "GiB"},
                                           {"T", "TB", "TiB"}};
    size_t memory = (size_t)sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
    char *unit;
    double number = strtod(text, &unit);

    for (size_t i = 0; unit != text && i < sizeof units / sizeof **units; i++) {
        double size = number * (double)(UINT64_C(1) << 10 * (i / 3));

        if (!same_word(unit, units[i / 3][i % 3]) || !(size >= (double)least))
            continue;
        if (2 * size > (double)memory)
            return complain("-%c %s is too large: a rank needs two such buffers, and this host has "
                            "%zu MiB\n",
                            flag, text, memory >> 20);
        *bytes = (size_t)size;
        return true;
    }
    return complain("-%c takes a size such as 8, 64K or 1MiB, not \"%s\"\n", flag, text);
}

static bool parse_flag(int flag, const char *text, bench_options_t *options)
{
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
    case 'g':
        return strcmp(text, "1") == 0 ||
               complain("-g can only be 1: each process is one rank, so use `tutti run -n`\n");
    case 'h':
        options->help = true;
        return true;
    default:
        return complain("`tutti bench --help` lists the options\n");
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
        return complain("-b is %zu bytes, which is more than -e, %zu\n", options->minimum,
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
    struct option long_flags[FLAG_COUNT + 1] = {0};
    char short_flags[2 * FLAG_COUNT + 1], *end = short_flags;
    int collective;

    *options = (bench_options_t){.minimum = UNSET,
                                 .maximum = UNSET,
                                 .iterations = 20,
                                 .warmups = 5,
                                 .checks = 1,
                                 .dtype = TUTTI_FLOAT32,
                                 .op = TUTTI_SUM};
    for (int i = 0; i < FLAG_COUNT; i++) {
        long_flags[i] = (struct option){flags[i].name, !!flags[i].value, NULL, flags[i].letter};
        *end++ = flags[i].letter;
        end = stpcpy(end, flags[i].value ? ":" : "");
    }
    for (int flag; (flag = getopt_long(argc, argv, short_flags, long_flags, NULL)) != -1;)
        if (!parse_flag(flag, optarg, options))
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
