/* Passes pageable memory through two pinned buffers, by turns. */
#include "memory/host_copy.h"

#include <sys/param.h>

#include "base/report.h"

#define PIECE_BYTES ((size_t)1 << 20)

static tutti_status_t copy_on_host(const device_context_t *device, void *to, const void *from,
                                   size_t bytes)
{
    return device->host->mc->copy(device->host->mc_context, to, from, bytes, 0);
}

tutti_status_t host_copy_within(device_context_t *device, void *to, const void *from, size_t bytes)
{
    TRY(device_fence(device));
    return bytes > 0 ? copy_on_host(device, to, from, bytes) : TUTTI_OK;
}

/* Waits until the queue is done with that buffer. */
static tutti_status_t await_buffer(device_context_t *device, size_t turn, char **buffer)
{
    TRY(device_passed(device, &device->pageable.marks[turn % 2]));
    TRY(device_workspace(device, WORKSPACE_PAGEABLE, 2 * PIECE_BYTES, buffer));
    *buffer += turn % 2 * PIECE_BYTES;
    return TUTTI_OK;
}

static tutti_status_t queue_piece(device_context_t *device, void *to, const void *from,
                                  size_t bytes)
{
    pageable_copy_t *copy = &device->pageable;

    TRY(device_issue_copy(device, to, from, bytes));
    copy->queued += bytes;
    return device_mark(device, &copy->marks[copy->turns++ % 2]);
}

static tutti_status_t upload(device_context_t *device, char *to, const char *from, size_t bytes)
{
    for (pageable_copy_t *copy = &device->pageable; copy->queued < bytes;) {
        size_t piece = MIN(bytes - copy->queued, PIECE_BYTES);
        char *buffer;

        TRY(await_buffer(device, copy->turns, &buffer));
        TRY(copy_on_host(device, buffer, from + copy->queued, piece));
        TRY(queue_piece(device, to + copy->queued, buffer, piece));
    }
    return TUTTI_OK;
}

static tutti_status_t download(device_context_t *device, char *to, const char *from, size_t bytes)
{
    for (pageable_copy_t *copy = &device->pageable; copy->taken < bytes;) {
        size_t waiting = howmany(copy->queued - copy->taken, PIECE_BYTES);
        char *buffer;

        if (waiting < 2 && copy->queued < bytes) {
            TRY(await_buffer(device, copy->turns, &buffer));
            TRY(queue_piece(device, buffer, from + copy->queued,
                            MIN(bytes - copy->queued, PIECE_BYTES)));
            continue;
        }

        size_t piece = MIN(bytes - copy->taken, PIECE_BYTES);
        TRY(await_buffer(device, copy->turns - waiting, &buffer));
        TRY(copy_on_host(device, to + copy->taken, buffer, piece));
        copy->taken += piece;
    }
    return TUTTI_OK;
}

tutti_status_t host_copy_any(device_context_t *device, void *to, tutti_residence_t to_residence,
                             const void *from, tutti_residence_t from_residence, size_t bytes)
{
    if (!is_on_device(to_residence) && !is_on_device(from_residence))
        return host_copy_within(device, to, from, bytes);
    if (from_residence != TUTTI_RESIDENCE_HOST && to_residence != TUTTI_RESIDENCE_HOST)
        return device_issue_copy(device, to, from, bytes);

    pageable_copy_t *copy = &device->pageable;
    if (copy->to && (copy->to != to || copy->from != from))
        return TUTTI_IN_PROGRESS;
    copy->to = to;
    copy->from = from;
    TRY((from_residence == TUTTI_RESIDENCE_HOST ? upload : download)(device, to, from, bytes));
    copy->to = copy->from = NULL;
    copy->queued = copy->taken = 0;
    return TUTTI_OK;
}
