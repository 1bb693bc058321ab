/* Finds a call's trial, which happens only as the call is prepared. */
#include "interpreter/trials.h"

#include <stdlib.h>

typedef struct listed_trial {
    struct listed_trial *next;
    tutti_collective_t collective;
    int leading_zeros; /* of the bytes */
    trial_t trial;
} listed_trial_t;

trial_t *trials_get(trials_t *trials, tutti_collective_t collective, size_t bytes,
                    trial_rules_t rules)
{
    listed_trial_t wanted = {trials->first, collective, .leading_zeros = __builtin_clzll(bytes),
                             .trial.rules = rules};
    listed_trial_t *at = trials->first;

    while (at && (at->collective != collective || at->leading_zeros != wanted.leading_zeros))
        at = at->next;
    if (!at && (at = malloc(sizeof *at))) {
        *at = wanted;
        trials->first = at;
    }
    return at ? &at->trial : NULL;
}

void trials_start_over(trials_t *trials)
{
    for (listed_trial_t *at = trials->first; at; at = at->next)
        at->trial = (trial_t){.rules = at->trial.rules};
}

void trials_free(trials_t *trials)
{
    for (listed_trial_t *at; (at = trials->first); free(at))
        trials->first = at->next;
}
