/* A team's trials: one for each collective and power of two of bytes that it has met. They last as
 * long as the team, since the ranks' caches need not evict alike. */
#pragma once

#include "interpreter/trial.h"

typedef struct {
    struct listed_trial *first;
} trials_t;

/* NULL: out of memory. `bytes` is not 0. */
trial_t *trials_get(trials_t *trials, tutti_collective_t collective, size_t bytes,
                    trial_rules_t rules);

void trials_start_over(trials_t *trials); /* between calls, on all ranks alike */
void trials_free(trials_t *trials);
