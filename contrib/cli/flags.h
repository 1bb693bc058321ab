/* Command lines from a table of flags, and their values as people type them. A function that
 * returns false has said what is wrong. */
#pragma once

#include <limits.h>
#include <stdbool.h>
#include <stdio.h>

typedef struct {
    int letter;                      /* from LONG_FLAG up, the flag has only its name */
    const char *name, *value, *help; /* one without help is not listed */
} flag_t;

enum { LONG_FLAG = 256, FLAGS_MAX = 48 };

typedef bool (*flag_fn)(int letter, const char *text, void *context);
typedef const char *(*name_fn)(int index); /* NULL past the last */

/* `flags` ends with a NULL name. The other arguments are left from argv[optind] on. */
bool flags_parse(int argc, char **argv, const flag_t *flags, flag_fn take, void *context);
void flags_print(const flag_t *flags);

/* Prints a line on standard error, after the command's name. */
void name_command(const char *name);
void say_problem(const char *format, ...) __attribute__((format(printf, 1, 2)));
#define complain(...) (say_problem(__VA_ARGS__), false)

/* Ignores case, blanks, dashes and underscores, so "All_Reduce" is "allreduce". */
bool same_word(const char *a, const char *b);
void list_names(FILE *out, name_fn name);

const char *planned_name(int index); /* the collectives, without send and recv */
const char *dtype_name(int index);
const char *op_name(int index);
const char *any_memory_name(int index); /* with auto */

/* Takes other libraries' names too, as tutti_name_matches does. */
bool parse_name(const char *what, name_fn name, const char *text, int *index);
bool parse_number(int letter, const char *text, int least, int *value);
bool parse_range(int letter, const char *text, int least, int most, int *value);
bool parse_path(const char *text, char path[PATH_MAX]); /* expands ~ */

/* Of a buffer, of which the host's memory must hold two. */
bool parse_size(int letter, const char *text, size_t least, size_t *bytes);
