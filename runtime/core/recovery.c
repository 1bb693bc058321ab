/* Giving a team up, and going on without the ranks that it has lost. */
#include <stdio.h>

#include "team/team.h"

tutti_status_t tutti_team_abort(tutti_team_t *team)
{
    team_t *found = team_of(team);

    if (!found)
        return team_missing(team, __func__);
    if (engine_abort(&found->engine, team))
        return TUTTI_OK;
    return tutti_fail(TUTTI_ERR_STATE, "%s",
                      found->open_handle == team && found->engine.failure.inherited
                          ? "the team belongs to the process that this one was forked from"
                          : "the team has been destroyed or finalized");
}

tutti_status_t tutti_team_abandon(tutti_team_t *team)
{
    team_t *locked;

    TRY(team_lock_open(team, __func__, &locked));
    health_abandon(locked->engine.health);
    if (locked->proxy)
        proxy_abandon(locked->proxy);
    engine_unlock(&locked->engine);
    return TUTTI_OK;
}

typedef struct {
    team_spec_t spec;
    tutti_team_t *team;
} shrunk_team_t;

static tutti_status_t make_shrunk(void *context, exchange_t *exchange)
{
    shrunk_team_t *shrunk = context;

    shrunk->spec.exchange = exchange;
    return team_create(&shrunk->spec, &shrunk->team);
}

static void discard_shrunk(void *context)
{
    team_destroy(((shrunk_team_t *)context)->team, NULL);
}

tutti_status_t tutti_team_shrink(tutti_team_t *team, tutti_team_t **survivors)
{
    if (!survivors)
        return tutti_fail(TUTTI_ERR_INVALID,
                          "tutti_team_shrink: the place for the new team is NULL");
    *survivors = NULL;

    team_t *old;
    TRY(team_lock_open(team, __func__, &old));

    char name[TEAM_NAME_MAX];
    tutti_status_t status;
    engine_t *engine = &old->engine;
    shrunk_team_t shrunk = {team_spec_like(old, name), NULL};

    snprintf(name, sizeof name, "%.50s/shrunk", engine->team->name);
    health_abort_shrink(engine->health, false);
    engine_drive(engine, tutti_now());
    engine_unlock(engine); /* it runs callbacks, which may take the lock, so the hold comes after */
    if (engine_hold_health(engine, team)) {
        status =
            health_shrink(engine->health, &(team_factory_t){make_shrunk, discard_shrunk, &shrunk},
                          shrunk.spec.deadline);
        engine_release_health(engine);
    } else {
        status = tutti_fail(TUTTI_ERR_ABORTED, "the team was destroyed while it shrank");
    }
    setup_release(shrunk.spec.setup);
    if (status == TUTTI_OK)
        *survivors = shrunk.team;
    return status;
}
