/* What the parts of `tutti stats` share. Every text is printable, and times are in seconds. */
#pragma once

#include <stddef.h>

#include "../text.h"

/* The calls of one name, or of all. */
typedef struct {
    const char *name;
    double served, passed_on, bytes, waiting, moving;
} tally_t;

/* A process's long waits, or its long pauses between calls. */
typedef struct {
    double total, squares, longest;
} spans_t;

/* One line: one process. */
typedef struct {
    size_t run; /* from 0, in the order of their first lines */
    int rank, size, pid;
    const char *job, *host; /* either may be NULL */
    tally_t *tallies, total;
    size_t tally_count;

    bool has_times;
    double elapsed, run_delay;
    spans_t waits, pauses;
} process_t;

/* Start from zero. */
typedef struct {
    process_t *processes;
    size_t count, room, run_count;
    json_t *run_by_job, *ranks_in_runs;
    size_t problems;
} stats_t;

/* Adds a file's lines, "-" being standard input. It says what it cannot use, and counts that. */
void stats_read(stats_t *stats, const char *path);
void stats_free(stats_t *stats);

static inline void tally_add(tally_t *sum, const tally_t *part)
{
    sum->served += part->served;
    sum->passed_on += part->passed_on;
    sum->bytes += part->bytes;
    sum->waiting += part->waiting;
    sum->moving += part->moving;
}

/* The program's own time. Threads that wait at once can make it negative. */
static inline double time_elsewhere(const process_t *process)
{
    return process->elapsed - process->total.waiting - process->total.moving;
}

static inline const char *seconds_text(double seconds)
{
    return duration_text(seconds * 1e9);
}

/* Prints which of a run's processes keep the others waiting, or that none does. */
void judge_stragglers(const process_t *processes, size_t count);
