/* The copies of a staged transfer, and the wait for them. */
#include "memory/staging.h"

#include "base/clock.h"
#include "base/report.h"
#include "memory/host_copy.h"

#define LOOPBACK_TIMEOUT (5 * SECOND)

/* Only a send or recv is staged without a device. Its copy waits for no other rank. */
static tutti_status_t copy(device_context_t *device, void *to, tutti_memory_t to_memory,
                           const void *from, tutti_memory_t from_memory, size_t bytes)
{
    if (device->attached && to_memory == from_memory)
        return host_copy_within(device, to, from, bytes);
    if (device->attached || bytes == 0)
        return device_issue_copy(device, to, from, bytes);

    loopback_t *loopback = &device->loopback;
    int64_t deadline = deadline_after(LOOPBACK_TIMEOUT);
    tutti_status_t status;

    while ((status = loopback_copy(loopback, to, to_memory, from, from_memory, bytes)) ==
           TUTTI_IN_PROGRESS)
        if (tutti_now() > deadline)
            return tutti_fail(TUTTI_ERR_TIMEOUT, "tl/%s did not finish a copy to the rank itself",
                              route_to_peer(loopback->routes, loopback->rank)->tl->component.name);
    return status;
}

tutti_status_t staged_fill(staged_t *staged, device_context_t *device, const void *from,
                           tutti_memory_t memory, size_t bytes)
{
    if (staged->pageable)
        return host_copy_any(device, staged->pinned, TUTTI_RESIDENCE_HOST, from,
                             TUTTI_RESIDENCE_DEVICE, bytes);
    TRY(copy(device, staged->pinned, TUTTI_MEMORY_HOST, from, memory, bytes));
    return device_mark(device, &staged->mark);
}

tutti_status_t staged_drain(staged_t *staged, device_context_t *device, void *to,
                            tutti_memory_t memory, size_t bytes, bool followed)
{
    TRY(staged->pageable ? host_copy_any(device, to, TUTTI_RESIDENCE_DEVICE, staged->pinned,
                                         TUTTI_RESIDENCE_HOST, bytes)
                         : copy(device, to, memory, staged->pinned, TUTTI_MEMORY_HOST, bytes));
    return followed ? TUTTI_OK : device_mark(device, &staged->mark);
}

tutti_status_t staged_bind(staged_t *staged, const device_context_t *device,
                           tutti_transfer_t *transfer)
{
    TRY(staged_test(staged, device));
    transfer->buffer = staged->pinned;
    transfer->memory = TUTTI_MEMORY_HOST;
    return TUTTI_OK;
}
