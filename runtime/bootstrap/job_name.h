/* What tells a job from the others of its user, which have the same key and may have its port. */
#pragma once

#include "key/key.h"

#define JOB_CURE "if they are one job, set TUTTI_JOB to the same text on all ranks"

/* The names of what runs around the ranks, as "SLURM_JOB_ID=12". A rank that was started by ssh
 * lacks them, so they are no part of the key, and count only where two ranks both have them. Rank 0
 * sends its own to each caller that has proved the key. */
typedef struct {
    char launcher[JOB_NAME_MAX / 2];
    char allocation[48];
    uint64_t host;
    uint64_t holds_all; /* else the job may have another allocation on each host */
} job_surroundings_t;

typedef struct {
    char text[JOB_NAME_MAX / 2]; /* surely the same on all ranks, and part of the key */
    job_surroundings_t around;
} job_name_t;

struct launcher_kind;

/* `launcher` gave this process its rank. `given` is TUTTI_JOB, which replaces all. */
job_name_t job_name_read(const struct launcher_kind *launcher, int size, const char *given,
                         const char *host_id);

/* For a world that a framework has numbered. A launcher with another size has started only part of
 * it. */
job_name_t job_name_read_for_framework(int size, const char *given, const char *host_id);

typedef struct {
    char text[JOB_NAME_MAX + 32];
} job_difference_t;

/* What shows rank 0 to be of another job; empty if nothing does. */
job_difference_t job_name_compare(const job_surroundings_t *mine, job_surroundings_t roots);
