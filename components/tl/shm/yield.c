/* When to yield, where members share a core. Handing the core to one that has come as far as
 * this one gains nothing, since it waits for the same messages, and costs two task switches. What
 * members tell each other here is a hint, and orders nothing. */
#include <sched.h>

#include "shm.h"

/* With more, a look at every header costs as much as the switch that it may save. */
enum { MOST_SCANNED = 64 };

static uint32_t core_of(const shm_member_t *member)
{
    return atomic_load_explicit(&member->header->core, memory_order_relaxed);
}

static bool may_be_on(const shm_member_t *member, uint32_t core)
{
    return core_of(member) == core || core_of(member) == 0;
}

static bool is_behind(const shm_member_t *member, uint64_t place)
{
    return (int64_t)(atomic_load_explicit(&member->header->place, memory_order_relaxed) - place) <
           0;
}

/* Strict alternation would have the same member enter every call first and leave it last, so that
 * it alone saw its neighbour's work as latency. One place in eight, in no regular order, breaks
 * that.
 */
static bool is_time_to_swap(uint64_t place)
{
    return place * 0x9e3779b97f4a7c15U >> 61 == 0;
}

bool yield_is_due(void *context, int peer, uint64_t place)
{
    const shm_t *shm = context;
    const shm_member_t *self = &shm->members[shm->self_member];
    uint32_t core = (uint32_t)(sched_getcpu() + 1);

    if (core_of(self) != core)
        atomic_store_explicit(&self->header->core, core, memory_order_relaxed);
    atomic_store_explicit(&self->header->place, place, memory_order_relaxed);
    if (shm->member_count > MOST_SCANNED || may_be_on(shm->member_of[peer], core))
        return true;
    for (int i = 0; i < shm->member_count; i++)
        if (may_be_on(&shm->members[i], core) && is_behind(&shm->members[i], place))
            return true;
    return is_time_to_swap(place);
}
