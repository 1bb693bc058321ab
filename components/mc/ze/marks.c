/* A mark is a barrier that signals an event. Unlike CUDA's, an event must be reset before it serves
 * again, and must be neither reset nor destroyed while the device may yet signal it. */
#include "state.h"

#include <stdlib.h>

enum { BLOCK_MARKS = 64, CLOSING_NANOSECONDS = 1000000000 };

struct mark {
    mark_t *next;
    ze_event_handle_t event;
    enum { CLEAR, AWAITED, SIGNALLED } state;
};

struct mark_block {
    mark_block_t *next;
    ze_event_pool_handle_t pool;
    uint32_t count;
    mark_t marks[BLOCK_MARKS];
};

static void push(mark_t **list, mark_t *mark)
{
    mark->next = *list;
    *list = mark;
}

static tutti_status_t add_block(ze_t *ze)
{
    ze_event_pool_desc_t description = {.stype = ZE_STRUCTURE_TYPE_EVENT_POOL_DESC,
                                        .flags = ZE_EVENT_POOL_FLAG_HOST_VISIBLE,
                                        .count = BLOCK_MARKS};
    mark_block_t *block = calloc(1, sizeof *block);

    if (!block)
        return tutti_fail_errno(ENOMEM, "cannot allocate host memory");

    /* With no device named, a stream of any device in the context can signal these. */
    tutti_status_t status =
        ZE_CALL(zeEventPoolCreate, ze->context, &description, 0, NULL, &block->pool);

    if (status) {
        free(block);
        return status;
    }
    block->next = ze->blocks;
    ze->blocks = block;
    return TUTTI_OK;
}

static tutti_status_t add_spare(ze_t *ze)
{
    tutti_status_t status =
        ze->blocks && ze->blocks->count < BLOCK_MARKS ? TUTTI_OK : add_block(ze);

    if (status)
        return status;

    /* The host's scope flushes the device's caches, so that peers and the network see the data. */
    mark_block_t *block = ze->blocks;
    ze_event_desc_t description = {.stype = ZE_STRUCTURE_TYPE_EVENT_DESC,
                                   .index = block->count,
                                   .signal = ZE_EVENT_SCOPE_FLAG_HOST,
                                   .wait = ZE_EVENT_SCOPE_FLAG_HOST};

    status = ZE_CALL(zeEventCreate, block->pool, &description, &block->marks[block->count].event);
    if (!status)
        push(&ze->spare, &block->marks[block->count++]);
    return status;
}

static tutti_status_t collect_finished(ze_t *ze)
{
    for (mark_t **link = &ze->unfinished; *link;) {
        mark_t *mark = *link;
        tutti_status_t status = ze_passed(ze, mark);

        if (status == TUTTI_IN_PROGRESS) {
            link = &mark->next;
        } else if (status == TUTTI_OK) {
            *link = mark->next;
            push(&ze->spare, mark);
        } else {
            return status;
        }
    }
    return TUTTI_OK;
}

/* Level Zero has no default stream, so NULL has no work, and its mark no event. */
static mark_t nothing = {.state = SIGNALLED};

tutti_status_t ze_mark(void *context, void *stream, void **made)
{
    ze_t *ze = context;

    if (!stream) {
        *made = &nothing;
        return TUTTI_OK;
    }

    tutti_status_t status = ze->spare ? TUTTI_OK : collect_finished(ze);

    if (!status && !ze->spare)
        status = add_spare(ze);
    if (status)
        return status;

    mark_t *mark = ze->spare;

    if (mark->state == SIGNALLED && (status = ZE_CALL(zeEventHostReset, mark->event)))
        return status;
    mark->state = CLEAR;
    status = ZE_CALL(zeCommandListAppendBarrier, stream, mark->event, 0, NULL);
    if (status)
        return status;
    mark->state = AWAITED;
    ze->spare = mark->next;
    *made = mark;
    return TUTTI_OK;
}

tutti_status_t ze_passed(void *context, void *mark)
{
    mark_t *asked = mark;

    (void)context;
    if (asked->state == SIGNALLED)
        return TUTTI_OK;

    ze_result_t result = level_zero.zeEventQueryStatus(asked->event);

    if (result == ZE_RESULT_NOT_READY)
        return TUTTI_IN_PROGRESS;
    if (result == ZE_RESULT_SUCCESS)
        asked->state = SIGNALLED;
    return level_zero_check("zeEventQueryStatus", result);
}

void ze_unmark(void *context, void *mark)
{
    ze_t *ze = context;

    if (mark != &nothing)
        push(((mark_t *)mark)->state == AWAITED ? &ze->unfinished : &ze->spare, mark);
}

/* Any other result says that the device is lost, and then it signals nothing more. */
static bool all_finish(const ze_t *ze)
{
    int64_t deadline = tutti_now() + CLOSING_NANOSECONDS;

    for (const mark_block_t *block = ze->blocks; block; block = block->next)
        for (const mark_t *mark = block->marks; mark < block->marks + block->count; mark++) {
            int64_t left = deadline - tutti_now();

            if (mark->state == AWAITED &&
                level_zero.zeEventHostSynchronize(mark->event, left > 0 ? left : 0) ==
                    ZE_RESULT_NOT_READY)
                return false;
        }
    return true;
}

bool ze_destroy_marks(ze_t *ze)
{
    bool finished = all_finish(ze);

    if (!finished)
        tutti_log(TUTTI_LOG_INFO, "mc/ze leaves its events behind, since a stream is still busy");
    for (mark_block_t *block; (block = ze->blocks); free(block)) {
        ze->blocks = block->next;
        for (uint32_t i = 0; finished && i < block->count; i++)
            ZE_GIVE_BACK(zeEventDestroy, block->marks[i].event);
        if (finished)
            ZE_GIVE_BACK(zeEventPoolDestroy, block->pool);
    }
    return finished;
}
