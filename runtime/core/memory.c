/* tutti_mem_alloc, its local form, and tutti_mem_free. */
#include "team/memory.h"

#include <stdio.h>
#include <sys/param.h>
#include <sys/resource.h>

enum { MOST_DESCRIPTORS_SPARED = 1024 };

/* The last rank that has failed speaks for all. */
static tutti_status_t succeed_together(tutti_team_t *team, const wording_t *wording,
                                       tutti_status_t mine)
{
    enum { STATUS_BITS = 8 };
    char text[ERROR_TEXT_MAX] = {0};
    uint64_t worst =
        mine == TUTTI_OK ? 0 : (uint64_t)tutti_team_rank(team) << STATUS_BITS | (uint8_t)-mine;

    if (mine != TUTTI_OK)
        snprintf(text, sizeof text, "%s", tutti_last_error());
    TRY(tutti_allreduce(team, &worst, &worst, 1, TUTTI_UINT64, TUTTI_MAX));
    if (worst == 0)
        return TUTTI_OK;

    int rank = (int)(worst >> STATUS_BITS);
    TRY(tutti_bcast(team, text, sizeof text, TUTTI_UINT8, rank));
    return tutti_fail(-(int)(uint8_t)worst, "%s on %s failed on rank %d: %s",
                      team_term(wording, "tutti_mem_alloc"), wording->title, rank, text);
}

tutti_status_t tutti_mem_alloc(tutti_team_t *team, size_t bytes, void **memory)
{
    if (!memory)
        return tutti_fail(TUTTI_ERR_INVALID, "%s: the place for the memory is NULL", __func__);
    *memory = NULL;

    team_t *locked;
    TRY(team_lock_open(team, __func__, &locked));

    const tutti_mc_t *mc = locked->engine.interpreter.mc;
    wording_t wording = locked->info.wording;
    void *made = NULL;

    engine_unlock(&locked->engine);

    int ignored = tutti_stats_ignore(true);
    tutti_status_t status =
        succeed_together(team, &wording, bytes > 0 ? memory_allocate(mc, bytes, &made) : TUTTI_OK);

    tutti_stats_ignore(ignored);
    if (status == TUTTI_OK)
        status = memory_start_voting(team);
    if (status == TUTTI_OK)
        *memory = made;
    else
        memory_release(made);
    return status;
}

/* Ranks need not fare alike: each call finds out whether all of its buffers are shared. */
tutti_status_t tutti_mem_alloc_local(tutti_team_t *team, size_t bytes, void **memory)
{
    if (!memory)
        return tutti_fail(TUTTI_ERR_INVALID, "%s: the place for the memory is NULL", __func__);
    *memory = NULL;

    team_t *locked;
    TRY(team_lock_open(team, __func__, &locked));

    const tutti_mc_t *mc = locked->engine.interpreter.mc;
    bool votes = locked->vote.tiles > 0;
    struct rlimit limit;

    engine_unlock(&locked->engine);
    if (!votes)
        return tutti_fail(TUTTI_ERR_UNSUPPORTED,
                          "%s: shared memory gains nothing unless the team has several ranks, all "
                          "on one host, and was made with TUTTI_EXPECT_SHARED_MEMORY",
                          __func__);
    if (bytes == 0)
        return TUTTI_OK;
    getrlimit(RLIMIT_NOFILE, &limit);
    TRY(tutti_check_descriptors((int)MIN(limit.rlim_cur / 2, MOST_DESCRIPTORS_SPARED) + 1,
                                __func__));

    void *made;
    TRY(memory_allocate(mc, bytes, &made));
    *memory = made;
    return TUTTI_OK;
}

tutti_status_t tutti_mem_free(tutti_team_t *team, void *memory)
{
    (void)team;
    return memory ? memory_release_if_idle(memory) : TUTTI_OK;
}
