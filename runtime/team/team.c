/* The life of a team's handle. A handle is a place in a table and a count of that place's uses, so
 * no two teams ever have the same one, and it stays safe to pass once its team is gone. */
#include "team/team.h"

#include <pthread.h>

#include "base/fork.h"
#include "engine/background.h"

/* So many destroyed teams wait before one's memory is used again, and errors can still name it. */
enum { QUARANTINE = 4 };

_Atomic(team_t *) team_table[MOST_TEAMS];
_Atomic(tutti_team_t *) team_world;

static pthread_mutex_t table_lock = PTHREAD_MUTEX_INITIALIZER;
static uintptr_t table_count;
static team_t *oldest_retired, *newest_retired;
static int retired_count;

FORK_HOOK(teams, FORK_LEAF, .lock = &table_lock)

void team_retire(team_t *team)
{
    pthread_mutex_lock(&table_lock);
    team->next_retired = NULL;
    *(retired_count++ > 0 ? &newest_retired->next_retired : &oldest_retired) = team;
    newest_retired = team;
    pthread_mutex_unlock(&table_lock);
}

static tutti_status_t find_memory(team_t **team)
{
    /* A callback that has yet to run reads its engine's error. */
    if (retired_count > (table_count < MOST_TEAMS ? QUARANTINE : 0) &&
        oldest_retired->engine.ending == 0) {
        *team = oldest_retired;
        oldest_retired = oldest_retired->next_retired;
        retired_count--;
        return TUTTI_OK;
    }
    if (table_count == MOST_TEAMS)
        return tutti_fail(TUTTI_ERR_NO_MEMORY, "a process has at most %d %ss at once; destroy some",
                          MOST_TEAMS, process_term("team"));
    if (!(*team = calloc(1, sizeof **team)))
        return out_of_memory();
    (*team)->last_handle = table_count;
    team_table[table_count++] = *team;
    return TUTTI_OK;
}

tutti_status_t team_reserve(team_t **team)
{
    pthread_mutex_lock(&table_lock);
    tutti_status_t status = find_memory(team);
    pthread_mutex_unlock(&table_lock);
    if (status == TUTTI_OK)
        (*team)->last_handle += MOST_TEAMS;
    return status;
}

tutti_status_t team_missing(const tutti_team_t *handle, const char *call)
{
    if (handle)
        return tutti_fail(TUTTI_ERR_INVALID, "%s: %p is no team's handle", call, (void *)handle);
    if (team_world)
        return tutti_fail(TUTTI_ERR_INVALID, "%s: the team is NULL", call);
    return tutti_fail(TUTTI_ERR_STATE,
                      "%s: the team is NULL, as tutti_world() is before tutti_init and after "
                      "tutti_finalize",
                      call);
}

tutti_status_t team_refusal(team_t *team, const tutti_team_t *handle)
{
    return team_is(team, handle)
               ? engine_refusal(&team->engine)
               : tutti_fail(TUTTI_ERR_STATE, "the %s has been %s", process_term("team"),
                            process_term("destroyed or finalized"));
}

tutti_status_t team_lock_open(const tutti_team_t *handle, const char *function, team_t **locked)
{
    team_t *team = *locked = team_of(handle);

    if (!team)
        return team_missing(handle, function);
    engine_lock(&team->engine);
    if (team_is(team, handle) && team->engine.open && !team->engine.failure.inherited)
        return TUTTI_OK;

    tutti_status_t status = team_refusal(team, handle);
    engine_unlock(&team->engine);
    return status;
}

/* On a stream-ordered team a call that has returned may be yet to run. It is not aborted with the
 * requests, and nothing else is left to report its failure. */
static tutti_status_t lock_for_destroy(const tutti_team_t *handle, team_t **team,
                                       bool *has_lost_calls)
{
    TRY(team_lock_open(handle, "tutti_team_destroy", team));
    if (!(*team)->proxy)
        return TUTTI_OK;
    if (engine_is_calling_back()) {
        engine_unlock(&(*team)->engine);
        return proxy_refuse_callback();
    }
    while (proxy_debt((*team)->proxy) == OWES_RETURNED_CALLS) {
        proxy_watch_device((*team)->proxy);
        nanosleep(&(struct timespec){.tv_nsec = 100 * MICROSECOND}, NULL);
        TRY(team_lock_open(handle, "tutti_team_destroy", team));
    }
    if (proxy_debt((*team)->proxy) == OWES_NOTHING) {
        *has_lost_calls = proxy_has_lost_calls((*team)->proxy);
        return TUTTI_OK;
    }
    *has_lost_calls = proxy_flush((*team)->proxy) != TUTTI_OK;
    return team_lock_open(handle, "tutti_team_destroy", team);
}

tutti_status_t team_destroy(tutti_team_t *handle, bool *ended)
{
    team_t *team;
    bool has_lost_calls = false;
    tutti_status_t status = lock_for_destroy(handle, &team, &has_lost_calls);
    char error[ERROR_TEXT_MAX];

    if (ended)
        *ended = status == TUTTI_OK;
    if (status != TUTTI_OK)
        return status;

    proxy_t *proxy = team->proxy;

    team->proxy = NULL;
    team->engine.watch_device = NULL;
    status = engine_close(&team->engine);
    if (has_lost_calls)
        status = tutti_fail(team->engine.failure.status, "%s", team->engine.failure.text);
    if (status != TUTTI_OK) /* callbacks are yet to run, on this thread */
        memcpy(error, tutti_last_error(), strlen(tutti_last_error()) + 1);
    team->open_handle = NULL;
    route_table_free(&team->info.routes);
    cache_clear(&team->cache);
    program_free(&team->vote);
    program_free(&team->barrier);
    program_free(&team->timings);
    trials_free(&team->trials);
    for (tutti_request_t *spare; (spare = team->spare_requests); request_discard(spare))
        team->spare_requests = spare->next;
    team->spare_count = 0;
    selection_destroy(team->selection);
    setup_release(team->setup);

    unsigned background = team->background;
    newcomer_queue_t *newcomers = team->newcomers;

    team->newcomers = NULL;
    engine_unlock(&team->engine);
    proxy_close(proxy);
    newcomers_release(newcomers);
    background_release(background);
    engine_list_release();
    team_retire(team);
    return status == TUTTI_OK ? status : tutti_fail(status, "%s", error);
}

void team_fail(const tutti_team_t *handle, tutti_status_t status)
{
    team_t *team = team_of(handle);

    engine_lock(&team->engine);
    if (team_is(team, handle) && engine_is_usable(&team->engine))
        engine_fail(&team->engine, status);
    engine_unlock(&team->engine);
}
