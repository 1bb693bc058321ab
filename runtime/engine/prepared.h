/* A prepared call: all that the engine needs of a collective but its buffers. */
#pragma once

#include "base/types.h"
#include "health/recorder/recorder.h"
#include "interpreter/schedule.h"
#include "interpreter/user_op.h"

/* What a call needs of its two pointers. */
typedef struct {
    size_t src_bytes, dst_bytes;
    uintptr_t in_place_distance; /* from dst to src, where the call is in place */
} footprint_t;

/* The team's cache and the requests that run it share it. The team's lock guards `holders`. */
typedef struct {
    schedule_t schedule;             /* a call on a device has its kernel in its attributes */
    program_t program, by_reference; /* the second may be empty */
    footprint_t footprint;           /* with the next three, what it takes to prepare it again */
    bool in_place;
    unsigned given_arrays; /* a bit for each */
    size_t *arrays;        /* both counts and then both offsets, of the team's size each; or NULL */
    summary_t summary;
    uint64_t hash;        /* of the summary */
    const size_t *counts; /* of a v form, for the recorder: those arrays */
    bool small;           /* it is over in a moment, unless it waits */
    int holders;
    void *kernel_context; /* NULL, or with a user's op the next field */
    user_fold_t user_fold;
} prepared_t;

/* The ith of `arrays`, or NULL if the call had none such. */
static inline const size_t *prepared_array(const prepared_t *prepared, int i, int ranks)
{
    return prepared->given_arrays >> i & 1 ? prepared->arrays + (size_t)i * (size_t)ranks : NULL;
}

static inline void prepared_release(prepared_t *prepared)
{
    if (--prepared->holders == 0) {
        program_free(&prepared->program);
        program_free(&prepared->by_reference);
        free(prepared->arrays);
        user_op_release(prepared->user_fold.op);
        free(prepared);
    }
}

static inline size_t summary_bytes(const summary_t *summary)
{
    return summary->count * dtype_info[summary->dtype].bytes;
}
