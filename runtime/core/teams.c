/* What a program asks of a team that it has. */
#include "base/abi.h"
#include "engine/wait.h"
#include "team/team.h"

tutti_status_t tutti_team_ipc_statistics(tutti_team_t *team, tutti_ipc_statistics_t *statistics)
{
    if (!statistics)
        return tutti_fail(TUTTI_ERR_INVALID, "%s: the statistics are NULL", __func__);
    TRY(abi_check_size("tutti_ipc_statistics_t", statistics->size, sizeof *statistics));

    team_t *locked;

    TRY(team_lock_open(team, __func__, &locked));
    *statistics = ipc_cache_statistics(&locked->engine.interpreter.memory->importer.cache);
    engine_unlock(&locked->engine);
    statistics->size = sizeof *statistics;
    return TUTTI_OK;
}

/* The handle was given out after its team's figures were set, and is withdrawn before the next. */
static int unless_stale(const team_t *team, const tutti_team_t *handle, int figure)
{
    return team->open_handle == handle ? figure : -1;
}

int tutti_team_rank(const tutti_team_t *team)
{
    const team_t *found = team_of(team);

    return found ? unless_stale(found, team, found->rank) : -1;
}

int tutti_team_size(const tutti_team_t *team)
{
    const team_t *found = team_of(team);

    return found ? unless_stale(found, team, found->size) : -1;
}

tutti_status_t tutti_team_set_progress(tutti_team_t *team, tutti_progress_fn progress,
                                       void *context)
{
    team_t *locked;

    TRY(team_lock_open(team, __func__, &locked));
    locked->info.progress = (progress_hook_t){progress, context};
    engine_unlock(&locked->engine);
    return TUTTI_OK;
}

tutti_status_t tutti_team_synchronize(tutti_team_t *team)
{
    team_t *locked;

    TRY(team_lock_open(team, __func__, &locked));
    if (locked->proxy) {
        TRY(proxy_flush(locked->proxy));
        TRY(team_lock_open(team, __func__, &locked));
    }

    tutti_request_t flush;
    engine_flush(&locked->engine, &flush);
    engine_unlock(&locked->engine);
    waiter_enter();
    wait_for(&flush);
    waiter_leave();
    return request_result(&flush);
}
