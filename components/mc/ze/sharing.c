/* Shares device memory among the processes of a host. Intel's IPC handle begins with a dma-buf
 * descriptor, which the importer replaces with its own copy. Opening does not take that over. */
#include "state.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

typedef struct {
    union {
        ze_ipc_mem_handle_t handle;
        int descriptor;
    };
    /* Ordinals differ among processes. */
    ze_device_uuid_t device;
    /* With these an exporter knows its own handle, even where containers repeat a process id. */
    int64_t process, namespace;
} level_zero_handle_t;

_Static_assert(sizeof(level_zero_handle_t) <= sizeof((tutti_ipc_handle_t){0}.bytes), "it must fit");

static int64_t process_namespace(void)
{
    struct stat file;

    return stat("/proc/self/ns/pid", &file) == 0 ? (int64_t)file.st_ino : 0;
}

static tutti_status_t no_copy(int error)
{
    return tutti_fail(TUTTI_ERR_SYSTEM, "cannot copy the descriptor in an IPC handle: %s",
                      strerror(error));
}

static tutti_status_t identify(const ze_t *ze, int ordinal, ze_device_uuid_t *uuid)
{
    ze_device_properties_t properties = {.stype = ZE_STRUCTURE_TYPE_DEVICE_PROPERTIES};
    tutti_status_t status = ZE_CALL(zeDeviceGetProperties, ze->devices[ordinal], &properties);

    *uuid = properties.uuid;
    return status;
}

static tutti_status_t get_handle(const ze_t *ze, const void *base, level_zero_handle_t *payload)
{
    ze_result_t result = level_zero.zeMemGetIpcHandle(ze->context, base, &payload->handle);
    tutti_status_t status = level_zero_check("zeMemGetIpcHandle", result);

    return result == ZE_RESULT_ERROR_UNSUPPORTED_FEATURE ? TUTTI_ERR_UNSUPPORTED : status;
}

/* Without zeMemPutIpcHandle, some drivers keep one descriptor for an allocation, which is theirs,
 * and others make a new one each time, which is ours to close. Asking again tells which. */
static tutti_status_t put_handle(const ze_t *ze, const void *base,
                                 const level_zero_handle_t *payload)
{
    ze_result_t result = level_zero.zeMemPutIpcHandle
                             ? level_zero.zeMemPutIpcHandle(ze->context, payload->handle)
                             : ZE_RESULT_ERROR_UNSUPPORTED_FEATURE;
    level_zero_handle_t again;

    if (result != ZE_RESULT_ERROR_UNSUPPORTED_FEATURE && result != ZE_RESULT_ERROR_UNINITIALIZED)
        return level_zero_check("zeMemPutIpcHandle", result);

    tutti_status_t status = get_handle(ze, base, &again);

    if (!status && again.descriptor != payload->descriptor) {
        close(payload->descriptor);
        close(again.descriptor);
    }
    return status;
}

tutti_status_t ze_export(void *context, const tutti_allocation_t *allocation,
                         tutti_ipc_handle_t *handle)
{
    const ze_t *ze = context;
    level_zero_handle_t payload = {.process = getpid(), .namespace = process_namespace()};

    *handle = (tutti_ipc_handle_t){.descriptor = -1};
    if (!allocation->exportable)
        return tutti_fail(TUTTI_ERR_UNSUPPORTED,
                          "only memory from zeMemAllocDevice has an IPC handle");

    tutti_status_t status = identify(ze, allocation->device, &payload.device)
                                ?: get_handle(ze, allocation->base, &payload);

    if (status)
        return status;

    int copy = fcntl(payload.descriptor, F_DUPFD_CLOEXEC, 0), error = errno;

    status = put_handle(ze, allocation->base, &payload);
    if (copy < 0)
        return no_copy(error);
    if (status) {
        close(copy);
        return status;
    }
    memcpy(handle->bytes, &payload, sizeof payload);
    handle->descriptor = copy;
    return TUTTI_OK;
}

/* Opening can succeed with no path between the devices, and then a kernel would fault. */
static tutti_status_t reach_exporter(ze_t *ze, const level_zero_handle_t *payload)
{
    if (payload->process == getpid() && payload->namespace == process_namespace())
        return tutti_fail(TUTTI_ERR_UNSUPPORTED, "a process cannot open its own IPC handle");
    for (int ordinal = 0; ordinal < ze->device_count; ordinal++) {
        ze_device_uuid_t uuid;
        tutti_status_t status = identify(ze, ordinal, &uuid);

        if (status || memcmp(&uuid, &payload->device, sizeof uuid) == 0)
            return status ?: ze_reach(ze, ordinal);
    }
    return tutti_fail(TUTTI_ERR_UNSUPPORTED,
                      "the memory is on a device that ZE_AFFINITY_MASK hides from this process");
}

tutti_status_t ze_import(void *context, const tutti_ipc_handle_t *handle, size_t bytes, void **base)
{
    ze_t *ze = context;
    level_zero_handle_t payload;

    (void)bytes;
    memcpy(&payload, handle->bytes, sizeof payload);

    tutti_status_t status = reach_exporter(ze, &payload);

    if (status)
        return status;
    /* Given the exporter's own number, newer drivers would fetch what it has since closed. */
    bool same = handle->descriptor == payload.descriptor;

    payload.descriptor = same ? fcntl(handle->descriptor, F_DUPFD_CLOEXEC, 0) : handle->descriptor;
    if (same && payload.descriptor < 0)
        return no_copy(errno);
    status =
        ZE_CALL(zeMemOpenIpcHandle, ze->context, ze->devices[ze->ordinal], payload.handle, 0, base);
    if (same)
        close(payload.descriptor);
    return status;
}

void ze_unimport(void *context, void *base, size_t bytes)
{
    (void)bytes;
    ZE_GIVE_BACK(zeMemCloseIpcHandle, ((ze_t *)context)->context, base);
}
