/* Reads the lines of TUTTI_STATS, and trusts nothing in them. docs/trace-formats.md defines them.
 */
#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "../flags.h"
#include "stats.h"

enum { LINE_BYTES_MAX = 1 << 20, PROBLEMS_SHOWN = 8 };

#define FIGURE_MAX 1e19
#define BYTE_ORDER_MARK "\xef\xbb\xbf"

/* ---- One line. A bad value reads as 0, and the first is remembered. ---- */

typedef struct {
    const json_t *line;
    const char *problem;
} line_reader_t;

static void refuse(line_reader_t *reader, const char *key, const char *wanted)
{
    if (!reader->problem)
        reader->problem = phrase("\"%s\" does not hold %s", key, wanted);
}

/* In these five, what is absent is no problem. */
static double figure_at(line_reader_t *reader, const json_t *object, const char *key)
{
    const json_t *value = json_object_get(object, key);
    double figure = json_number_value(value);

    if (!value || (json_is_number(value) && figure >= 0 && figure <= FIGURE_MAX))
        return figure;
    refuse(reader, key, "a number from 0 up");
    return 0;
}

static int integer_at(line_reader_t *reader, const char *key)
{
    const json_t *value = json_object_get(reader->line, key);
    json_int_t number = json_integer_value(value);

    if (!value || (json_is_integer(value) && number >= 0 && number < INT_MAX))
        return (int)number;
    refuse(reader, key, "a whole number from 0 up");
    return 0;
}

static const char *text_at(line_reader_t *reader, const char *key)
{
    const json_t *value = json_object_get(reader->line, key);

    if (value && !json_is_string(value))
        refuse(reader, key, "text");
    return printable(json_string_value(value));
}

static json_t *object_at(line_reader_t *reader, const char *key)
{
    json_t *value = json_object_get(reader->line, key);

    if (value && !json_is_object(value))
        refuse(reader, key, "an object");
    return value;
}

static spans_t spans_at(line_reader_t *reader, const char *key)
{
    const json_t *spans = object_at(reader, key);

    return (spans_t){figure_at(reader, spans, "total_s"), figure_at(reader, spans, "squares"),
                     figure_at(reader, spans, "longest_s")};
}

static void read_tallies(line_reader_t *reader, process_t *process)
{
    json_t *served = object_at(reader, "served"), *passed_on = object_at(reader, "passed_on");
    const json_t *bytes = object_at(reader, "bytes"), *waiting = object_at(reader, "waiting_s");
    const json_t *moving = object_at(reader, "moving_s"), *value;
    const char *name;

    process->has_times = waiting && moving;
    process->tally_count = json_object_size(served) + json_object_size(passed_on);

    tally_t *next = process->tallies = allocate(process->tally_count, sizeof *next);
    json_object_foreach(served, name, value) *next++ = (tally_t){
        printable(name), .served = figure_at(reader, served, name),
        .bytes = figure_at(reader, bytes, name), .waiting = figure_at(reader, waiting, name),
        .moving = figure_at(reader, moving, name)};
    json_object_foreach(passed_on, name, value) *next++ =
        (tally_t){printable(name), .passed_on = figure_at(reader, passed_on, name)};
    FOR_EACH (tally, process->tallies, process->tally_count)
        tally_add(&process->total, tally);
}

/* Returns NULL, or why the line cannot be used. */
static const char *read_process(const json_t *line, process_t *process)
{
    line_reader_t reader = {line, NULL};

    if (!json_object_get(line, "rank") || !json_object_get(line, "served"))
        return "it is no object with \"rank\" and \"served\"";
    *process = (process_t){.rank = integer_at(&reader, "rank"),
                           .size = integer_at(&reader, "size"),
                           .pid = integer_at(&reader, "pid"),
                           .job = text_at(&reader, "job"),
                           .host = text_at(&reader, "host"),
                           .elapsed = figure_at(&reader, line, "elapsed_s"),
                           .run_delay = figure_at(&reader, line, "run_delay_s"),
                           .waits = spans_at(&reader, "long_waits"),
                           .pauses = spans_at(&reader, "long_pauses")};
    if (process->size > 0 && process->rank >= process->size)
        refuse(&reader, "rank", "a number below \"size\"");
    read_tallies(&reader, process);
    return reader.problem;
}

