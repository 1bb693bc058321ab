/* An MPI program that knows nothing of Tutti. Its arguments name the parts that it runs, and each
 * part checks its own results against what the standard says. */
#pragma once

#include <mpi.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define COUNT_OF(array) ((int)(sizeof(array) / sizeof *(array)))

enum { MOST_RANKS = 4 };

extern int world_rank, world_size;

/* A function that runs between MPI_Init and MPI_Finalize, if an argument names it. */
#define PART(name) PART_WITH(name, MPI_THREAD_SINGLE)
#define PART_WITH(name, thread_level)                                                              \
    static void name(void);                                                                        \
    __attribute__((constructor)) static void add_##name(void)                                      \
    {                                                                                              \
        part_add(#name, name, thread_level);                                                       \
    }                                                                                              \
    static void name(void)

enum { WITHOUT_INIT = -1 }; /* for the level of a part that starts MPI by itself */

void part_add(const char *name, void (*function)(void), int thread_level);

#define REQUIRE(condition) ((condition) ? (void)0 : fail_at(__FILE__, __LINE__, #condition))

_Noreturn void fail_at(const char *file, int line, const char *condition);
void describe(const char *format, ...) __attribute__((format(printf, 1, 2))); /* for a failure */

/* ---- What the statistics must show ----
 * Each rank appends its own counts to $TEST_CALLS, for the suite to compare. */

void count_served(const char *collective); /* by Tutti's name */
void count_passed_on(const char *name);    /* by MPI's, in lower case */
void allow_more_calls(void);               /* where the number is the library's choice */

/* Calls that check their results, and count as served. */
void barrier(MPI_Comm comm);
void add_ranks(MPI_Comm comm);

void add_ranks_uncounted(MPI_Comm comm);
int rank_in(MPI_Comm comm);
int size_of(MPI_Comm comm);
MPI_Comm duplicate(MPI_Comm comm);
void sleep_ms(int milliseconds);

/* With TEST_MPI_PLAIN, for leaving out what the standard allows and an MPI itself gets wrong. */
bool on_plain_mpi(void);

/* ---- Seeded numbers ---- */

typedef uint64_t random_t;

uint64_t random_next(random_t *state);
int random_below(random_t *state, int bound);
void random_order(random_t *state, int *order, int count);
random_t random_seed(uint64_t first, uint64_t second); /* also by TEST_SEED */

/* ---- Memory ---- */

enum { POISON = 0xa5, MARGIN = 64 };

/* Poisoned memory in which the offsets from `low` up to `high` are valid, with margins. */
typedef struct {
    char *memory, *origin;
    size_t bytes;
} area_t;

area_t area_create(MPI_Aint low, MPI_Aint high);
area_t area_copy(area_t area);
bool is_poison(const void *memory, size_t bytes);

/* What a program may pass where MPI ignores the argument. */
extern void *const junk_pointer;
enum { JUNK_COUNT = -7 };
MPI_Datatype junk_type(void);
