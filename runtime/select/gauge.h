/* Finds a link's rate from round trips, and says how long each next message is to be. The answer is
 * one of a few rates, a factor of ten apart, so that noise does not change a job's algorithms. */
#pragma once

#include <stddef.h>
#include <stdint.h>

enum { GAUGE_MOST_BYTES = 128 << 10, GAUGE_EVIDENCE = 3 };

typedef struct {
    size_t bytes; /* of the next message; 0 once the rate is known */
    int64_t rate; /* in bits a second; TUTTI_FOREVER unless the link has held messages back */

    int trips, stalls;
    int64_t latency;     /* the least that a round trip has spent between the ends */
    int64_t longest_way; /* the most that an empty one has, with all work taken off */
    size_t passed;       /* the bytes that were not held back, since the last stall */
    int64_t lead;        /* their bytes beyond what 1 Gbit/s carries */
    int evidence;        /* messages that were held back, less those that were not */
    double byte_ns[GAUGE_EVIDENCE];
} gauge_t;

gauge_t gauge_begin(void);

/* A message of `bytes` and its short answer took `elapsed`. For `at_ends` of that, one of the two
 * processes had work to do, whether or not it had a core. */
void gauge_take(gauge_t *gauge, int64_t elapsed, int64_t at_ends);
