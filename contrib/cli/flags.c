/* Reads a command line by a table of flags, and the names, numbers and sizes in it. */
#include "flags.h"

#include <ctype.h>
#include <getopt.h>
#include <limits.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <tutti/spelling.h>
#include <unistd.h>

static const char *command = "";

void name_command(const char *name)
{
    command = name;
}

void say_problem(const char *format, ...)
{
    char problem[2 * PATH_MAX];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(problem, sizeof problem, format, arguments);
    va_end(arguments);
    fprintf(stderr, "tutti %s: %s\n", command, problem);
}

bool flags_parse(int argc, char **argv, const flag_t *flags, flag_fn take, void *context)
{
    struct option long_flags[FLAGS_MAX + 1] = {0};
    char short_flags[2 * FLAGS_MAX + 1] = "", *end = short_flags;

    for (int i = 0; i < FLAGS_MAX && flags[i].name; i++) {
        long_flags[i] = (struct option){flags[i].name, !!flags[i].value, NULL, flags[i].letter};
        if (flags[i].letter < LONG_FLAG)
            end += sprintf(end, "%c%s", flags[i].letter, flags[i].value ? ":" : "");
    }
    for (int letter; (letter = getopt_long(argc, argv, short_flags, long_flags, NULL)) != -1;) {
        if (letter == '?')
            return complain("`tutti %s --help` lists the options", command);
        if (!take(letter, optarg, context))
            return false;
    }
    return true;
}

void flags_print(const flag_t *flags)
{
    for (; flags->name; flags++) {
        if (!flags->help)
            continue;
        if (flags->letter < LONG_FLAG)
            printf("  -%c,", flags->letter);
        else
            fputs("     ", stdout);
        printf(" --%-12s %-4s  %s\n", flags->name, flags->value ?: "", flags->help);
    }
}

void list_names(FILE *out, name_fn name)
{
    for (int i = 0; name(i); i++)
        fprintf(out, "%s%s", name(i), name(i + 1) ? " " : "\n");
}

const char *planned_name(int index)
{
    return index < TUTTI_SEND ? tutti_collective_name(index) : NULL;
}

const char *dtype_name(int index)
{
    return tutti_dtype_name(index);
}

const char *op_name(int index)
{
    return tutti_op_name(index);
}

const char *any_memory_name(int index)
{
    return tutti_memory_name(index);
}

bool same_word(const char *a, const char *b)
{
    for (;; a++, b++) {
        a += strspn(a, "_- \t\r");
        b += strspn(b, "_- \t\r");
        if (!*a || tolower((unsigned char)*a) != tolower((unsigned char)*b))
            return !*a && !*b;
    }
}

bool parse_name(const char *what, name_fn name, const char *text, int *index)
{
    for (*index = 0; name(*index); ++*index)
        if (tutti_name_matches(text, strlen(text), name(*index)))
            return true;
    fprintf(stderr, "tutti %s: there is no %s \"%s\"; choose from: ", command, what, text);
    list_names(stderr, name);
    return false;
}

bool parse_path(const char *text, char path[PATH_MAX])
{
    return tutti_path_expand(text, path, PATH_MAX) == TUTTI_OK ||
           complain("%s", tutti_last_error());
}

bool parse_number(int letter, const char *text, int least, int *value)
{
    return parse_range(letter, text, least, INT_MAX, value);
}

bool parse_range(int letter, const char *text, int least, int most, int *value)
{
    char *end;
    long long number = strtoll(text, &end, 10);

    if (end == text || end[strspn(end, " \t\r")] || number < least || number > most)
        return complain("-%c takes a whole number from %d to %d, not \"%s\"", letter, least, most,
                        text);
    *value = (int)number;
    return true;
}

bool parse_size(int letter, const char *text, size_t least, size_t *bytes)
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
                            "%zu MiB",
                            letter, text, memory >> 20);
        *bytes = (size_t)size;
        return true;
    }
    return complain("-%c takes a size such as 8, 64K or 1MiB, not \"%s\"", letter, text);
}
