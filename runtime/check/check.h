/* The checker proves a candidate right without moving data. A first pass follows symbols through
 * all ranks' plans; a second runs their lowered programs on components that move those symbols. A
 * broken plan is TUTTI_ERR_INVALID, and the error's text says where it breaks. */
#pragma once

#include "base/hash.h"
#include "base/report.h"
#include "plan/plan.h"

/* Sizes up to this are all checked, with every root. */
enum { CHECK_EVERY_SIZE = 17 };

typedef struct {
    long teams, runs;              /* sets of plans proved, and runs of lowered programs */
    int largest_team, largest_run; /* in ranks */
} coverage_t;

/* Checks one team, as thoroughly as the work budget allows, and adds that to `coverage`. Of the
 * shape only the ranks, hosts and levels count, and `host_of` may be NULL for one host. */
tutti_status_t check_candidate(const tutti_candidate_t *candidate, const tutti_shape_t *shape,
                               coverage_t *coverage);

typedef struct {
    int64_t work_left;    /* below 0: the proof would take more, and says nothing */
    int64_t run_work;     /* spent on lowered programs, which have a budget of their own */
    uint64_t fingerprint; /* of all the plans */
} proof_t;

/* Checks a team that is about to run the candidate: every rank's plan at every root, or none. Work
 * is counted from the plans alone, so every rank comes to the same end. */
tutti_status_t check_for_team(const tutti_candidate_t *candidate, const tutti_shape_t *shape,
                              proof_t *proof);

/* The algorithm over a whole team, with its least parameter. */
tutti_candidate_t check_candidate_of(const tutti_algorithm_t *algorithm,
                                     tutti_collective_t collective);

/* Checks each form of the collective, team size and parameter that the algorithm serves. */
tutti_status_t check_algorithm(const tutti_algorithm_t *algorithm, int largest_size,
                               coverage_t *coverage);

/* Checks what a CL offers for each form of the collective, on teams of many shapes. */
tutti_status_t check_layer(const tutti_cl_t *cl, const void *settings,
                           const tutti_cl_algorithm_t *algorithms, int algorithm_count,
                           tutti_collective_t collective, coverage_t *coverage);

/* ---- Between the passes ---- */

/* Says whose data a value is made of, and by which tree of folds. */
typedef uint64_t symbol_t;

enum { SYMBOL_BITS = 32 };

static inline symbol_t symbol_join(symbol_t left, symbol_t right)
{
    return hash_mix(left, right) >> (64 - SYMBOL_BITS);
}

static inline symbol_t symbol_of_rank(int rank)
{
    return symbol_join(1, (symbol_t)rank);
}

/* A fold's symbol is this, joined with each input's in turn. */
static inline symbol_t symbol_of_fold(bool scales)
{
    return scales ? 2 : 3;
}

/* All ranks' plans for one call. */
typedef struct {
    const tutti_candidate_t *candidate;
    const tutti_collective_info_t *info;
    int size, root, blocks;
    const int *host_of; /* NULL for one host */
    tutti_plan_t *plans;
    symbol_t *results; /* [rank * blocks + block of DST], from the first pass */
    proof_t *proof;    /* NULL unless it is for check_for_team */
} sim_team_t;

enum { NOWHERE = -1 };

/* Fails with a text that names the algorithm, the team, and the rank and round unless NOWHERE. */
tutti_status_t check_fail(const sim_team_t *team, int rank, int round, const char *format, ...)
    __attribute__((format(printf, 4, 5)));

/* The first pass. */
tutti_status_t check_plans(sim_team_t *team);

/* The first are of plain programs, and the rest of devices, large tiles and schedules. */
enum { CHECK_PLAIN_SCENARIOS = 18, CHECK_SCENARIOS = 30 };

/* The second pass, in one scenario. */
tutti_status_t check_programs(const sim_team_t *team, const plan_outline_t *outline, int scenario);
