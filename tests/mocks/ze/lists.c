/* Immediate command lists, and events. A list promises no order but by barriers, so a command that
 * could overlap the one before is a violation. */
#include "stand_in.h"

#include <time.h>

struct _ze_event_pool_handle_t {
    driver_object_t object;
    uint32_t count;
    bool taken[];
};

struct _ze_event_handle_t {
    driver_object_t object;
    uint32_t index;
    bool armed; /* some list will signal it, or has */
    sim_point_t point;
};

sim_queue_t *sim_queue_of(void *stream)
{
    return ((ze_command_list_handle_t)check_object(stream, LIST))->queue;
}

static ze_result_t create_list(ze_context_handle_t context, ze_device_handle_t device,
                               const ze_command_queue_desc_t *queue, ze_command_list_handle_t *list)
{
    ENTER(zeCommandListCreateImmediate);
    REQUIRE(queue->stype == ZE_STRUCTURE_TYPE_COMMAND_QUEUE_DESC, "wrong stype");
    REQUIRE(queue->ordinal == 1 && queue->index == 0, "that is no queue for kernels");
    REQUIRE(queue->mode == ZE_COMMAND_QUEUE_MODE_ASYNCHRONOUS, "such a list may block the host");
    *list = create_object(LIST, sizeof **list, check_object(context, CONTEXT));
    (*list)->device = ordinal_of(device);
    (*list)->queue = sim_queue_create((*list)->device);
    return ZE_RESULT_SUCCESS;
}

static ze_result_t destroy_list(ze_command_list_handle_t list)
{
    ENTER_TO_GIVE_BACK(zeCommandListDestroy);
    sim_queue_t *queue = sim_queue_of(list);

    REQUIRE(sim_passed(list->last_command), "a command list is destroyed while it has work");
    sim_queue_destroy(queue);
    destroy_object(list, LIST);
    return verdict;
}

static void arm(ze_command_list_handle_t list, ze_event_handle_t event)
{
    if (!event)
        return;
    check_object(event, EVENT);
    REQUIRE(!event->armed, "an event is signalled again without a reset");
    event->armed = true;
    event->point = sim_mark(list->queue);
}

sim_queue_t *begin_command(ze_command_list_handle_t list, uint32_t waits)
{
    sim_queue_t *queue = sim_queue_of(list);

    REQUIRE(waits == 0, "the stand-in has no waiting for events");
    REQUIRE(list->fenced || sim_passed(list->last_command),
            "no barrier keeps a command behind the one before it");
    return queue;
}

void end_command(ze_command_list_handle_t list, ze_event_handle_t signal)
{
    list->last_command = sim_end(list->queue);
    list->fenced = false;
    arm(list, signal);
}

static ze_result_t append_barrier(ze_command_list_handle_t list, ze_event_handle_t signal,
                                  uint32_t waits, ze_event_handle_t *awaited)
{
    ENTER(zeCommandListAppendBarrier);
    check_object(list, LIST);
    REQUIRE(waits == 0 && !awaited, "the stand-in has no waiting for events");
    list->fenced = true;
    arm(list, signal);
    return ZE_RESULT_SUCCESS;
}

static ze_result_t append_copy(ze_command_list_handle_t list, void *to, const void *from,
                               size_t bytes, ze_event_handle_t signal, uint32_t waits,
                               ze_event_handle_t *awaited)
{
    ENTER(zeCommandListAppendMemoryCopy);
    (void)awaited;
    if (!sim_range_is_valid(to, bytes) || !sim_range_is_valid(from, bytes))
        return ZE_RESULT_ERROR_INVALID_ARGUMENT;
    sim_copy(begin_command(list, waits), to, from, bytes);
    end_command(list, signal);
    return ZE_RESULT_SUCCESS;
}

/* ---- Events ---- */

static ze_result_t create_pool(ze_context_handle_t context, const ze_event_pool_desc_t *description,
                               uint32_t count, ze_device_handle_t *devices,
                               ze_event_pool_handle_t *pool)
{
    ENTER(zeEventPoolCreate);
    (void)count, (void)devices;
    REQUIRE(description->stype == ZE_STRUCTURE_TYPE_EVENT_POOL_DESC, "wrong stype");
    REQUIRE(description->flags & ZE_EVENT_POOL_FLAG_HOST_VISIBLE,
            "the host cannot see such events");
    *pool = create_object(EVENT_POOL, sizeof **pool + description->count,
                          check_object(context, CONTEXT));
    (*pool)->count = description->count;
    sim_counters.events++;
    return ZE_RESULT_SUCCESS;
}

