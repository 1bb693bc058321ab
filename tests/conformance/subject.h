/* Runs one test on every registered EC or MC, and on each instruction set that it offers. */
#pragma once

#include "harness/harness.h"

#include <tutti/ec.h>

/* The component under test, open. An EC comes with the MC of its type of memory. */
typedef struct {
    const tutti_mc_t *mc;
    const tutti_ec_t *ec; /* NULL in a test of an MC */
    void *mc_context, *ec_context;
} subject_t;

typedef void (*subject_test_fn)(const subject_t *subject);

void add_subject_tests(tutti_kind_t kind, subject_test_fn test, const char *name);

/* Names are like ec_cpu_avx2.sums_wrap and mc_cpu.copies_any_size. */
#define SUBJECT_TEST(kind, name)                                                                   \
    static void name(const subject_t *subject);                                                    \
    TEST_GENERATOR(add_##name)                                                                     \
    {                                                                                              \
        add_subject_tests(kind, name, #name);                                                      \
    }                                                                                              \
    static void name(const subject_t *subject)

#define EC_TEST(name) SUBJECT_TEST(TUTTI_KIND_EC, name)
#define MC_TEST(name) SUBJECT_TEST(TUTTI_KIND_MC, name)

/* The subject's memory, filled from `host`. fetch_and_release() copies it back. */
char *place(const subject_t *subject, const void *host, size_t bytes);
void fetch_and_release(const subject_t *subject, void *host, char *memory, size_t bytes);

/* A page of zeroes between two that fault when touched. Skips the test on other than host memory.
 */
char *fenced_page(const subject_t *subject, size_t *bytes);

/* The same sequence in every test. */
uint64_t next_random(void);

/* Checks the EC's copy, or else the MC's, at many sizes and alignments, with and without hints. */
void check_copies(const subject_t *subject);
