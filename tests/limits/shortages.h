/* What a rank can be short of, and sweeps over how short it is. */
#pragma once

#include "harness/harness.h"

typedef struct {
    const char *name;
    const char *limit;          /* what each error must contain */
    long unit;                  /* of the amount */
    void (*begin)(long amount); /* leaves the process that much */
    bool (*end)(void);          /* returns whether it has refused something, error or not */
} limit_kind_t;

enum { FEW_DESCRIPTORS, ADDRESS_SPACE, DATA, ONE_ALLOCATION, ALL_ALLOCATIONS, SHORTAGES };

extern const limit_kind_t shortages[SHORTAGES];

/* Returns whether the amount was too little. */
typedef bool (*trial_fn)(const void *subject, long amount);

/* From none up to enough. An ordinary run takes seeded steps that grow, and TEST_EVERYTHING=y each
 * amount. */
void sweep_amounts(const limit_kind_t *shortage, trial_fn trial, const void *subject,
                   uint64_t seed);

/* "shm", and the networks that this build has; the list ends with NULL. */
const char *const *swept_transports(void);
