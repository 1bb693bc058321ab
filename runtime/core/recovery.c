/* Giving a team up, and going on without the ranks that it has lost. */
#include "core/recovery.h"

#include <stdio.h>

#include "team/bootstrap_group.h"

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
    health_abandon(locked->engine.health, true);
    if (locked->proxy)
        proxy_abandon(locked->proxy);
    engine_unlock(&locked->engine);
    return TUTTI_OK;
}

/* ---- Shrinking and agreeing, which share the survivors' protocol ---- */

typedef enum { TO_SHRINK, TO_AGREE } purpose_t;

/* A rank may have come to an agreement, while another failed in the call before and now shrinks.
 * The first then gives up, and the second tries again once that one shrinks too. */
static tutti_status_t check_purpose(exchange_t *exchange, purpose_t purpose)
{
    char all[exchange->size];

    TRY(exchange->allgather(exchange, &(char){(char)purpose}, all, 1, TUTTI_FOREVER));
    if (!memchr(all, purpose == TO_SHRINK ? TO_AGREE : TO_SHRINK, sizeof all))
        return TUTTI_OK;
    return tutti_fail(purpose == TO_SHRINK ? TUTTI_ERR_PEER_LOST : TUTTI_ERR_ABORTED,
                      "some of its ranks shrink it, while others grow it");
}

static tutti_status_t run_survivors(engine_t *engine, const tutti_team_t *handle,
                                    const team_factory_t *factory, int64_t deadline)
{
    if (!engine_hold_health(engine, handle))
        return tutti_fail(TUTTI_ERR_ABORTED, "the team was destroyed while it shrank");

    tutti_status_t status = health_shrink(engine->health, factory, deadline);
    engine_release_health(engine);
    return status;
}

typedef struct {
    tutti_status_t own, agreed;
    char own_text[ERROR_TEXT_MAX], text[ERROR_TEXT_MAX];
} agreement_t;

static tutti_status_t gather_outcomes(void *context, exchange_t *exchange)
{
    agreement_t *agreement = context;
    bootstrap_group_t group = {exchange, TUTTI_FOREVER, exchange->rank, exchange->size};

    TRY(check_purpose(exchange, TO_AGREE));
    memcpy(agreement->text, agreement->own_text, sizeof agreement->text);
    return group_first_failure(&group, agreement->own, &agreement->agreed, agreement->text);
}

static void discard_nothing(void *context)
{
    (void)context;
}

tutti_status_t recovery_agree(tutti_team_t *team, tutti_status_t status, int64_t deadline)
{
    agreement_t agreement = {.own = status};

    if (status != TUTTI_OK)
        snprintf(agreement.own_text, sizeof agreement.own_text, "%s", tutti_last_error());
    TRY(run_survivors(&team_of(team)->engine, team,
                      &(team_factory_t){gather_outcomes, discard_nothing, &agreement, true},
                      deadline));
    return agreement.agreed == TUTTI_OK ? TUTTI_OK
                                        : tutti_fail(agreement.agreed, "%s", agreement.text);
}

typedef struct {
    team_spec_t spec;
    tutti_team_t *team;
} shrunk_team_t;

static tutti_status_t make_shrunk(void *context, exchange_t *exchange)
{
    shrunk_team_t *shrunk = context;

    TRY(check_purpose(exchange, TO_SHRINK));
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
    engine_t *engine = &old->engine;
    shrunk_team_t shrunk = {team_spec_like(old, name), NULL};

    snprintf(name, sizeof name, "%.50s/shrunk", engine->team->name);
    shrunk.spec.newcomers = newcomers_hold(old->newcomers);
    health_abort_shrink(engine->health, false);
    engine_drive(engine, tutti_now());
    engine_unlock(engine); /* it runs callbacks, which may take the lock, so the hold comes after */

    tutti_status_t status =
        run_survivors(engine, team, &(team_factory_t){make_shrunk, discard_shrunk, &shrunk, false},
                      shrunk.spec.deadline);

    newcomers_release(shrunk.spec.newcomers);
    setup_release(shrunk.spec.setup);
    if (status == TUTTI_OK)
        *survivors = shrunk.team;
    return status;
}
