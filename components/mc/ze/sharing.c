/* Shares device memory among the processes of a host. Intel's IPC handle begins with a dma-buf
 * descriptor. Older drivers open that number, so the importer replaces it with its own copy, which
 * opening does not take over. Newer ones add the exporter's pid and fetch the descriptor from
 * there, so an edit could map other memory: such a handle goes unchanged. */
#include "state.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

typedef struct {
    union {
        ze_ipc_mem_handle_t handle;
        int descriptor;
        uint32_t words[sizeof(ze_ipc_mem_handle_t) / sizeof(uint32_t)];
    };
    /* Ordinals differ among processes. */
    ze_device_uuid_t device;
    /* With these an exporter knows its own handle, even where containers repeat a process id. */
    int64_t process, namespace;
} level_zero_handle_t;

_Static_assert(sizeof(level_zero_handle_t) <= sizeof((tutti_ipc_handle_t){0}.bytes), "it must fit");

enum { PID_WORD = 4 };

static bool has_pid(const level_zero_handle_t *payload)
{
    return payload->words[PID_WORD] == payload->process;
}

/* Past the older layout's last byte, which is 0 for device memory, there is nothing or a pid. */
static bool is_understood(const level_zero_handle_t *payload)
{
    for (size_t i = PID_WORD; i < sizeof payload->words / sizeof *payload->words; i++)
        if (payload->words[i] != 0)
            return has_pid(payload);
    return true;
}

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

    /* One that is fetched later is never put: the driver keeps one descriptor for the allocation,
     * and closes it when that is freed. */
    if (!is_understood(&payload))
        status = tutti_fail(TUTTI_ERR_UNSUPPORTED, "the driver's IPC handle has an unknown layout");
    else if (!has_pid(&payload))
        status = put_handle(ze, allocation->base, &payload);
    if (copy < 0)
        return status ?: no_copy(error);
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

/* Whether the driver will fetch the very file that the exporter has sent. */
static bool fetches_rightly(const level_zero_handle_t *payload, int sent)
{
    int process = payload->namespace == process_namespace()
                      ? (int)syscall(SYS_pidfd_open, (pid_t)payload->process, 0)
                      : -1;
    int fetched = process < 0 ? -1 : (int)syscall(SYS_pidfd_getfd, process, payload->descriptor, 0);
    struct stat files[2];
    bool same = fetched >= 0 && fstat(fetched, &files[0]) == 0 && fstat(sent, &files[1]) == 0 &&
                files[0].st_dev == files[1].st_dev && files[0].st_ino == files[1].st_ino;

    if (fetched >= 0)
        close(fetched);
    if (process >= 0)
        close(process);
    return same;
}

/* An allocation across tiles has a handle for each, and zeMemGetIpcHandle gives only one. */
static tutti_status_t check_whole(const ze_t *ze, const char *mapping, size_t bytes)
{
    size_t mapped;
    void *base;
    tutti_status_t status = ZE_CALL(zeMemGetAddressRange, ze->context, mapping, &base, &mapped);

    if (status || mapped - (size_t)(mapping - (const char *)base) >= bytes)
        return status;
    return tutti_fail(TUTTI_ERR_UNSUPPORTED, "its IPC handle maps only %zu of %zu bytes", mapped,
                      bytes);
}

tutti_status_t ze_import(void *context, const tutti_ipc_handle_t *handle, size_t bytes, void **base)
{
    ze_t *ze = context;
    level_zero_handle_t payload;

    memcpy(&payload, handle->bytes, sizeof payload);

    tutti_status_t status = reach_exporter(ze, &payload);

    if (status)
        return status;
    if (!has_pid(&payload))
        payload.descriptor = handle->descriptor;
    else if (!fetches_rightly(&payload, handle->descriptor))
        return tutti_fail(TUTTI_ERR_UNSUPPORTED,
                          "the driver needs pidfd_getfd, which does not reach the exporter");
    status =
        ZE_CALL(zeMemOpenIpcHandle, ze->context, ze->devices[ze->ordinal], payload.handle, 0, base);
    if (!status && (status = check_whole(ze, *base, bytes)))
        ze_unimport(ze, *base, bytes);
    return status;
}

void ze_unimport(void *context, void *base, size_t bytes)
{
    (void)bytes;
    ZE_GIVE_BACK(zeMemCloseIpcHandle, ((ze_t *)context)->context, base);
}
