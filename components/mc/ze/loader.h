/* Level Zero's loader, for mc/ze and ec/ze. Nothing links it, so a job without it still starts. */
#pragma once

#include <level_zero/ze_api.h>
#include <tutti/mc.h>

#define EACH_ZE_CALL(X)                                                                            \
    X(zeInit)                                                                                      \
    X(zeDriverGet)                                                                                 \
    X(zeDeviceGet)                                                                                 \
    X(zeDeviceGetSubDevices)                                                                       \
    X(zeDeviceGetProperties)                                                                       \
    X(zeDeviceGetModuleProperties)                                                                 \
    X(zeDeviceGetCommandQueueGroupProperties)                                                      \
    X(zeDevicePciGetPropertiesExt)                                                                 \
    X(zeDeviceCanAccessPeer)                                                                       \
    X(zeContextCreate)                                                                             \
    X(zeContextDestroy)                                                                            \
    X(zeCommandListCreateImmediate)                                                                \
    X(zeCommandListDestroy)                                                                        \
    X(zeCommandListAppendBarrier)                                                                  \
    X(zeCommandListAppendMemoryCopy)                                                               \
    X(zeCommandListAppendLaunchKernel)                                                             \
    X(zeEventPoolCreate)                                                                           \
    X(zeEventPoolDestroy)                                                                          \
    X(zeEventCreate)                                                                               \
    X(zeEventDestroy)                                                                              \
    X(zeEventQueryStatus)                                                                          \
    X(zeEventHostReset)                                                                            \
    X(zeEventHostSynchronize)                                                                      \
    X(zeMemAllocDevice)                                                                            \
    X(zeMemAllocHost)                                                                              \
    X(zeMemFree)                                                                                   \
    X(zeMemGetAllocProperties)                                                                     \
    X(zeMemGetAddressRange)                                                                        \
    X(zeMemGetIpcHandle)                                                                           \
    X(zeMemOpenIpcHandle)                                                                          \
    X(zeMemCloseIpcHandle)                                                                         \
    X(zeModuleCreate)                                                                              \
    X(zeModuleDestroy)                                                                             \
    X(zeModuleBuildLogGetString)                                                                   \
    X(zeModuleBuildLogDestroy)                                                                     \
    X(zeKernelCreate)                                                                              \
    X(zeKernelDestroy)                                                                             \
    X(zeKernelSetGroupSize)                                                                        \
    X(zeKernelSetArgumentValue)                                                                    \
    X(zeKernelSetIndirectAccess)

#define ZE_MEMBER(name) __typeof__(name) *(name);

/* Version 1.10's ze_init_driver_type_desc_t, which older headers lack. */
typedef struct {
    uint32_t stype;
    const void *next;
    uint32_t flags;
} driver_types_t;

#define GPU_DRIVERS ((driver_types_t){0x20021, NULL, 1})

typedef struct {
    EACH_ZE_CALL(ZE_MEMBER)
    /* NULL before version 1.6 of the API. */
    ze_result_t (*zeMemPutIpcHandle)(ze_context_handle_t context, ze_ipc_mem_handle_t handle);
    /* NULL before 1.10. A program that uses it may not use zeDriverGet. */
    ze_result_t (*zeInitDrivers)(uint32_t *count, ze_driver_handle_t *drivers,
                                 driver_types_t *types);
} level_zero_t;

extern level_zero_t level_zero;

/* Either fills in `level_zero`, and neither starts a driver. The second takes only a loader that
 * the program has loaded. */
tutti_status_t level_zero_load(void);
bool level_zero_is_loaded(tutti_library_watch_t *watch);

const char *level_zero_name(ze_result_t result);
tutti_status_t level_zero_failure(const char *call, ze_result_t result);
void level_zero_warn(const char *call, ze_result_t result);

static inline tutti_status_t level_zero_check(const char *call, ze_result_t result)
{
    return result == ZE_RESULT_SUCCESS ? TUTTI_OK : level_zero_failure(call, result);
}

#define ZE_CALL(name, ...) level_zero_check(#name, level_zero.name(__VA_ARGS__))
/* For a call that gives something back, whose failure nobody can act on. */
#define ZE_GIVE_BACK(name, ...) level_zero_warn(#name, level_zero.name(__VA_ARGS__))

/* Commands on a list may overlap, and see each other's writes only across a barrier. */
static inline tutti_status_t level_zero_keep_order(ze_command_list_handle_t list)
{
    return ZE_CALL(zeCommandListAppendBarrier, list, NULL, 0, NULL);
}
