/* The checker, which proves algorithms right without running a job. */
#ifndef TUTTI_CHECK_H
#define TUTTI_CHECK_H

#include <tutti/cl.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Valid during the report only. */
typedef struct {
    size_t size;
    const tutti_algorithm_t *algorithm; /* NULL where it is about a CL */
    const char *problem; /* NULL, or the team size, rank, round and block at which it breaks */
    long teams, runs;    /* sets of plans proved, and runs of their lowered programs */
    int largest_team, largest_run; /* in ranks */
    const tutti_cl_t *cl;          /* or NULL */
    tutti_collective_t collective;
} tutti_check_verdict_t;

typedef void (*tutti_check_verdict_fn)(void *context, const tutti_check_verdict_t *verdict);

/* Reports on each algorithm in the module at `path`, or if that is NULL on each that the settings
 * allow, and then on each collective for which a CL has plans of its own. TUTTI_ERR_INVALID: one is
 * broken. TUTTI_ERR_CONFIG: there is none, or the module does not load. */
tutti_status_t tutti_check(const char *path, tutti_check_verdict_fn report, void *context);

#ifdef __cplusplus
}
#endif

#endif
