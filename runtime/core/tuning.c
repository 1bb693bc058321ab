/* What a tuner asks of a live team: its candidates, and to run other choices for a while. */
#include <tutti/explain.h>

#include "base/hash.h"
#include "select/selection.h"
#include "team/prepare.h"

const char *tutti_team_layout(const tutti_team_t *team)
{
    team_t *locked;

    if (tutti_team_size(team) < 0 || team_lock_open(team, __func__, &locked) != TUTTI_OK)
        return NULL;

    const char *layout = selection_layout(locked->selection);
    engine_unlock(&locked->engine);
    return layout;
}

tutti_status_t tutti_team_explain(tutti_team_t *team, const tutti_question_t *question,
                                  tutti_explanation_t **explanation)
{
    team_t *locked;

    TRY(team_lock_open(team, __func__, &locked));

    tutti_status_t status = selection_explain(locked->selection, question, explanation);
    engine_unlock(&locked->engine);
    return status;
}

/* Calls end in order, so after this one no earlier collective is still running. */
static tutti_status_t agree_on(tutti_team_t *team, const char *choices)
{
    uint64_t hash = hash_bytes(0, choices, strlen(choices)), extremes[] = {hash, ~hash};
    int ignored = tutti_stats_ignore(true);
    tutti_status_t status = tutti_allreduce(team, extremes, extremes, 2, TUTTI_UINT64, TUTTI_MAX);

    tutti_stats_ignore(ignored);
    TRY(status);
    if (extremes[0] != ~extremes[1])
        return tutti_fail(TUTTI_ERR_CONFIG,
                          "tutti_team_prefer: the ranks passed different choices");
    return TUTTI_OK;
}

tutti_status_t tutti_team_prefer(tutti_team_t *team, const char *choices)
{
    if (!team_of(team))
        return team_missing(team, __func__);

    team_t *locked;
    TRY(agree_on(team, choices ?: ""));
    TRY(team_lock_open(team, __func__, &locked));

    tutti_status_t status =
        prepare_timings(locked)
            ?: selection_prefer(locked->selection, choices ?: "", "tutti_team_prefer");
    trials_start_over(&locked->trials);
    cache_clear(&locked->cache);
    engine_unlock(&locked->engine);
    /* A mistake in the text is every rank's, but this is one rank's, whose plans now differ. */
    if (status == TUTTI_ERR_NO_MEMORY)
        team_fail(team, status);
    return status;
}
