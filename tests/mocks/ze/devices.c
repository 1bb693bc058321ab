/* The driver, its devices, and contexts. Each device has one tile. */
#include "stand_in.h"

static char driver;
static struct _ze_device_handle_t {
    char unused;
} devices[2 * STAND_IN_MAX_DEVICES]; /* and then the tiles */

int ordinal_of(ze_device_handle_t device)
{
    REQUIRE((uintptr_t)device - (uintptr_t)devices < sizeof devices, "%p is no device",
            (void *)device);
    return (int)(device - devices) % STAND_IN_MAX_DEVICES;
}

ze_device_handle_t device_at(int ordinal)
{
    return &devices[ordinal];
}

/* How many of `total` to write. A count of 0 only asks how many there are. */
static uint32_t to_list(uint32_t *count, uint32_t total, const void *array)
{
    bool asks = *count == 0 || !array;

    *count = asks || *count > total ? total : *count;
    return asks ? 0 : *count;
}

static ze_result_t start(ze_init_flags_t flags)
{
    ENTER(zeInit);
    (void)flags;
    sim_start();
    return sim_device_count() > 0 ? ZE_RESULT_SUCCESS : ZE_RESULT_ERROR_UNINITIALIZED;
}

static ze_result_t get_drivers(uint32_t *count, ze_driver_handle_t *drivers)
{
    ENTER(zeDriverGet);
    if (!sim_started())
        return ZE_RESULT_ERROR_UNINITIALIZED;
    if (to_list(count, 1, drivers))
        drivers[0] = (ze_driver_handle_t)&driver;
    return ZE_RESULT_SUCCESS;
}

static ze_result_t get_devices(ze_driver_handle_t owner, uint32_t *count, ze_device_handle_t *found)
{
    ENTER(zeDeviceGet);
    REQUIRE((char *)owner == &driver, "%p is no driver", (void *)owner);
    for (uint32_t i = to_list(count, sim_device_count(), found); i-- > 0;)
        found[i] = &devices[i];
    return ZE_RESULT_SUCCESS;
}

static ze_result_t get_tiles(ze_device_handle_t device, uint32_t *count, ze_device_handle_t *tiles)
{
    ENTER(zeDeviceGetSubDevices);
    if (to_list(count, device == device_at(ordinal_of(device)), tiles))
        tiles[0] = device + STAND_IN_MAX_DEVICES;
    return ZE_RESULT_SUCCESS;
}

static ze_result_t get_properties(ze_device_handle_t device, ze_device_properties_t *properties)
{
    ENTER(zeDeviceGetProperties);
    REQUIRE(properties->stype == ZE_STRUCTURE_TYPE_DEVICE_PROPERTIES, "wrong stype");
    *properties = (ze_device_properties_t){.stype = properties->stype,
                                           .type = ZE_DEVICE_TYPE_GPU,
                                           .numThreadsPerEU = 8,
                                           .numEUsPerSubslice = 2,
                                           .numSubslicesPerSlice = 1,
                                           .numSlices = 1,
                                           .uuid = {{0x86, 0x80, (uint8_t)ordinal_of(device)}},
                                           .name = "Stand-in GPU"};
    return ZE_RESULT_SUCCESS;
}

static ze_result_t get_pci(ze_device_handle_t device, ze_pci_ext_properties_t *pci)
{
    ENTER(zeDevicePciGetPropertiesExt);
    REQUIRE(pci->stype == ZE_STRUCTURE_TYPE_PCI_EXT_PROPERTIES, "wrong stype");
    pci->address = (ze_pci_address_ext_t){.bus = STAND_IN_FIRST_BUS + (uint32_t)ordinal_of(device)};
    return ZE_RESULT_SUCCESS;
}

static ze_result_t get_abilities(ze_device_handle_t device,
                                 ze_device_module_properties_t *abilities)
{
    ENTER(zeDeviceGetModuleProperties);
    ordinal_of(device);
    REQUIRE(abilities->stype == ZE_STRUCTURE_TYPE_DEVICE_MODULE_PROPERTIES, "wrong stype");
    abilities->flags = variable_is("STAND_IN_FLOAT64", "n") ? 0 : ZE_DEVICE_MODULE_FLAG_FP64;
    return ZE_RESULT_SUCCESS;
}

/* The first group only copies, to catch those who take it unseen. */
static ze_result_t get_groups(ze_device_handle_t device, uint32_t *count,
                              ze_command_queue_group_properties_t *groups)
{
    ENTER(zeDeviceGetCommandQueueGroupProperties);
    ordinal_of(device);
    for (uint32_t i = to_list(count, 2, groups); i-- > 0;) {
        REQUIRE(groups[i].stype == ZE_STRUCTURE_TYPE_COMMAND_QUEUE_GROUP_PROPERTIES, "wrong stype");
        groups[i].numQueues = 1;
        groups[i].flags = ZE_COMMAND_QUEUE_GROUP_PROPERTY_FLAG_COPY |
                          (i > 0 ? ZE_COMMAND_QUEUE_GROUP_PROPERTY_FLAG_COMPUTE : 0);
    }
    return ZE_RESULT_SUCCESS;
}

static ze_result_t can_access(ze_device_handle_t device, ze_device_handle_t peer, ze_bool_t *can)
{
    ENTER(zeDeviceCanAccessPeer);
    *can = sim_can_reach(ordinal_of(device), ordinal_of(peer));
    return ZE_RESULT_SUCCESS;
}

static ze_result_t create_context(ze_driver_handle_t owner, const ze_context_desc_t *description,
                                  ze_context_handle_t *context)
{
    ENTER(zeContextCreate);
    REQUIRE((char *)owner == &driver, "%p is no driver", (void *)owner);
    REQUIRE(description->stype == ZE_STRUCTURE_TYPE_CONTEXT_DESC, "wrong stype");
    *context = create_object(CONTEXT, sizeof(driver_object_t), NULL);
    sim_counters.contexts++;
    return ZE_RESULT_SUCCESS;
}

static ze_result_t destroy_context(ze_context_handle_t context)
{
    ENTER_TO_GIVE_BACK(zeContextDestroy);
    REQUIRE(!sim_find_owned(context), "a context is destroyed before its memory is freed");
    destroy_object(context, CONTEXT);
    sim_counters.contexts--;
    return verdict;
}

void offer_devices(ze_dditable_t *calls)
{
    calls->Global.pfnInit = start;
    calls->Driver.pfnGet = get_drivers;
    calls->Device.pfnGet = get_devices;
    calls->Device.pfnGetSubDevices = get_tiles;
    calls->Device.pfnGetProperties = get_properties;
    calls->Device.pfnGetModuleProperties = get_abilities;
    calls->Device.pfnGetCommandQueueGroupProperties = get_groups;
    calls->Device.pfnPciGetPropertiesExt = get_pci;
    calls->Device.pfnCanAccessPeer = can_access;
    calls->Context.pfnCreate = create_context;
    calls->Context.pfnDestroy = destroy_context;
}
