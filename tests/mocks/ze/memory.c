/* Memory and IPC handles. As in Intel's driver, every context knows every pointer. */
#include "stand_in.h"

#include <fcntl.h>

/* An allocation's `flags` are 0 without a device, and else 1 more than the index of its handle. */
static ze_result_t allocate(ze_context_handle_t context, sim_kind_t kind, ze_device_handle_t device,
                            size_t bytes, void **memory)
{
    sim_allocation_t *allocation = sim_allocate(kind, device ? ordinal_of(device) : 0, bytes);

    if (!allocation)
        return kind == SIM_PINNED ? ZE_RESULT_ERROR_OUT_OF_HOST_MEMORY
                                  : ZE_RESULT_ERROR_OUT_OF_DEVICE_MEMORY;
    allocation->owner = check_object(context, CONTEXT);
    allocation->flags = device ? 1 + ((char *)device - (char *)device_at(0)) : 0;
    *memory = allocation->base;
    return ZE_RESULT_SUCCESS;
}

static ze_result_t allocate_device(ze_context_handle_t context,
                                   const ze_device_mem_alloc_desc_t *description, size_t bytes,
                                   size_t alignment, ze_device_handle_t device, void **memory)
{
    ENTER(zeMemAllocDevice);
    (void)alignment;
    REQUIRE(description->stype == ZE_STRUCTURE_TYPE_DEVICE_MEM_ALLOC_DESC, "wrong stype");
    return allocate(context, SIM_DEVICE, device, bytes, memory);
}

static ze_result_t allocate_host(ze_context_handle_t context,
                                 const ze_host_mem_alloc_desc_t *description, size_t bytes,
                                 size_t alignment, void **memory)
{
    ENTER(zeMemAllocHost);
    (void)alignment;
    REQUIRE(description->stype == ZE_STRUCTURE_TYPE_HOST_MEM_ALLOC_DESC, "wrong stype");
    return allocate(context, SIM_PINNED, NULL, bytes, memory);
}

static ze_result_t allocate_shared(ze_context_handle_t context,
                                   const ze_device_mem_alloc_desc_t *on_device,
                                   const ze_host_mem_alloc_desc_t *on_host, size_t bytes,
                                   size_t alignment, ze_device_handle_t device, void **memory)
{
    ENTER(zeMemAllocShared);
    (void)on_device, (void)on_host, (void)alignment;
    return allocate(context, SIM_MANAGED, device, bytes, memory);
}

static ze_result_t give_back(ze_context_handle_t context, const void *memory, bool imported)
{
    sim_allocation_t *allocation = sim_find(memory);

    if (!allocation || allocation->base != memory || allocation->imported != imported)
        return ZE_RESULT_ERROR_INVALID_ARGUMENT;
    REQUIRE(allocation->owner == context, "memory is given back to a context that is not its own");
    sim_free(allocation);
    return ZE_RESULT_SUCCESS;
}

static ze_result_t free_memory(ze_context_handle_t context, void *memory)
{
    ENTER_TO_GIVE_BACK(zeMemFree);
    return give_back(context, memory, false) ?: verdict;
}

static ze_result_t get_properties(ze_context_handle_t context, const void *pointer,
                                  ze_memory_allocation_properties_t *properties,
                                  ze_device_handle_t *device)
{
    static const ze_memory_type_t types[] = {[SIM_DEVICE] = ZE_MEMORY_TYPE_DEVICE,
                                             [SIM_MANAGED] = ZE_MEMORY_TYPE_SHARED,
                                             [SIM_PINNED] = ZE_MEMORY_TYPE_HOST};
    ENTER(zeMemGetAllocProperties);
    const sim_allocation_t *allocation = sim_find(pointer);

    check_object(context, CONTEXT);
    REQUIRE(properties->stype == ZE_STRUCTURE_TYPE_MEMORY_ALLOCATION_PROPERTIES, "wrong stype");
    properties->type = allocation ? types[allocation->kind] : ZE_MEMORY_TYPE_UNKNOWN;
    if (allocation)
        properties->id = allocation->id;
    if (allocation && device)
        *device = allocation->flags ? device_at((int)allocation->flags - 1) : NULL;
    return ZE_RESULT_SUCCESS;
}

static ze_result_t get_range(ze_context_handle_t context, const void *pointer, void **base,
                             size_t *bytes)
{
    ENTER(zeMemGetAddressRange);
    const sim_allocation_t *allocation = sim_find(pointer);

    check_object(context, CONTEXT);
    if (!allocation)
        return ZE_RESULT_ERROR_UNKNOWN;
    if (base)
        *base = allocation->base;
    if (bytes)
        *bytes = allocation->bytes;
    return ZE_RESULT_SUCCESS;
}

static ze_result_t get_handle(ze_context_handle_t context, const void *pointer,
                              ze_ipc_mem_handle_t *handle)
{
    ENTER(zeMemGetIpcHandle);
    const sim_allocation_t *allocation = sim_find(pointer);

    check_object(context, CONTEXT);
    if (!allocation || allocation->base != pointer || allocation->descriptor < 0)
        return ZE_RESULT_ERROR_INVALID_ARGUMENT;
    REQUIRE(fcntl(allocation->descriptor, F_GETFD) >= 0, "the driver's descriptor was closed");

    int descriptor = variable_is("STAND_IN_IPC", "fresh")
                         ? fcntl(allocation->descriptor, F_DUPFD_CLOEXEC, 0)
                         : allocation->descriptor;

    memset(handle, 0, sizeof *handle);
    memcpy(handle->data, &descriptor, sizeof descriptor);
    return descriptor < 0 ? ZE_RESULT_ERROR_OUT_OF_HOST_MEMORY : ZE_RESULT_SUCCESS;
}

static ze_result_t open_handle(ze_context_handle_t context, ze_device_handle_t device,
                               ze_ipc_mem_handle_t handle, ze_ipc_memory_flags_t flags, void **base)
{
    ENTER(zeMemOpenIpcHandle);
    sim_allocation_t *allocation;
    int descriptor;

    (void)flags;
    memcpy(&descriptor, handle.data, sizeof descriptor);

    sim_import_t outcome = sim_import(descriptor, ordinal_of(device), &allocation);

    REQUIRE(outcome != SIM_IMPORT_UNREACHABLE, "memory is opened on a device that cannot reach it");
    if (outcome != SIM_IMPORTED)
        return ZE_RESULT_ERROR_INVALID_ARGUMENT;
    allocation->owner = check_object(context, CONTEXT);
    allocation->flags = 1 + ordinal_of(device);
    *base = allocation->base;
    return ZE_RESULT_SUCCESS;
}

static ze_result_t close_handle(ze_context_handle_t context, const void *base)
{
    ENTER_TO_GIVE_BACK(zeMemCloseIpcHandle);
    return give_back(context, base, true) ?: verdict;
}

void offer_memory(ze_dditable_t *calls)
{
    calls->Mem.pfnAllocDevice = allocate_device;
    calls->Mem.pfnAllocHost = allocate_host;
    calls->Mem.pfnAllocShared = allocate_shared;
    calls->Mem.pfnFree = free_memory;
    calls->Mem.pfnGetAllocProperties = get_properties;
    calls->Mem.pfnGetAddressRange = get_range;
    calls->Mem.pfnGetIpcHandle = get_handle;
    calls->Mem.pfnOpenIpcHandle = open_handle;
    calls->Mem.pfnCloseIpcHandle = close_handle;
}
