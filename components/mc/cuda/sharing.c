/* Shares device memory among the processes of a host, by CUDA's IPC handles. */
#include "state.h"

#include <stdatomic.h>
#include <string.h>
#include <unistd.h>

/* A process cannot open its own handle, and the driver's error for that is one that real faults
 * give too. A process id alone may repeat among containers. */
typedef struct {
    int64_t id, first_use;
} process_t;

typedef struct {
    CUipcMemHandle handle;
    process_t exporter;
} cuda_handle_t;

_Static_assert(sizeof(cuda_handle_t) <= sizeof((tutti_ipc_handle_t){0}.bytes), "it must fit");

static process_t this_process(void)
{
    static _Atomic int64_t first_use;

    atomic_compare_exchange_strong(&first_use, &(int64_t){0}, tutti_now());
    return (process_t){getpid(), first_use};
}

static tutti_status_t check_sharing(const char *call, CUresult result)
{
    tutti_status_t status = cuda_check(call, result);

    switch (result) {
    case CUDA_ERROR_PEER_ACCESS_UNSUPPORTED:
    case CUDA_ERROR_TOO_MANY_PEERS:
    case CUDA_ERROR_INVALID_DEVICE:  /* the exporter's is hidden from this process */
    case CUDA_ERROR_INVALID_CONTEXT: /* another context of this process has it open */
    case CUDA_ERROR_ALREADY_MAPPED:
    case CUDA_ERROR_NOT_SUPPORTED:
        return TUTTI_ERR_UNSUPPORTED;
    default:
        return status;
    }
}

#define SHARING_CALL(name, ...) check_sharing(#name, cuda_driver.name(__VA_ARGS__))

tutti_status_t cuda_export(void *context, const tutti_allocation_t *allocation,
                           tutti_ipc_handle_t *handle)
{
    const cuda_t *cuda = context;
    cuda_handle_t payload = {.exporter = this_process()};

    if (!allocation->exportable)
        return tutti_fail(TUTTI_ERR_UNSUPPORTED, "only memory from cuMemAlloc has an IPC handle");

    tutti_status_t status =
        CUDA_WITHIN(cuda->context,
                    SHARING_CALL(cuIpcGetMemHandle, &payload.handle, (uintptr_t)allocation->base));

    *handle = (tutti_ipc_handle_t){.descriptor = -1};
    memcpy(handle->bytes, &payload, sizeof payload);
    return status;
}

tutti_status_t cuda_import(void *context, const tutti_ipc_handle_t *handle, size_t bytes,
                           void **base)
{
    const cuda_t *cuda = context;
    process_t self = this_process();
    CUdeviceptr mapped;
    cuda_handle_t payload;

    memcpy(&payload, handle->bytes, sizeof payload);
    if (payload.exporter.id == self.id && payload.exporter.first_use == self.first_use)
        return tutti_fail(TUTTI_ERR_UNSUPPORTED, "a process cannot open its own CUDA IPC handle");

    CUstreamCaptureMode mode;
    tutti_status_t status = cuda_enter(cuda->context, &mode);

    if (status)
        return status;

    tutti_status_t opened = SHARING_CALL(cuIpcOpenMemHandle, &mapped, payload.handle,
                                         CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS);

    status = cuda_leave(mode, opened);
    if (!status)
        *base = (void *)(uintptr_t)mapped;
    else if (!opened)
        cuda_unimport(context, (void *)(uintptr_t)mapped, bytes);
    return status;
}

void cuda_unimport(void *context, void *base, size_t bytes)
{
    const cuda_t *cuda = context;

    (void)bytes;
    CUDA_GIVE_BACK(cuda->context, cuIpcCloseMemHandle, (uintptr_t)base);
}
