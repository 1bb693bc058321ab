/* Giving a team up, and going on without the ranks that it has lost. */
#include <stdio.h>

#include "base/clock.h"
#include "core/team/team.h"

tutti_status_t tutti_team_abort(tutti_team_t *team)
{
    tutti_status_t status = team_lock_open(team, __func__);

    if (status == TUTTI_OK) {
        engine_abort(&team->engine);
        health_abort_shrink(team->engine.health, true);
        engine_unlock(&team->engine);
    }
    return status;
}

typedef struct {
    team_recipe_t recipe;
    tutti_team_t *team;
} heir_t;

static tutti_status_t make_heir(void *context, exchange_t *exchange)
{
    heir_t *heir = context;

    heir->recipe.exchange = exchange;
    return team_create(&heir->recipe, &heir->team);
}

static void discard_heir(void *context)
{
    team_destroy(((heir_t *)context)->team);
}

tutti_status_t tutti_team_shrink(tutti_team_t *team, tutti_team_t **survivors)
{
    if (!survivors)
        return tutti_fail(TUTTI_ERR_INVALID,
                          "tutti_team_shrink: the place for the new team is NULL");
    *survivors = NULL;

    tutti_status_t status = team_lock_open(team, __func__);
    if (status != TUTTI_OK)
        return status;

    char name[TEAM_NAME_MAX];
    health_t *health = team->engine.health;
    heir_t heir = {team_recipe_like(team, name), NULL};

    snprintf(name, sizeof name, "%.50s/shrunk", team->engine.params.name);
    health_abort_shrink(health, false);
    engine_drive(&team->engine, tutti_now());
    engine_unlock(&team->engine);
    status =
        health_shrink(health, &(successor_t){make_heir, discard_heir, &heir}, heir.recipe.deadline);
    if (status == TUTTI_OK)
        *survivors = heir.team;
    return status;
}
