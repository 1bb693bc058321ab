/* What an ordinary run samples follows from one seed. That is TEST_SEED, or else a hash of the
 * library under test, so it changes with the code and not from one run to the next. */
#pragma once

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/hash.h"
#include "harness/harness.h"

/* It says which it has taken. */
static inline uint64_t sample_seed(void)
{
    const char *set = getenv("TEST_SEED");
    uint64_t seed = set ? strtoull(set, NULL, 10) : 0;

    if (!set) {
        FILE *library = fopen(IN_BUILD(".libs/libtutti.so"), "re");
        char head[4096]; /* which has the build ID and the sizes of the segments */

        EXPECT(library != NULL);
        seed = hash_bytes(0, head, fread(head, 1, sizeof head, library)) % 1000000;
        fclose(library);
    }
    printf("TEST_SEED=%" PRIu64 "\n", seed);
    fflush(stdout);
    return seed;
}
