/* One fold on an executor, compared bit for bit with the reference. */
#pragma once

#include "reference.h"
#include "subject.h"

/* An output's place is apart from the inputs, or on top of one. */
enum { NOWHERE, APART, ON_FIRST_INPUT };
#define ON_INPUT(index) (ON_FIRST_INPUT + (index))

typedef struct {
    tutti_dtype_t dtype;
    tutti_op_t op;
    int input_count, divisor;
    size_t count;
    const void *values; /* the inputs, one after another; NULL draws awkward ones at random */
    int output;         /* NOWHERE means APART */
    int second_output;
    size_t alignment; /* each buffer starts at a random multiple of it; 0 means 64 */
    unsigned hints;
    void *result; /* NULL, or a place for a copy of the output */
} fold_trial_t;

/* Also checks that nothing but the outputs changed. Passes over an op that the executor lacks. */
void run_trial(const subject_t *subject, const fold_trial_t *trial);

/* Fields go in order or by name, and those left out are zero. */
#define TRY(...) run_trial(subject, &(fold_trial_t){.dtype = __VA_ARGS__})
