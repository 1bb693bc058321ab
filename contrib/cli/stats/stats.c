/* `tutti stats`: its command line, and the tables of each run. */
#include "stats.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "../commands.h"
#include "../flags.h"

static const char usage[] =
    "usage: tutti stats FILE...\n\n"
    "Reads the lines that a job's processes appended to TUTTI_STATS=FILE, or with - standard "
    "input.\n"
    "For each run it shows where the time went, and which rank keeps the others waiting. Exits\n"
    "with 2 if it cannot use a line.\n";

/* Of a run with more than twice as many ranks, those are shown that waited least and most. */
enum { RANKS_AT_EACH_END = 32 };

/* ---- Cells ---- */

static void print_bytes(double bytes)
{
    static const char *const units[] = {"B", "KiB", "MiB", "GiB", "TiB", "PiB"};
    size_t unit = 0;

    for (; bytes >= 1024 && unit + 1 < sizeof units / sizeof *units; unit++)
        bytes /= 1024;
    printf(" %*.*f %s", 10 - (int)strlen(units[unit]), unit > 0, bytes, units[unit]);
}

static void print_time(double seconds, double whole)
{
    printf(" %10s %3.0f%%", seconds_text(seconds), whole > 0 ? 100 * seconds / whole : 0);
}

/* Which columns a run has figures for. */
typedef struct {
    bool passed_on, times;
} columns_t;

static void print_heads(columns_t columns)
{
    printf(" %10s", "served");
    if (columns.passed_on)
        printf(" %10s", "passed on");
    if (columns.times)
        printf(" %11s %15s %15s", "bytes", "waiting", "moving");
}

static void print_tally(const tally_t *tally, double elapsed, columns_t columns)
{
    printf(" %10.0f", tally->served);
    if (columns.passed_on)
        printf(" %10.0f", tally->passed_on);
    if (!columns.times)
        return;
    print_bytes(tally->bytes);
    print_time(tally->waiting, elapsed);
    print_time(tally->moving, elapsed);
}

/* ---- By call ---- */

static int by_name(const void *left, const void *right)
{
    return strcmp(((const tally_t *)left)->name, ((const tally_t *)right)->name);
}

static int by_falling_time(const void *left, const void *right)
{
    const tally_t *a = left, *b = right;

    return COMPARE(b->waiting + b->moving, a->waiting + a->moving) ?: by_name(a, b);
}

/* Returns how many names there are. */
static size_t sum_by_name(const process_t *processes, size_t count, tally_t **sums)
{
    size_t all = 0, names = 0;

    FOR_EACH (process, processes, count)
        all += process->tally_count;

    tally_t *tallies = *sums = allocate(all, sizeof *tallies), *end = tallies;
    FOR_EACH (process, processes, count)
        end = mempcpy(end, process->tallies, process->tally_count * sizeof *end);
    qsort(tallies, all, sizeof *tallies, by_name);
    FOR_EACH (tally, tallies, all) {
        if (names > 0 && by_name(&tallies[names - 1], tally) == 0)
            tally_add(&tallies[names - 1], tally);
        else
            tallies[names++] = *tally;
    }
    return names;
}

static void print_calls(const process_t *processes, size_t count, columns_t columns)
{
    tally_t *sums;
    size_t names = sum_by_name(processes, count, &sums);
    double elapsed = 0;

    FOR_EACH (process, processes, count)
        elapsed += process->elapsed;
    qsort(sums, names, sizeof *sums, by_falling_time);
    printf("  %-18s", "call, all ranks");
    print_heads(columns);
    putchar('\n');
    FOR_EACH (sum, sums, names) {
        printf("  %-18s", sum->name);
        print_tally(sum, elapsed, columns);
        putchar('\n');
    }
}

/* ---- By rank ---- */

static int by_run_and_rank(const void *left, const void *right)
{
    const process_t *a = left, *b = right;

    return COMPARE(a->run, b->run) ?: COMPARE(a->rank, b->rank);
}