/* ---- Runs ---- */

static bool take_place(stats_t *stats, size_t run, int rank)
{
    char key[48];

    snprintf(key, sizeof key, "%zu %d", run, rank);
    if (json_object_get(stats->ranks_in_runs, key))
        return false;
    json_object_set_new(stats->ranks_in_runs, key, json_null());
    return true;
}

/* A line joins the latest run of its job and size, unless that has its rank already. */
static size_t find_run(stats_t *stats, const process_t *process)
{
    char job[48];

    snprintf(job, sizeof job, "%p %d", (const void *)process->job, process->size);

    const json_t *latest = json_object_get(stats->run_by_job, job);
    if (latest && take_place(stats, (size_t)json_integer_value(latest), process->rank))
        return (size_t)json_integer_value(latest);
    json_object_set_new(stats->run_by_job, job, json_integer((json_int_t)stats->run_count));
    take_place(stats, stats->run_count, process->rank);
    return stats->run_count++;
}

static void add_process(stats_t *stats, process_t process)
{
    if (stats->room == 0) {
        stats->run_by_job = required(json_object());
        stats->ranks_in_runs = required(json_object());
    }
    if (stats->count == stats->room) {
        stats->room = 2 * stats->room + 16;
        stats->processes = required(reallocarray(stats->processes, stats->room, sizeof process));
    }
    process.run = find_run(stats, &process);
    stats->processes[stats->count++] = process;
}

void stats_free(stats_t *stats)
{
    free(stats->processes);
    json_decref(stats->run_by_job);
    json_decref(stats->ranks_in_runs);
}

/* ---- The file ---- */

static void note_problem(stats_t *stats, const char *path, size_t number, const char *problem)
{
    if (stats->problems++ < PROBLEMS_SHOWN)
        say_problem("\"%s\", line %zu: %s", printable(path), number, problem);
    else if (stats->problems == PROBLEMS_SHOWN + 1)
        say_problem("more lines cannot be used");
}

/* With its newline, if it has one. Unlike getline, it stops at LINE_BYTES_MAX. */
static size_t next_line(FILE *file, char *text)
{
    size_t bytes = 0;

    for (int byte = 0; byte != '\n' && bytes < LINE_BYTES_MAX && (byte = getc(file)) != EOF;)
        text[bytes++] = (char)byte;
    return bytes;
}

static void take_line(stats_t *stats, const char *path, size_t number, const char *text,
                      size_t bytes)
{
    const char *end = text + bytes, *problem;
    json_error_t error;
    process_t process;

    if (bytes >= strlen(BYTE_ORDER_MARK) && !memcmp(text, BYTE_ORDER_MARK, strlen(BYTE_ORDER_MARK)))
        text += strlen(BYTE_ORDER_MARK);
    while (text < end && isspace((unsigned char)*text))
        text++;
    if (text == end)
        return;

    json_t *line = json_loadb(text, (size_t)(end - text), 0, &error);
    if (!line && *text == '{' && end[-1] != '\n')
        say_problem("\"%s\", line %zu: the last line is cut off, and is left out", printable(path),
                    number);
    else if (!line)
        note_problem(stats, path, number, phrase("it is not JSON: %s", error.text));
    else if ((problem = read_process(line, &process)))
        note_problem(stats, path, number, problem);
    else
        add_process(stats, process);
    json_decref(line);
}

void stats_read(stats_t *stats, const char *path)
{
    static char text[LINE_BYTES_MAX];
    FILE *file = strcmp(path, "-") == 0 ? stdin : fopen(path, "re");

    for (size_t number = 1, bytes; file && (bytes = next_line(file, text)) > 0; number++) {
        if (bytes == LINE_BYTES_MAX) {
            note_problem(stats, path, number, "it is longer than 1 MiB, so the rest is not read");
            break;
        }
        take_line(stats, path, number, text, bytes);
    }
    if (!file || ferror(file)) {
        const char *reason = strerror(errno);

        say_problem("cannot read \"%s\": %s", printable(path), reason);
        stats->problems++;
    }
    if (file && file != stdin)
        fclose(file);
}
