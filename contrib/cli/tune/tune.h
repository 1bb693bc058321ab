/* What the files of `tutti tune` share. All ranks see the same times, and so decide alike. */
#pragma once

#include <limits.h>
#include <stdio.h>

#include "../bench/bench.h"

enum { CANDIDATE_NAME_MAX = 80, SIZE_TEXT_MAX = 24, RULE_MAX = 160 };

/* ---- options.c ---- */

typedef struct {
    unsigned collectives; /* a bit for each tutti_collective_t */
    unsigned dtypes;      /* a bit for each tutti_dtype_t */
    size_t minimum, maximum;
    tutti_memory_t memory;
    double seconds;
    char file[PATH_MAX];
    bool overwrite;
} tune_options_t;

/* Reductions of the small floats are measured each. float32, the first, speaks for all else. */
enum { TUNED_DTYPES = 5 };
extern const tutti_dtype_t tuned_dtypes[TUNED_DTYPES];

/* False after it has said what is wrong. */
bool tune_options_parse(int argc, char **argv, tune_options_t *options);

/* ---- decision.c: from times to choices ---- */

enum { FEWEST_ROUNDS = 7, MOST_ROUNDS = 21 };

/* A candidate's time for one call in each round. One that was dropped has fewer rounds. */
typedef struct {
    char name[CANDIDATE_NAME_MAX];
    double seconds[MOST_ROUNDS];
    int rounds;
    double handicap; /* the gain that it owes for rounding more than the default; up to 1 is none */
} timed_candidate_t;

typedef enum {
    CELL_UNMEASURED,
    CELL_FIXED, /* there is no other candidate, or TUTTI_TUNE decides */
    CELL_UNBEATEN,
    CELL_PROMISING, /* `better` won the first run */
    CELL_KEPT       /* and the second */
} cell_state_t;

/* One collective and datatype at one size. Those that differ only in size are a series: they are
 * neighbours in their list, and ascend. */
typedef struct {
    bench_case_t row;
    size_t bytes; /* as TUTTI_TUNE counts them */
    int pass;     /* each pass measures the sizes between those of the earlier ones */
    cell_state_t state;
    char usual[CANDIDATE_NAME_MAX], better[CANDIDATE_NAME_MAX];
    double usual_seconds, better_seconds, gain; /* medians of the latest run */
    double modelled_seconds;                    /* of the usual candidate */
    double handicap;                            /* of `better` */
    bool compressed;                            /* so it speaks for no other datatype */
    bool keeps_usual; /* it needs a rule for that, since float32's would cover it */
} tune_cell_t;

typedef struct {
    tune_cell_t *items;
    int count;
} cells_t;

static inline bool same_series(const tune_cell_t *cell, const tune_cell_t *other)
{
    return other->row.collective == cell->row.collective && other->row.dtype == cell->row.dtype;
}

/* The candidate whose turn it is, at a place in a round. */
int candidate_at(int round, int place, int count);

/* Whether more rounds would be wasted on it. */
bool is_far_slower(const timed_candidate_t *usual, const timed_candidate_t *other);

/* Takes a run into the cell. The first candidate is the default. */
void cell_judge(tune_cell_t *cell, const timed_candidate_t *candidates, int count);

/* Drops what no rule can say: a choice for only some sizes of alltoallv. Sets `keeps_usual`. */
void cells_settle(cells_t *cells);

/* Writes the rule for the kept cells from `*next` on, and moves past them. False at the end. */
bool cells_next_rule(const cells_t *cells, int *next, char rule[RULE_MAX]);

const char *size_text(size_t bytes, char text[SIZE_TEXT_MAX]); /* "12k" */

/* ---- trials.c: the measurements ---- */

typedef struct {
    tutti_team_t *team; /* on trial; the world keeps the ranks in step */
    bench_buffers_t buffers;
    double start, now, end; /* `now` and `end` count from `start`; `now` is the team's word */
    double longest_turn;
    int rounds;
} trials_t;

/* Measures a cell in about `share` seconds, or leaves it as it is if time is too short. `smaller`
 * is a measured cell of its series, or NULL. */
tutti_status_t trials_run(trials_t *trials, tune_cell_t *cell, const tune_cell_t *smaller,
                          double share);
tutti_status_t trials_read_clock(trials_t *trials);

/* ---- progress.c, on rank 0 ---- */

void progress_begin(void);
void progress_show(double fraction, const char *run, const tune_cell_t *cell);
void progress_end(void);

/* ---- file.c and report.c, on rank 0 ---- */

/* What the file takes over from the job's own settings. */
typedef struct {
    char *config_text; /* of its config file, less any earlier tuning; or NULL */
    char *environment; /* comments on what was set there; or NULL */
} job_config_t;

/* Both are false after they have said what is wrong. */
bool job_config_read(job_config_t *job_config);
bool tuned_file_write(const tune_options_t *options, const job_config_t *job_config,
                      const cells_t *cells);

void report_print(const tune_options_t *options, const cells_t *cells, double seconds);