static int by_waiting(const void *left, const void *right)
{
    const process_t *a = left, *b = right;

    return COMPARE(a->total.waiting, b->total.waiting) ?: COMPARE(a->rank, b->rank);
}

static void print_rank(const process_t *process, columns_t columns)
{
    printf("  %-18d", process->rank);
    print_tally(&process->total, process->elapsed, columns);
    if (columns.times)
        print_time(MAX(time_elsewhere(process), 0), process->elapsed);
    putchar('\n');
}

/* It may change their order. */
static void print_ranks(process_t *processes, size_t count, columns_t columns)
{
    size_t left_out = count - MIN(count, 2 * (size_t)RANKS_AT_EACH_END);

    if (left_out > 0)
        qsort(processes, count, sizeof *processes, by_waiting);
    printf("  %-18s", "rank");
    print_heads(columns);
    printf("%*s\n", columns.times ? 16 : 0, columns.times ? "elsewhere" : "");
    for (size_t i = 0; i < count; i++) {
        if (i == RANKS_AT_EACH_END && left_out > 0) {
            printf("  (%zu more, between those that waited least and most)\n", left_out);
            i += left_out;
        }
        print_rank(&processes[i], columns);
    }
}

/* ---- Runs ---- */

static void print_missing(const process_t *processes, size_t count)
{
    ranks_t missing = {0};
    int next = 0;

    FOR_EACH (process, processes, count) {
        ranks_add_range(&missing, next, process->rank - 1);
        next = process->rank + 1;
    }
    ranks_add_range(&missing, next, processes->size - 1);
    if (processes->size > 0 && missing.count > 0)
        printf(
            "  note: no line from %s; a process writes none if it is killed, or leaves by _exit\n",
            ranks_text(&missing));
}

static void print_run(process_t *processes, size_t count)
{
    columns_t columns = {0};
    double elapsed = 0;

    FOR_EACH (process, processes, count) {
        columns.passed_on |= process->total.passed_on > 0;
        columns.times |= process->has_times;
        elapsed = MAX(elapsed, process->elapsed);
    }
    if (processes->job)
        printf("job %s, ", processes->job);
    printf("%zu process%s", count, count == 1 ? "" : "es");
    if (columns.times)
        printf(", %s from the first call to the last", seconds_text(elapsed));
    putchar('\n');
    print_missing(processes, count);
    print_calls(processes, count, columns);
    putchar('\n');
    print_ranks(processes, count, columns);
    if (columns.times && count > 1) {
        putchar('\n');
        judge_stragglers(processes, count);
    }
}

static void print_runs(const stats_t *stats)
{
    process_t *processes = stats->processes;

    qsort(processes, stats->count, sizeof *processes, by_run_and_rank);
    for (size_t first = 0, end = 0; first < stats->count; first = end) {
        while (end < stats->count && processes[end].run == processes[first].run)
            end++;
        if (stats->run_count > 1)
            printf("%sRun %zu of %zu: ", first > 0 ? "\n" : "", processes[first].run + 1,
                   stats->run_count);
        print_run(processes + first, end - first);
    }
}

static int stats_main(int argc, char **argv)
{
    stats_t stats = {0};
    char path[PATH_MAX];

    if (!flags_parse(argc, argv, &(syntax_t){.usage = usage}, NULL) ||
        !(optind < argc || complain("name the file that TUTTI_STATS named")))
        return EXIT_USAGE;
    for (int i = optind; i < argc; i++) {
        if (parse_path(argv[i], path))
            stats_read(&stats, path);
        else
            stats.problems++;
    }
    if (stats.count > 0)
        print_runs(&stats);
    else if (stats.problems == 0)
        say_problem(
            "there is no line in \"%s\"; each process that has used Tutti appends one as it "
            "exits",
            printable(argv[optind]));

    bool is_usable = flush_output() && stats.count > 0 && stats.problems == 0;
    stats_free(&stats);
    return is_usable ? EXIT_SUCCESS : EXIT_UNUSABLE;
}

COMMAND("stats", "show where a job's time went", stats_main);
