/* A device context's workspaces, and the marks in its queue. */
#include "memory/device.h"

#include <sys/param.h>

#include "base/report.h"

#define LEAST_WORKSPACE_BYTES ((size_t)1 << 20)
#define LEAST_STAGING_BYTES ((size_t)16 << 20)

tutti_status_t device_find_kernel(const device_context_t *device, tutti_dtype_t dtype,
                                  tutti_op_t op, tutti_kernel_fn *kernel)
{
    *kernel = device->ec->kernel(device->ec_context, dtype, op);
    if (*kernel)
        return TUTTI_OK;
    return tutti_fail(TUTTI_ERR_UNSUPPORTED, "ec/%s cannot %s %s here", device->ec->component.name,
                      tutti_op_name(op), tutti_dtype_name(dtype));
}

/* ---- Memory ---- */

tutti_status_t device_allocate_staging(const device_context_t *device, size_t bytes, char **memory)
{
    const tutti_mc_t *mc = device->mc;
    void *allocated;

    TRY((device->attached ? mc->device.allocate_pinned : mc->allocate)(device->mc_context, bytes,
                                                                       &allocated));
    *memory = allocated;
    return TUTTI_OK;
}

static void free_workspace(device_context_t *device, workspace_kind_t kind)
{
    workspace_t *workspace = &device->workspaces[kind];

    if (workspace->shared)
        device->mc->shared.release(workspace->memory);
    else if (workspace->memory)
        device->mc->release(device->mc_context, workspace->memory);
    *workspace = (workspace_t){0};
}

/* What is outgrown stays in the MC's pool, so a device's workspaces grow seldom, and staging not at
 * all under the default bound on scratch. */
static size_t grown_size(const device_context_t *device, workspace_kind_t kind, size_t bytes)
{
    size_t size = MIN(MAX(device->scratch_bytes, 1),
                      kind == WORKSPACE_STAGING ? LEAST_STAGING_BYTES : LEAST_WORKSPACE_BYTES);

    while (device->attached && size < bytes)
        size *= 2;
    return device->attached ? size : bytes;
}

/* Shared scratch is only faster, so a rank that can have none lends private memory. */
static tutti_status_t grow(device_context_t *device, workspace_kind_t kind, size_t bytes)
{
    const tutti_mc_t *mc = device->mc;
    workspace_t *workspace = &device->workspaces[kind];
    void *memory;

    free_workspace(device, kind);

    bool shared = kind == WORKSPACE_SHARED && mc->shared.allocate(bytes, &memory) == TUTTI_OK;
    if (!shared)
        TRY((kind >= WORKSPACE_STAGING ? mc->device.allocate_pinned
                                       : mc->allocate)(device->mc_context, bytes, &memory));
    *workspace = (workspace_t){memory, bytes, .shared = shared};
    if (shared || (device->attached && kind <= WORKSPACE_BOUNCE))
        TRY(mc->classify(device->mc_context, memory, &workspace->allocation));
    return TUTTI_OK;
}

tutti_status_t device_workspace(device_context_t *device, workspace_kind_t kind, size_t bytes,
                                char **memory)
{
    if (bytes > device->workspaces[kind].bytes)
        TRY(grow(device, kind, grown_size(device, kind, bytes)));
    *memory = device->workspaces[kind].memory;
    return TUTTI_OK;
}

void device_close(device_context_t *device)
{
    if (device->stuck || !device->mc)
        return;
    device_unmark(device, &device->mark);
    for (size_t i = 0; i < COUNT_OF(device->pageable.marks); i++)
        device_unmark(device, &device->pageable.marks[i]);
    for (workspace_kind_t kind = 0; kind < WORKSPACES; kind++)
        free_workspace(device, kind);
    if (device->ec)
        device->ec->close(device->ec_context);
    device->mc->close(device->mc_context);
}

/* ---- Marks ---- */

void device_unmark(const device_context_t *device, void **mark)
{
    if (*mark)
        device->mc->device.unmark(device->mc_context, *mark);
    *mark = NULL;
}

tutti_status_t device_mark(const device_context_t *device, void **mark)
{
    void *made = NULL;

    device_unmark(device, mark);
    if (device->attached)
        TRY(device->mc->device.mark(device->mc_context, device->device.queue, &made));
    *mark = made;
    return TUTTI_OK;
}

tutti_status_t device_passed(const device_context_t *device, void **mark)
{
    if (*mark)
        TRY(device->mc->device.passed(device->mc_context, *mark));
    device_unmark(device, mark);
    return TUTTI_OK;
}

tutti_status_t device_fence(device_context_t *device)
{
    if (device->unmarked)
        TRY(device_mark(device, &device->mark));
    device->unmarked = false;
    return device_passed(device, &device->mark);
}
