/* A request's buffer attributes: which memory its two buffers are, which device context works on
 * them, and what the request holds of that context while it runs. */
#pragma once

#include "memory/contexts.h"
#include "memory/staging.h"

enum { BUFFER_SRC, BUFFER_DST };

typedef struct {
    const void *start;
    size_t bytes;
    const char *name;
} buffer_range_t;

typedef struct {
    device_context_t *device; /* NULL: both are plain host memory, and the rest means nothing */
    tutti_memory_t memory;    /* of the buffers that are on a device */
    tutti_allocation_t allocations[2];
    tutti_kernel_fn kernel; /* the context's, if the call reduces; the request's maker sets it */
    void *stream, *stream_mark;

    staged_t pieces[2];  /* see pieces.h */
    size_t pinned_bytes; /* of those */
    size_t staged_bytes; /* whose copy has been queued */
} buffer_attributes_t;

/* A bit for each type of memory whose driver the process has loaded. It can have no other. */
unsigned loaded_drivers(void);
bool driver_is_loaded(void);

/* Fills in all but `stream`. Undeclared buffers are sought among `drivers`. TUTTI_ERR_INVALID and
 * TUTTI_ERR_UNSUPPORTED are the caller's mistakes; any other error is the team's. */
tutti_status_t attributes_classify(buffer_attributes_t *attributes, device_contexts_t *contexts,
                                   tutti_memory_t declared, unsigned drivers,
                                   const buffer_range_t buffers[2]);

/* Fills them in for a program that lends its buffers. False: one of them is not host memory that
 * peers can map, and so is not marked as exportable. */
bool attributes_find_shared(buffer_attributes_t *attributes, device_context_t *host,
                            const buffer_range_t buffers[2]);

static inline bool attributes_on_device(const buffer_attributes_t *attributes, int buffer)
{
    return is_on_device(attributes->allocations[buffer].residence);
}

/* ---- For a request that has a device context ---- */

/* As it starts: what is on the caller's stream now comes first. */
tutti_status_t attributes_mark_stream(buffer_attributes_t *attributes);

/* TUTTI_IN_PROGRESS until that is over. */
static inline tutti_status_t attributes_await_stream(buffer_attributes_t *attributes)
{
    return device_passed(attributes->device, &attributes->stream_mark);
}

/* As it ends. */
void attributes_release(buffer_attributes_t *attributes);