static ze_result_t destroy_pool(ze_event_pool_handle_t pool)
{
    ENTER_TO_GIVE_BACK(zeEventPoolDestroy);
    destroy_object(pool, EVENT_POOL);
    sim_counters.events--;
    return verdict;
}

static ze_result_t create_event(ze_event_pool_handle_t pool, const ze_event_desc_t *description,
                                ze_event_handle_t *event)
{
    ENTER(zeEventCreate);
    check_object(pool, EVENT_POOL);
    REQUIRE(description->stype == ZE_STRUCTURE_TYPE_EVENT_DESC, "wrong stype");
    REQUIRE(description->index < pool->count && !pool->taken[description->index],
            "place %u of the event pool is not free", description->index);
    REQUIRE(description->signal & ZE_EVENT_SCOPE_FLAG_HOST, "such an event flushes no cache");
    pool->taken[description->index] = true;
    *event = create_object(EVENT, sizeof **event, pool);
    (*event)->index = description->index;
    sim_counters.events++;
    return ZE_RESULT_SUCCESS;
}

static ze_result_t destroy_event(ze_event_handle_t event)
{
    ENTER_TO_GIVE_BACK(zeEventDestroy);
    check_object(event, EVENT);
    REQUIRE(sim_passed(event->point), "an event is destroyed before it is signalled");
    ((ze_event_pool_handle_t)event->object.parent)->taken[event->index] = false;
    destroy_object(event, EVENT);
    sim_counters.events--;
    return verdict;
}

static ze_result_t reset_event(ze_event_handle_t event)
{
    ENTER(zeEventHostReset);
    check_object(event, EVENT);
    REQUIRE(sim_passed(event->point), "an event is reset before it is signalled");
    event->armed = false;
    return ZE_RESULT_SUCCESS;
}

static ze_result_t query_event(ze_event_handle_t event)
{
    ENTER(zeEventQueryStatus);
    check_object(event, EVENT);
    return event->armed && sim_poll(event->point) ? ZE_RESULT_SUCCESS : ZE_RESULT_NOT_READY;
}

/* Runs all the work that is not held. */
static bool drive(sim_point_t point)
{
    SIM_LOCKED;
    for (int64_t before = -1; before != sim_counters.queued;) {
        before = sim_counters.queued;
        sim_poll(point);
    }
    return sim_passed(point);
}

/* A lost device signals nothing later, so the work runs even if the call fails. */
static ze_result_t await_event(ze_event_handle_t event, uint64_t nanoseconds)
{
    const struct timespec pause = {.tv_nsec = 1000000};
    ze_result_t result;

    {
        ENTER_TO_GIVE_BACK(zeEventHostSynchronize);
        check_object(event, EVENT);
        REQUIRE(event->armed, "the host waits for an event that nothing will signal");
        if (nanoseconds == UINT64_MAX)
            sim_finish(event->point);
        result = verdict;
    }
    for (uint64_t waited = 0; !drive(event->point); waited += pause.tv_nsec) {
        if (waited >= nanoseconds)
            return ZE_RESULT_NOT_READY;
        nanosleep(&pause, NULL);
    }
    return result;
}

void offer_lists(ze_dditable_t *calls)
{
    calls->CommandList.pfnCreateImmediate = create_list;
    calls->CommandList.pfnDestroy = destroy_list;
    calls->CommandList.pfnAppendBarrier = append_barrier;
    calls->CommandList.pfnAppendMemoryCopy = append_copy;
    calls->EventPool.pfnCreate = create_pool;
    calls->EventPool.pfnDestroy = destroy_pool;
    calls->Event.pfnCreate = create_event;
    calls->Event.pfnDestroy = destroy_event;
    calls->Event.pfnHostReset = reset_event;
    calls->Event.pfnQueryStatus = query_event;
    calls->Event.pfnHostSynchronize = await_event;
}
