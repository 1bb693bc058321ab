/* A device context's copies to and from the caller's or a peer's host memory. A driver may block in
 * a copy of pageable memory, or between host buffers, and no failure would be seen meanwhile. So
 * the queue gets neither. A call is repeated until its copy ends, and meanwhile the others wait.
 */
#pragma once

#include "memory/device.h"

/* Waits for the queue, and then copies on the host. */
tutti_status_t host_copy_within(device_context_t *device, void *to, const void *from, size_t bytes);

/* Any two ends. Pageable memory has been read or written once this ends, and the rest is queued. */
tutti_status_t host_copy_any(device_context_t *device, void *to, tutti_residence_t to_residence,
                             const void *from, tutti_residence_t from_residence, size_t bytes);
