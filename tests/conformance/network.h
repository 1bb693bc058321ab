/* Runs a test once for every registered network TL: one that hears from outside and does not lend.
 */
#pragma once

#include "harness/exercise.h"
#include "harness/hosts.h"

void add_network_tests(void (*test)(const char *tl), const char *name);

/* Names are like network_ucx.splits. The test starts with TUTTI_TLS=self,shm,TL. Every job
 * needs a placement, which keeps its traffic on loopback or among the test hosts. */
#define NETWORK_TEST(name)                                                                         \
    static void name(const char *tl);                                                              \
    TEST_GENERATOR(add_##name)                                                                     \
    {                                                                                              \
        add_network_tests(name, #name);                                                            \
    }                                                                                              \
    static void name(const char *tl __attribute__((unused)))

static inline void expect_silence(const outcome_t *outcomes, int size)
{
    for (int rank = 0; rank < size; rank++) {
        EXPECT_TEXT(outcomes[rank].out, "");
        EXPECT_TEXT(outcomes[rank].err, "");
    }
}
