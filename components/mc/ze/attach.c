/* Finds the GPUs, and binds mc/ze to one, with a context and a command list. */
#include "state.h"

#include <stdio.h>
#include <stdlib.h>

enum { MOST_DRIVERS = 8, MOST_TILES = 16, MOST_QUEUE_GROUPS = 16 };

static tutti_status_t adopt_if_of_gpus(ze_t *ze, ze_driver_handle_t driver)
{
    ze_device_properties_t properties = {.stype = ZE_STRUCTURE_TYPE_DEVICE_PROPERTIES};
    uint32_t count = MOST_DEVICES;
    tutti_status_t status = ZE_CALL(zeDeviceGet, driver, &count, ze->devices);

    if (status || count == 0)
        return status;
    status = ZE_CALL(zeDeviceGetProperties, ze->devices[0], &properties);
    if (!status && properties.type == ZE_DEVICE_TYPE_GPU) {
        ze->driver = driver;
        ze->device_count = (int)count;
    }
    return status;
}

/* Takes the first driver of GPUs: a context cannot span two, and another may be an NPU's. */
static tutti_status_t find_devices(ze_t *ze)
{
    ze_driver_handle_t drivers[MOST_DRIVERS];
    uint32_t count = MOST_DRIVERS;

    if (ze->driver)
        return TUTTI_OK;

    ze_result_t result = level_zero.zeInitDrivers
                             ? level_zero.zeInitDrivers(&count, drivers, &GPU_DRIVERS)
                             : level_zero.zeDriverGet(&count, drivers);

    /* Loaders differ in what they say before zeInit. */
    if (result == ZE_RESULT_ERROR_UNINITIALIZED || result == ZE_RESULT_ERROR_UNSUPPORTED_VERSION ||
        result == ZE_RESULT_ERROR_UNSUPPORTED_FEATURE)
        return TUTTI_OK;

    tutti_status_t status =
        level_zero_check(level_zero.zeInitDrivers ? "zeInitDrivers" : "zeDriverGet", result);

    for (uint32_t i = 0; !status && !ze->driver && i < count; i++)
        status = adopt_if_of_gpus(ze, drivers[i]);
    return status;
}

/* zeInitDrivers cannot ask without starting. A loader that has it loads drivers only as they start,
 * and those that ZE_ENABLE_ALT_DRIVERS names may have any name. */
static bool may_look(ze_t *ze)
{
    if (ze->driver || !level_zero.zeInitDrivers || getenv("ZE_ENABLE_ALT_DRIVERS"))
        return true;
    tutti_watch_libraries(&ze->driver_watch, &(const char *){"libze_intel_gpu"}, 1);
    return ze->driver_watch.found;
}

tutti_status_t ze_find_context(ze_t *ze)
{
    ze_context_desc_t description = {.stype = ZE_STRUCTURE_TYPE_CONTEXT_DESC};
    ze_context_handle_t made;
    tutti_status_t status = may_look(ze) ? find_devices(ze) : TUTTI_OK;

    if (status || !ze->driver || ze->context)
        return status;
    status = ZE_CALL(zeContextCreate, ze->driver, &description, &made);
    if (!status)
        ze->context = ze->own_context = made;
    return status;
}

tutti_status_t ze_find_ordinal(const ze_t *ze, ze_device_handle_t device, int *ordinal)
{
    for (*ordinal = 0; *ordinal < ze->device_count; ++*ordinal)
        if (ze->devices[*ordinal] == device)
            return TUTTI_OK;
    for (*ordinal = 0; *ordinal < ze->device_count; ++*ordinal) {
        ze_device_handle_t tiles[MOST_TILES];
        uint32_t count = MOST_TILES;
        tutti_status_t status =
            ZE_CALL(zeDeviceGetSubDevices, ze->devices[*ordinal], &count, tiles);

        if (status)
            return status;
        for (uint32_t i = 0; i < count; i++)
            if (tiles[i] == device)
                return TUTTI_OK;
    }
    *ordinal = -1;
    return TUTTI_OK;
}

tutti_status_t ze_count(void *context, int *devices)
{
    ze_t *ze = context;
    tutti_status_t status = level_zero_load();

    *devices = 0;
    if (status)
        return status;

    ze_result_t result = level_zero.zeInitDrivers
                             ? level_zero.zeInitDrivers(&(uint32_t){0}, NULL, &GPU_DRIVERS)
                             : level_zero.zeInit(ZE_INIT_FLAG_GPU_ONLY);
    const char *call = level_zero.zeInitDrivers ? "zeInitDrivers" : "zeInit";

    if (result == ZE_RESULT_ERROR_UNINITIALIZED)
        return tutti_fail(TUTTI_ERR_UNSUPPORTED,
                          "Level Zero finds no device (%s gave %s); see that Intel's compute "
                          "runtime is installed, that /dev/dri is open to you, and that it was not "
                          "started before a fork",
                          call, level_zero_name(result));
    status = level_zero_check(call, result) ?: find_devices(ze);
    if (!status && !ze->driver)
        return tutti_fail(TUTTI_ERR_UNSUPPORTED,
                          "Level Zero finds no device; see ZE_AFFINITY_MASK");
    *devices = status ? 0 : ze->device_count;
    return status;
}

