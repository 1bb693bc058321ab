/* Builds MPI programs, and runs them under `tutti exec`, on loopback. */
#pragma once

#include <jansson.h>

#include "harness/harness.h"

/* Debian's two, and whichever $TEST_MPICC, $TEST_MPIFORT and $TEST_MPIEXEC name. */
typedef struct {
    const char *name, *compiler, *fortran_compiler, *launcher;
    const char *program; /* that of program/, once it is built */
} flavour_t;

void add_for_each_mpi(void (*test)(flavour_t *flavour, const void *argument), const void *argument,
                      const char *name);

#define MPI_TEST(name)                                                                             \
    static void name(flavour_t *flavour, const void *argument);                                    \
    TEST_GENERATOR(add_##name)                                                                     \
    {                                                                                              \
        add_for_each_mpi(name, NULL, #name);                                                       \
    }                                                                                              \
    static void name(flavour_t *flavour, const void *argument __attribute__((unused)))

/* Each gives the output's path. `words` are for the shell, in which $here is this folder. */
const char *compile(const char *compiler, const char *output, const char *words);
const char *program_of(flavour_t *flavour);

/* It runs in the scratch folder, with TUTTI_STATS=stats and TEST_CALLS=calls. */
outcome_t mpirun(const flavour_t *flavour, int ranks, const char *program, const char *arguments,
                 const char *const *environment);

/* A rank's line in one of those two files. */
json_t *line_of(const char *file, int rank);
long calls_in(const json_t *line, const char *key, const char *name);

/* Each rank's statistics have just these, as JSON with sorted keys and no blanks. */
void expect_statistics(int ranks, const char *served, const char *passed_on);
