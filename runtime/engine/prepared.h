/* A prepared call: all that the engine needs of a collective but its buffers. */
#pragma once

#include "base/types.h"
#include "health/recorder.h"
#include "interpreter/schedule.h"

/* The team's cache and the requests that run it share it. The team's lock guards `holders`. */
typedef struct {
    schedule_t schedule; /* its kernels are the host's; a device's is looked up for each call */
    program_t program, zero_copy; /* the second may be empty */
    size_t src_bytes, dst_bytes;
    summary_t summary;
    uint64_t hash;  /* of the summary */
    size_t *counts; /* of a v form, for the recorder */
    bool small;     /* it is over in a moment, unless it waits */
    int holders;
} prepared_t;

static inline void prepared_release(prepared_t *prepared)
{
    if (--prepared->holders == 0) {
        program_free(&prepared->program);
        program_free(&prepared->zero_copy);
        free(prepared->counts);
        free(prepared);
    }
}

static inline size_t summary_bytes(const summary_t *summary)
{
    return summary->count * dtype_info[summary->dtype].bytes;
}
