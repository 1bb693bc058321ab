/* Command lines from a table of flags, and their values as people type them. A function that
 * returns false has said what is wrong. */
#pragma once

#include <limits.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <tutti/collectives.h>
#include <unistd.h>

typedef struct {
    int letter;                      /* from LONG_FLAG up, the flag has only its name */
    const char *name, *value, *help; /* one without help is not listed */
} flag_t;

enum { LONG_FLAG = 256, FLAGS_MAX = 48 };

/* A flag on a command line. */
typedef struct {
    int letter;
    char name[32];    /* "-n" or "--ranks", as it was given */
    const char *text; /* its value, or NULL */
} argument_t;

typedef struct {
    const char *usage;        /* the help above the flags */
    void (*print_more)(void); /* and below them, or NULL */
    const flag_t *flags;      /* ends with a NULL name; NULL if there are none */
    bool (*take)(const argument_t *argument, void *options);
    bool one_dash;   /* a name may have a single dash, as mpirun's -np has */
    bool flags_lead; /* the first other argument ends the flags */
} syntax_t;

/* Leaves the other arguments from argv[optind] on. On -h or --help it prints the help and exits. */
bool flags_parse(int argc, char **argv, const syntax_t *syntax, void *options);

typedef const char *(*name_fn)(int index); /* NULL past the last */

/* Prints a line on standard error, after the command's name. */
void name_command(const char *name);
void say_problem(const char *format, ...) __attribute__((format(printf, 1, 2)));
#define complain(...) (say_problem(__VA_ARGS__), false)

/* Whether all that was printed has been written. */
bool flush_output(void);

/* Ignores case, blanks, dashes and underscores, so "All_Reduce" is "allreduce". */
bool same_word(const char *a, const char *b);
void list_names(FILE *out, name_fn name);
void print_memory_types(void);

const char *planned_name(int index); /* the collectives, without send and recv */
const char *dtype_name(int index);
const char *op_name(int index);
const char *memory_name(int index);
const char *any_memory_name(int index); /* with auto */

/* Takes other libraries' names too, as tutti_name_matches does. */
bool parse_name(const char *what, name_fn name, const char *text, int *index);
bool parse_collective(const char *text, tutti_collective_t *collective); /* one that has plans */
bool parse_path(const char *text, char path[PATH_MAX]);                  /* expands ~ */

bool parse_number(const argument_t *argument, int least, int most, int *value);
bool parse_size(const argument_t *argument, size_t least, size_t *bytes);
bool parse_buffer_size(const argument_t *argument, size_t least, size_t *bytes); /* two must fit */
bool parse_seconds(const argument_t *argument, double least, double most, double *seconds);

/* Gives -b and -e their defaults where they are still UNSET_SIZE, and checks their order. */
#define UNSET_SIZE SIZE_MAX
bool settle_sizes(size_t *minimum, size_t *maximum, size_t usual_minimum, size_t usual_maximum);