static tutti_status_t check_ordinal(const ze_t *ze, int ordinal)
{
    if (ordinal < 0 || ordinal >= ze->device_count)
        return tutti_fail(TUTTI_ERR_INVALID,
                          "there is no Level Zero device %d: this process sees 0 to %d", ordinal,
                          ze->device_count - 1);
    return TUTTI_OK;
}

tutti_status_t ze_locate(void *context, int ordinal, char address[TUTTI_PCI_ADDRESS_BYTES])
{
    ze_t *ze = context;
    ze_pci_ext_properties_t pci = {.stype = ZE_STRUCTURE_TYPE_PCI_EXT_PROPERTIES};
    int count;
    tutti_status_t status = ze_count(ze, &count) ?: check_ordinal(ze, ordinal)
        ?: ZE_CALL(zeDevicePciGetPropertiesExt, ze->devices[ordinal], &pci);

    snprintf(address, TUTTI_PCI_ADDRESS_BYTES, "%04x:%02x:%02x.%x", pci.address.domain,
             pci.address.bus, pci.address.device, pci.address.function & 7);
    return status;
}

/* The list is immediate, and without the asynchronous mode a driver may wait in each append. */
static tutti_status_t create_list(ze_context_handle_t context, ze_device_handle_t device,
                                  ze_command_list_handle_t *list)
{
    ze_command_queue_group_properties_t groups[MOST_QUEUE_GROUPS] = {0};
    ze_command_queue_desc_t queue = {.stype = ZE_STRUCTURE_TYPE_COMMAND_QUEUE_DESC,
                                     .mode = ZE_COMMAND_QUEUE_MODE_ASYNCHRONOUS};
    uint32_t count = MOST_QUEUE_GROUPS;

    for (uint32_t i = 0; i < count; i++)
        groups[i].stype = ZE_STRUCTURE_TYPE_COMMAND_QUEUE_GROUP_PROPERTIES;

    tutti_status_t status = ZE_CALL(zeDeviceGetCommandQueueGroupProperties, device, &count, groups);

    if (status)
        return status;
    for (; queue.ordinal < count; queue.ordinal++)
        if (groups[queue.ordinal].flags & ZE_COMMAND_QUEUE_GROUP_PROPERTY_FLAG_COMPUTE)
            return ZE_CALL(zeCommandListCreateImmediate, context, device, &queue, list);
    return tutti_fail(TUTTI_ERR_UNSUPPORTED, "the Level Zero device has no queue for kernels");
}

tutti_status_t ze_attach(void *context, tutti_device_t *device)
{
    ze_t *ze = context;
    ze_command_list_handle_t list = NULL;
    int count;

    if (ze->list)
        return tutti_fail(TUTTI_ERR_STATE, "mc/ze is on device %d already", ze->ordinal);

    tutti_status_t status = ze_count(ze, &count) ?: check_ordinal(ze, device->ordinal);

    if (!status && !device->context)
        status = ze_find_context(ze);

    ze_context_handle_t chosen = device->context ?: ze->context;

    status = status ?: create_list(chosen, ze->devices[device->ordinal], &list);
    if (status)
        return status;
    ze->ordinal = device->ordinal;
    device->context = ze->context = chosen;
    device->device = ze->devices[ze->ordinal];
    device->queue = ze->list = list;
    return TUTTI_OK;
}

/* There is nothing to enable: the driver maps a peer's memory once a command is given it. */
tutti_status_t ze_reach(void *context, int ordinal)
{
    const ze_t *ze = context;
    ze_bool_t possible = false;
    tutti_status_t status = check_ordinal(ze, ordinal);

    if (status || ordinal == ze->ordinal)
        return status;
    status =
        ZE_CALL(zeDeviceCanAccessPeer, ze->devices[ze->ordinal], ze->devices[ordinal], &possible);
    if (!status && !possible)
        return tutti_fail(TUTTI_ERR_UNSUPPORTED,
                          "Level Zero device %d cannot reach device %d: they have no peer access",
                          ze->ordinal, ordinal);
    return status;
}
