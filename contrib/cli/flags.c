/* Reads a command line by a table of flags, and the names, numbers and sizes in it. */
#include "flags.h"

#include <ctype.h>
#include <errno.h>
#include <getopt.h>
#include <math.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <tutti/spelling.h>

static char command[32]; /* "tutti run" */

void name_command(const char *name)
{
    snprintf(command, sizeof command, "tutti %s", name);
}

void say_problem(const char *format, ...)
{
    char problem[2 * PATH_MAX];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(problem, sizeof problem, format, arguments);
    va_end(arguments);
    fprintf(stderr, "%s: %s\n", command, problem);
}

bool flush_output(void)
{
    return (fflush(stdout) == 0 && !ferror(stdout)) ||
           complain("cannot write the output: %s", strerror(errno));
}

static void print_help(const syntax_t *syntax, const flag_t *flags)
{
    int width = 0;

    for (const flag_t *flag = flags; flag->name; flag++)
        if (flag->help)
            width = MAX(width, (int)(strlen(flag->name) + strlen(flag->value ?: "")));
    printf("%s\n", syntax->usage);
    for (const flag_t *flag = flags; flag->name; flag++) {
        if (!flag->help)
            continue;
        if (flag->letter < LONG_FLAG)
            printf("  -%c,", flag->letter);
        else
            fputs("     ", stdout);
        printf(" --%s %-*s  %s\n", flag->name, width - (int)strlen(flag->name), flag->value ?: "",
               flag->help);
    }
    if (syntax->print_more)
        syntax->print_more();
}

bool flags_parse(int argc, char **argv, const syntax_t *syntax, void *options)
{
    flag_t flags[FLAGS_MAX + 2] = {0}, *flag = flags;
    struct option long_flags[FLAGS_MAX + 2] = {0};
    char short_flags[2 * FLAGS_MAX + 3], *end = stpcpy(short_flags, syntax->flags_lead ? "+" : "");

    for (int i = 0; syntax->flags && i < FLAGS_MAX && syntax->flags[i].name; i++)
        *flag++ = syntax->flags[i];
    *flag = (flag_t){'h', "help", NULL, "print this"};
    for (int i = 0; flags[i].name; i++) {
        long_flags[i] = (struct option){flags[i].name, !!flags[i].value, NULL, flags[i].letter};
        if (flags[i].letter < LONG_FLAG)
            end += sprintf(end, "%c%s", flags[i].letter, flags[i].value ? ":" : "");
    }
    argv[0] = command; /* for getopt's messages */
    for (;;) {
        int index = -1, letter = (syntax->one_dash ? getopt_long_only : getopt_long)(
                            argc, argv, short_flags, long_flags, &index);
        argument_t argument = {letter, {'-', (char)letter}, optarg};

        if (letter == -1)
            return true;
        if (letter == '?')
            return complain("`%s --help` lists the options", command);
        if (letter == 'h') {
            print_help(syntax, flags);
            exit(EXIT_SUCCESS);
        }
        if (index >= 0)
            snprintf(argument.name, sizeof argument.name, "--%s", flags[index].name);
        if (!syntax->take(&argument, options))
            return false;
    }
}

void list_names(FILE *out, name_fn name)
{
    for (int i = 0; name(i); i++)
        fprintf(out, "%s%s", name(i), name(i + 1) ? " " : "\n");
}

/* The row of the index-th collective that has plans, or NULL. */
static const tutti_collective_info_t *planned(int index)
{
    const tutti_collective_info_t *info;

    for (int row = 0; (info = tutti_collective_info(row)); row++)
        if (!info->point_to_point && index-- == 0)
            break;
    return info;
}

void print_memory_types(void)
{
    fputs("Memory types: ", stdout);
    list_names(stdout, memory_name);
}

const char *planned_name(int index)
{
    return planned(index) ? planned(index)->name : NULL;
}

bool parse_collective(const char *text, tutti_collective_t *collective)
{
    int index;

    if (!parse_name("collective", planned_name, text, &index))
        return false;
    *collective = planned(index)->collective;
    return true;
}

const char *dtype_name(int index)
{
    return tutti_dtype_name(index);
}

const char *op_name(int index)
{
    return tutti_op_name(index);
}

const char *memory_name(int index)
{
    return tutti_memory_name(TUTTI_MEMORY_HOST + index);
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
    fprintf(stderr, "%s: there is no %s \"%s\"; choose from: ", command, what, text);
    list_names(stderr, name);
    return false;
}

bool parse_path(const char *text, char path[PATH_MAX])
{
    return tutti_path_expand(text, path, PATH_MAX) == TUTTI_OK ||
           complain("%s", tutti_last_error());
}

bool parse_number(const argument_t *argument, int least, int most, int *value)
{
    char *end;
    long long number = strtoll(argument->text, &end, 10);

    if (end == argument->text || end[strspn(end, " \t\r\n")] || number < least || number > most)
        return complain("%s takes a whole number from %d to %d, not \"%s\"", argument->name, least,
                        most, argument->text);
    *value = (int)number;
    return true;
}

bool parse_size(const argument_t *argument, size_t least, size_t *bytes)
{
    return (tutti_size_parse(argument->text, strlen(argument->text), bytes) && *bytes >= least) ||
           complain("%s takes a size such as 8, 64K or 1.5MiB, not \"%s\"", argument->name,
                    argument->text);
}

bool parse_buffer_size(const argument_t *argument, size_t least, size_t *bytes)
{
    size_t memory = (size_t)sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);

    return parse_size(argument, least, bytes) &&
           (*bytes <= memory / 2 ||
            complain("%s %s is too large: a rank needs two such buffers, and this host has %zu MiB",
                     argument->name, argument->text, memory >> 20));
}

bool settle_sizes(size_t *minimum, size_t *maximum, size_t usual_minimum, size_t usual_maximum)
{
    if (*minimum == UNSET_SIZE)
        *minimum = MIN(*maximum, usual_minimum);
    if (*maximum == UNSET_SIZE)
        *maximum = MAX(*minimum, usual_maximum);
    return *minimum <= *maximum ||
           complain("-b is %zu bytes, which is more than -e, %zu", *minimum, *maximum);
}

bool parse_seconds(const argument_t *argument, double least, double most, double *seconds)
{
    int64_t nanoseconds = 0;
    bool valid = tutti_duration_parse(argument->text, strlen(argument->text), &nanoseconds);
    char range[64] = "";

    *seconds = (double)nanoseconds / 1e9;
    if (valid && *seconds >= least && *seconds <= most)
        return true;
    if (isfinite(most))
        snprintf(range, sizeof range, ", of %gms or more and at most %gh", least * 1e3,
                 most / 3600);
    return complain("%s takes a time such as 20s or 5m%s, not \"%s\"", argument->name, range,
                    argument->text);
}
