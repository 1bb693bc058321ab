/* The command line of `tutti tune`. */
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "../flags.h"
#include "tune.h"

#define UNSET SIZE_MAX

enum { DEFAULT_MINIMUM = 4, DEFAULT_MAXIMUM = 16 << 20, LONGEST_SECONDS = 24 * 3600 };
enum { OVERWRITE_FLAG = LONG_FLAG };

static const flag_t flags[] = {
    {'o', "output", "FILE", "the file to write (tutti-tuned.cfg)"},
    {OVERWRITE_FLAG, "overwrite", NULL, "replace that file if it exists"},
    {'t', "time", "TIME", "the most to spend on measuring, such as 20s or 5m (60s)"},
    {'b', "minbytes", "SIZE", "the smallest buffer, such as 8, 64K or 1MiB (4)"},
    {'e', "maxbytes", "SIZE", "the largest buffer (16M)"},
    {'m', "memory", "TYPE", "where the buffers are: host, cuda or ze (host)"},
    {'h', "help", NULL, "print this"},
    {0},
};

void tune_options_print_help(void)
{
    puts("usage: tutti run -n RANKS tutti tune [COLLECTIVE...] [OPTION...]\n\n"
         "Measures each collective's algorithms on this team, and writes those that beat the\n"
         "default in two runs to a file for TUTTI_CONFIG_FILE.\n");
    flags_print(flags);
    fputs("\nCollectives (all, unless some are named): ", stdout);
    list_names(stdout, planned_name);
}

static bool parse_time(const char *text, double *seconds)
{
    static const struct {
        const char *name;
        double seconds;
    } units[] = {{"", 1}, {"ms", 1e-3}, {"s", 1}, {"sec", 1}, {"m", 60}, {"min", 60}, {"h", 3600}};
    char *unit;
    double number = strtod(text, &unit);

    for (size_t i = 0; i < sizeof units / sizeof *units; i++) {
        *seconds = number * units[i].seconds;
        if (same_word(unit, units[i].name) && *seconds > 0 && *seconds <= LONGEST_SECONDS)
            return true;
    }
    return complain("-t takes a time such as 20s or 5m, of at most 24h, not \"%s\"", text);
}

static bool parse_flag(int flag, const char *text, void *context)
{
    tune_options_t *options = context;

    switch (flag) {
    case 'o':
        return parse_path(text, options->file);
    case OVERWRITE_FLAG:
        options->overwrite = true;
        return true;
    case 't':
        return parse_time(text, &options->seconds);
    case 'b':
        return parse_size(flag, text, 0, &options->minimum);
    case 'e':
        return parse_size(flag, text, 0, &options->maximum);
    case 'm':
        return parse_memory(text, &options->memory);
    default:
        options->help = true;
        return true;
    }
}

static bool parse_collectives(char *list, unsigned *collectives)
{
    for (char *name; (name = strtok_r(list, ", \t\r", &list));) {
        int collective;

        if (same_word(name, "all"))
            *collectives = ~0U;
        else if (parse_name("collective", planned_name, name, &collective))
            *collectives |= 1U << collective;
        else
            return false;
    }
    return true;
}

bool tune_options_parse(int argc, char **argv, tune_options_t *options)
{
    *options = (tune_options_t){.minimum = UNSET,
                                .maximum = UNSET,
                                .memory = TUTTI_MEMORY_HOST,
                                .seconds = 60,
                                .file = "tutti-tuned.cfg"};
    if (!flags_parse(argc, argv, flags, parse_flag, options))
        return false;
    for (int i = optind; i < argc; i++)
        if (!parse_collectives(argv[i], &options->collectives))
            return false;
    options->collectives = (options->collectives ?: ~0U) & ((1U << TUTTI_SEND) - 1);
    if (options->minimum == UNSET)
        options->minimum = MIN(options->maximum, DEFAULT_MINIMUM);
    if (options->maximum == UNSET)
        options->maximum = MAX(options->minimum, DEFAULT_MAXIMUM);
    return options->minimum <= options->maximum ||
           complain("-b is %zu bytes, which is more than -e, %zu", options->minimum,
                    options->maximum);
}
