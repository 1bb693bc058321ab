/* tutti_mem_alloc and tutti_mem_free. The memory is the process's, and outlives the team. */
#include "team/memory.h"

#include <pthread.h>
#include <stdio.h>

#include "base/fork.h"
#include "engine/engine_list.h"
#include "team/prepare.h"

typedef struct {
    void *memory;
    size_t bytes;
    const tutti_mc_t *mc; /* modules are never unloaded */
} shared_allocation_t;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static ARRAY(shared_allocation_t) allocations;

FORK_HOOK(allocations, FORK_LEAF, .lock = &lock)

bool memory_is_held(void)
{
    pthread_mutex_lock(&lock);
    bool held = allocations.count > 0;
    pthread_mutex_unlock(&lock);
    return held;
}

static tutti_status_t acquire(const tutti_mc_t *mc, size_t bytes, void **memory)
{
    if (!mc->shared.allocate)
        return tutti_fail(TUTTI_ERR_UNSUPPORTED, "mc/%s has no shared memory; see TUTTI_MCS",
                          mc->component.name);

    tutti_status_t status = mc->shared.allocate(bytes, memory);
    if (status != TUTTI_OK)
        return status;
    pthread_mutex_lock(&lock);
    bool listed = array_push(&allocations, (shared_allocation_t){*memory, bytes, mc});
    pthread_mutex_unlock(&lock);
    if (listed)
        return TUTTI_OK;
    mc->shared.release(*memory);
    return out_of_memory();
}

/* Its `memory` is NULL if there is none. */
static shared_allocation_t look_up(const void *memory, bool remove)
{
    shared_allocation_t found = {0};

    pthread_mutex_lock(&lock);
    for (size_t i = allocations.count; i-- > 0 && !found.memory;) {
        if (allocations.items[i].memory != memory)
            continue;
        found = allocations.items[i];
        if (remove)
            allocations.items[i] = allocations.items[--allocations.count];
    }
    pthread_mutex_unlock(&lock);
    return found;
}

static void release(void *memory)
{
    shared_allocation_t allocation = look_up(memory, true);

    if (allocation.memory)
        allocation.mc->shared.release(memory);
}

tutti_status_t memory_start_voting(tutti_team_t *handle)
{
    team_t *team;
    tutti_status_t status = team_lock_open(handle, "tutti_mem_alloc", &team);

    if (status != TUTTI_OK)
        return status;
    status = prepare_vote(team);
    if (status != TUTTI_OK)
        status = engine_fail(&team->engine, status);
    engine_unlock(&team->engine);
    return status;
}

/* The last rank that has failed speaks for all. */
static tutti_status_t succeed_together(tutti_team_t *team, const char *name, tutti_status_t mine)
{
    enum { STATUS_BITS = 8 };
    char text[ERROR_TEXT_MAX] = {0};
    uint64_t worst =
        mine == TUTTI_OK ? 0 : (uint64_t)tutti_team_rank(team) << STATUS_BITS | (uint8_t)-mine;

    if (mine != TUTTI_OK)
        snprintf(text, sizeof text, "%s", tutti_last_error());

    tutti_status_t status = tutti_allreduce(team, &worst, &worst, 1, TUTTI_UINT64, TUTTI_MAX);
    int rank = (int)(worst >> STATUS_BITS);

    if (status == TUTTI_OK && worst != 0)
        status = tutti_bcast(team, text, sizeof text, TUTTI_UINT8, rank);
    if (status != TUTTI_OK || worst == 0)
        return status;
    return tutti_fail(-(int)(uint8_t)worst, "tutti_mem_alloc on team \"%s\" failed on rank %d: %s",
                      name, rank, text);
}

tutti_status_t tutti_mem_alloc(tutti_team_t *team, size_t bytes, void **memory)
{
    if (!memory)
        return tutti_fail(TUTTI_ERR_INVALID, "%s: the place for the memory is NULL", __func__);
    *memory = NULL;

    team_t *locked;
    tutti_status_t status = team_lock_open(team, __func__, &locked);
    if (status != TUTTI_OK)
        return status;

    const tutti_mc_t *mc = locked->engine.interpreter.mc;
    char name[TEAM_NAME_MAX];
    void *made = NULL;

    memcpy(name, locked->engine.params.name, sizeof name);
    engine_unlock(&locked->engine);
    status = succeed_together(team, name, bytes > 0 ? acquire(mc, bytes, &made) : TUTTI_OK);
    if (status == TUTTI_OK)
        status = memory_start_voting(team);
    if (status == TUTTI_OK)
        *memory = made;
    else
        release(made);
    return status;
}

static bool lies_in(const shared_allocation_t *allocation, const void *pointer, size_t bytes)
{
    return bytes > 0 && (uintptr_t)pointer - (uintptr_t)allocation->memory < allocation->bytes;
}

static bool is_used_by(const shared_allocation_t *allocation, const engine_t *engine)
{
    const tutti_request_t *request;

    for (request = engine->collectives.first; request; request = request->next)
        if (lies_in(allocation, request->src, request->prepared->src_bytes) ||
            lies_in(allocation, request->dst, request->prepared->dst_bytes))
            return true;
    for (request = TAILQ_FIRST(&engine->messages.requests); request;
         request = TAILQ_NEXT(request, message_link))
        if (lies_in(allocation,
                    request->message.collective == TUTTI_SEND ? request->src : request->dst,
                    request->message.count))
            return true;
    return false;
}

static tutti_status_t check_idle(const shared_allocation_t *allocation)
{
    tutti_status_t status = TUTTI_OK;

    for (engine_t *engine = engine_list_first(); engine && status == TUTTI_OK;
         engine = engine->next_active) {
        engine_lock(engine);
        if (engine->open && is_used_by(allocation, engine))
            status = tutti_fail(TUTTI_ERR_STATE,
                                "tutti_mem_free: a request on team \"%s\" is still using %p; wait "
                                "for it first",
                                engine->params.name, allocation->memory);
        engine_unlock(engine);
    }
    return status;
}

tutti_status_t tutti_mem_free(tutti_team_t *team, void *memory)
{
    (void)team;
    if (!memory)
        return TUTTI_OK;

    shared_allocation_t allocation = look_up(memory, false);
    if (!allocation.memory)
        return tutti_fail(TUTTI_ERR_INVALID,
                          "tutti_mem_free: %p is not what tutti_mem_alloc gave, or has been freed",
                          memory);

    tutti_status_t status = check_idle(&allocation);
    if (status == TUTTI_OK)
        release(memory);
    return status;
}
