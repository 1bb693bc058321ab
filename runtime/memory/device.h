/* A device context is where a rank does a call's work: a device with its queue, or the host. One
 * that is not attached to a device yet only classifies pointers. */
#pragma once

#include <tutti/ec.h>

#include "base/array.h"
#include "memory/loopback.h"

typedef enum {
    WORKSPACE_SCRATCH,
    WORKSPACE_BOUNCE,  /* copies of the caller's blocks, where the EC or the peers reach them */
    WORKSPACE_UPLOAD,  /* copies of peers' messages, where the EC reaches them */
    WORKSPACE_SHARED,  /* the host's scratch, where peers map that */
    WORKSPACE_STAGING, /* this and the rest are pinned */
    WORKSPACE_EXPORTER,
    WORKSPACE_PAGEABLE,
    WORKSPACES
} workspace_kind_t;

typedef struct {
    char *memory;
    size_t bytes;
    bool shared;
    tutti_allocation_t allocation; /* zero, unless peers could map it */
} workspace_t;

/* See host_copy.h. */
typedef struct {
    const void *to, *from; /* of the copy under way, or NULL */
    size_t queued, taken;  /* its bytes */
    size_t turns;
    void *marks[2];
} pageable_copy_t;

typedef struct device_context {
    const tutti_mc_t *mc;
    const tutti_ec_t *ec;
    void *mc_context, *ec_context;
    tutti_device_t device;
    bool attached; /* its copies and folds only join the device's queue */
    bool unmarked; /* work has joined the queue since `mark` */
    bool stuck;    /* its queue, or at last a caller's stream, did not drain after a failure */
    void *mark;
    ARRAY(void *) stream_marks; /* in callers' streams, of requests that failed behind them */
    workspace_t workspaces[WORKSPACES];
    size_t scratch_bytes; /* the team's bound on that, which no workspace starts above */
    loopback_t loopback;  /* stages a send or recv, where the host's context serves device memory */
    pageable_copy_t pageable;
    size_t piece_bytes;                /* pinned for sends and receives */
    const struct device_context *host; /* NULL in the host's own */
    struct device_context *next;
} device_context_t;

static inline bool is_on_device(tutti_residence_t residence)
{
    return residence == TUTTI_RESIDENCE_DEVICE || residence == TUTTI_RESIDENCE_MANAGED;
}

/* What a stuck queue may still use is left as it is: freeing it could block for ever. */
void device_close(device_context_t *device);

tutti_status_t device_find_kernel(const device_context_t *device, tutti_dtype_t dtype,
                                  tutti_op_t op, tutti_kernel_fn *kernel);

/* Host memory, which is pinned if there is a device. The MC's `release` takes it back. */
tutti_status_t device_allocate_staging(const device_context_t *device, size_t bytes, char **memory);

/* A workspace only grows, and loses its bytes if it does. Nothing may be using it then. */
tutti_status_t device_workspace(device_context_t *device, workspace_kind_t kind, size_t bytes,
                                char **memory);

/* By the MC. Whoever gives the EC work sets `unmarked` too. */
static inline tutti_status_t device_issue_copy(device_context_t *device, void *to, const void *from,
                                               size_t bytes)
{
    device->unmarked = true;
    return bytes > 0 ? device->mc->copy(device->mc_context, to, from, bytes, 0) : TUTTI_OK;
}

/* A NULL mark has passed; one that passes, or is dropped, becomes NULL. */
tutti_status_t device_mark(const device_context_t *device, void **mark);
tutti_status_t device_passed(const device_context_t *device, void **mark);
void device_unmark(const device_context_t *device, void **mark);

/* TUTTI_IN_PROGRESS until the queue is idle. */
tutti_status_t device_fence(device_context_t *device);
