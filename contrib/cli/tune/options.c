/* The command line of `tutti tune`. */
#include <stdlib.h>
#include <string.h>

#include "../flags.h"
#include "tune.h"

enum { DEFAULT_MINIMUM = 4, DEFAULT_MAXIMUM = 16 << 20, LONGEST_SECONDS = 24 * 3600 };
enum { OVERWRITE_FLAG = LONG_FLAG };

const tutti_dtype_t tuned_dtypes[] = {TUTTI_FLOAT32, TUTTI_BFLOAT16, TUTTI_FLOAT16,
                                      TUTTI_FLOAT8_E4M3, TUTTI_FLOAT8_E5M2};

static const flag_t flags[] = {
    {'o', "output", "FILE", "the file to write (tutti-tuned.cfg)"},
    {OVERWRITE_FLAG, "overwrite", NULL, "replace that file if it exists"},
    {'t', "time", "TIME", "the most to spend on measuring, such as 20s or 5m (60s)"},
    {'b', "minbytes", "SIZE", "the smallest buffer, such as 8, 64K or 1MiB (4)"},
    {'e', "maxbytes", "SIZE", "the largest buffer (16M)"},
    {'d', "datatype", "TYPES", "the datatypes of reductions, with commas between them (all)"},
    {'d', "dtype", "TYPES", NULL},
    {'m', "memory", "TYPE", "the memory type of the buffers (host)"},
    {0},
};

static const char usage[] =
    "usage: tutti run -n RANKS tutti tune [COLLECTIVE...] [OPTION...]\n\n"
    "Measures each collective's algorithms on this team, and writes those that beat the\n"
    "default in two runs to a file for TUTTI_CONFIG_FILE.\n";

static const char *tuned_dtype_name(int index)
{
    return index < TUNED_DTYPES ? tutti_dtype_name(tuned_dtypes[index]) : NULL;
}

static void print_choices(void)
{
    fputs("\nCollectives (all, unless some are named): ", stdout);
    list_names(stdout, planned_name);
    fputs("\nDatatypes: ", stdout);
    list_names(stdout, tuned_dtype_name);
    print_memory_types();
}

static bool parse_memory(const char *text, tutti_memory_t *memory)
{
    int index;

    if (!parse_name("memory type", memory_name, text, &index))
        return false;
    *memory = TUTTI_MEMORY_HOST + index;
    return true;
}

static bool parse_dtypes(const char *text, unsigned *dtypes)
{
    char *copy = strdup(text), *list = copy;
    bool parsed = copy || complain("out of memory");
    int index;

    for (char *name; parsed && (name = strtok_r(list, ", \t\r", &list));)
        if (same_word(name, "all"))
            *dtypes = ~0U;
        else if ((parsed = parse_name("datatype to tune", tuned_dtype_name, name, &index)))
            *dtypes |= 1U << tuned_dtypes[index];
    free(copy);
    return parsed;
}

static bool take_flag(const argument_t *argument, void *context)
{
    tune_options_t *options = context;

    switch (argument->letter) {
    case 'o':
        return parse_path(argument->text, options->file);
    case OVERWRITE_FLAG:
        return options->overwrite = true;
    case 't':
        return parse_seconds(argument, 0.001, LONGEST_SECONDS, &options->seconds);
    case 'd':
        return parse_dtypes(argument->text, &options->dtypes);
    case 'b':
        return parse_buffer_size(argument, 0, &options->minimum);
    case 'e':
        return parse_buffer_size(argument, 0, &options->maximum);
    default:
        return parse_memory(argument->text, &options->memory);
    }
}

static bool parse_collectives(char *list, unsigned *collectives)
{
    for (char *name; (name = strtok_r(list, ", \t\r", &list));) {
        tutti_collective_t collective;

        if (same_word(name, "all"))
            *collectives = ~0U;
        else if (parse_collective(name, &collective))
            *collectives |= 1U << collective;
        else
            return false;
    }
    return true;
}

bool tune_options_parse(int argc, char **argv, tune_options_t *options)
{
    *options = (tune_options_t){.minimum = UNSET_SIZE,
                                .maximum = UNSET_SIZE,
                                .memory = TUTTI_MEMORY_HOST,
                                .seconds = 60,
                                .file = "tutti-tuned.cfg"};
    if (!flags_parse(argc, argv, &(syntax_t){usage, print_choices, flags, .take = take_flag},
                     options))
        return false;
    for (int i = optind; i < argc; i++)
        if (!parse_collectives(argv[i], &options->collectives))
            return false;
    options->collectives = options->collectives ?: ~0U;
    options->dtypes = options->dtypes ?: ~0U;
    return settle_sizes(&options->minimum, &options->maximum, DEFAULT_MINIMUM, DEFAULT_MAXIMUM);
}
