/* The list of shared allocations. They are the process's, and outlive the team that made them. */
#include "team/memory.h"

#include <pthread.h>

#include "base/fork.h"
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

tutti_status_t memory_allocate(const tutti_mc_t *mc, size_t bytes, void **memory)
{
    if (!mc->shared.allocate)
        return tutti_fail(TUTTI_ERR_UNSUPPORTED, "mc/%s has no shared memory; see TUTTI_MCS",
                          mc->component.name);

    TRY(mc->shared.allocate(bytes, memory));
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

void memory_release(void *memory)
{
    shared_allocation_t allocation = look_up(memory, true);

    if (allocation.memory)
        allocation.mc->shared.release(memory);
}

tutti_status_t memory_start_voting(tutti_team_t *handle)
{
    team_t *team;

    TRY(team_lock_open(handle, "tutti_mem_alloc", &team));

    tutti_status_t status = prepare_vote(team);
    if (status != TUTTI_OK)
        status = engine_fail(&team->engine, status);
    engine_unlock(&team->engine);
    return status;
}

static tutti_status_t check_idle(const shared_allocation_t *allocation)
{
    tutti_status_t status = TUTTI_OK;

    for (engine_t *engine = engine_list_first(); engine && status == TUTTI_OK;
         engine = engine->entry.next_active) {
        engine_lock(engine);
        if (engine->open && engine_uses_memory(engine, allocation->memory, allocation->bytes))
            status = tutti_fail(TUTTI_ERR_STATE,
                                "tutti_mem_free: a request on team \"%s\" is still using %p; wait "
                                "for it first",
                                engine->team->name, allocation->memory);
        engine_unlock(engine);
    }
    return status;
}

tutti_status_t memory_release_if_idle(void *memory)
{
    shared_allocation_t allocation = look_up(memory, false);

    if (!allocation.memory)
        return tutti_fail(TUTTI_ERR_INVALID,
                          "tutti_mem_free: %p is not what tutti_mem_alloc gave, or has been freed",
                          memory);

    TRY(check_idle(&allocation));
    memory_release(memory);
    return TUTTI_OK;
}
