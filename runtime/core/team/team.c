/* The life of a team's handle, which stays safe to pass once the team is gone. */
#include "core/team/team.h"

#include <pthread.h>

#include "engine/background.h"

/* So many destroyed teams wait before one's memory is used again. */
enum { QUARANTINE = 16 };

static pthread_mutex_t retired_lock = PTHREAD_MUTEX_INITIALIZER;
static tutti_team_t *oldest_retired, *newest_retired;
static int retired_count;

tutti_status_t team_close(tutti_team_t *team)
{
    engine_t *engine = &team->engine;

    engine_lock(engine);
    if (!engine->open || engine->inherited) {
        tutti_status_t status = engine_refusal(engine);

        engine_unlock(engine);
        return status;
    }
    engine_close(engine);
    cache_clear(&team->cache);
    for (tutti_request_t *spare; (spare = team->spare_requests); request_discard(spare))
        team->spare_requests = spare->next;
    team->spare_count = 0;
    selection_destroy(team->selection);
    setup_release(team->setup);

    unsigned background = team->background;
    engine_unlock(engine);
    background_release(background);
    return TUTTI_OK;
}

static void retire(tutti_team_t *team)
{
    pthread_mutex_lock(&retired_lock);
    team->next_retired = NULL;
    *(retired_count++ > 0 ? &newest_retired->next_retired : &oldest_retired) = team;
    newest_retired = team;
    pthread_mutex_unlock(&retired_lock);
}

static tutti_team_t *find_memory(void)
{
    tutti_team_t *team = NULL;

    pthread_mutex_lock(&retired_lock);
    if (retired_count > QUARANTINE) {
        team = oldest_retired;
        oldest_retired = team->next_retired;
        retired_count--;
    }
    pthread_mutex_unlock(&retired_lock);
    return team ? team : calloc(1, sizeof *team);
}

tutti_status_t team_create(const team_recipe_t *recipe, tutti_team_t **team)
{
    tutti_team_t *made = find_memory();

    if (!made) {
        recipe->exchange->close(recipe->exchange);
        return out_of_memory();
    }

    tutti_status_t status = team_open(made, recipe);
    if (status == TUTTI_OK)
        *team = made;
    else
        retire(made);
    return status;
}

tutti_status_t team_destroy(tutti_team_t *team)
{
    tutti_status_t status = team_close(team);

    if (status == TUTTI_OK)
        retire(team);
    return status;
}

tutti_status_t team_lock_open(tutti_team_t *team, const char *function)
{
    if (!team)
        return team_missing(function);
    engine_lock(&team->engine);
    if (team->engine.open && !team->engine.inherited)
        return TUTTI_OK;

    tutti_status_t status = engine_refusal(&team->engine);
    engine_unlock(&team->engine);
    return status;
}

tutti_status_t tutti_team_ipc_statistics(tutti_team_t *team, tutti_ipc_statistics_t *statistics)
{
    if (!statistics || statistics->size < sizeof statistics->size)
        return tutti_fail(TUTTI_ERR_INVALID, "%s: set the `size` of the statistics", __func__);

    tutti_ipc_statistics_t now;
    tutti_status_t status = team_lock_open(team, __func__);

    if (status != TUTTI_OK)
        return status;
    bridge_statistics(team->engine.bridge, &now);
    engine_unlock(&team->engine);
    now.size = MIN(statistics->size, sizeof now);
    memcpy(statistics, &now, now.size);
    return TUTTI_OK;
}

int tutti_team_rank(const tutti_team_t *team)
{
    return team && team->engine.open ? team->engine.params.rank : -1;
}

int tutti_team_size(const tutti_team_t *team)
{
    return team && team->engine.open ? team->engine.params.size : -1;
}
