/* Memory and IPC handles. As in Intel's driver, every context knows every pointer. */
#include "stand_in.h"

#include <fcntl.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { LARGEST_POOLED = 1 << 20, MOST_FREED = 64 };

typedef struct {
    int descriptor, unused[3];
    pid_t process;
} handle_contents_t;

/* The latest small allocations to be freed, which were pieces of a pool. */
static sim_range_t freed[MOST_FREED];
static size_t freed_count;

static bool is_in_pool(const void *pointer)
{
    for (size_t i = 0; i < MOST_FREED; i++)
        if ((uintptr_t)pointer - (uintptr_t)freed[i].pointer < freed[i].bytes)
            return true;
    return false;
}

/* Each mapping of virtual memory counts as an allocation. */
static const sim_allocation_t *find(const void *pointer)
{
    const sim_allocation_t *found = sim_find(pointer);

    return found && (!found->is_virtual || sim_find_mapping(pointer)) ? found : NULL;
}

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
    if (allocation->kind == SIM_DEVICE && !imported && allocation->bytes <= LARGEST_POOLED)
        freed[freed_count++ % MOST_FREED] = (sim_range_t){memory, allocation->bytes};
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
    const sim_allocation_t *allocation = find(pointer);

    check_object(context, CONTEXT);
    REQUIRE(properties->stype == ZE_STRUCTURE_TYPE_MEMORY_ALLOCATION_PROPERTIES, "wrong stype");
    properties->type = allocation            ? types[allocation->kind]
                       : is_in_pool(pointer) ? ZE_MEMORY_TYPE_DEVICE
                                             : ZE_MEMORY_TYPE_UNKNOWN;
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
    const sim_allocation_t *allocation = find(pointer);

    check_object(context, CONTEXT);
    if (!allocation)
        return ZE_RESULT_ERROR_UNKNOWN;

    const sim_mapping_t *mapping = sim_find_mapping(pointer);
    if (base)
        *base = mapping ? mapping->base : allocation->base;
    if (bytes)
        *bytes = mapping ? mapping->bytes : allocation->bytes;
    return ZE_RESULT_SUCCESS;
}

static ze_result_t get_handle(ze_context_handle_t context, const void *pointer,
                              ze_ipc_mem_handle_t *handle)
{
    ENTER(zeMemGetIpcHandle);
    const sim_allocation_t *allocation = find(pointer);

    check_object(context, CONTEXT);
    if (!allocation || allocation->base != pointer || allocation->descriptor < 0 ||
        allocation->is_virtual)
        return ZE_RESULT_ERROR_INVALID_ARGUMENT;
    REQUIRE(fcntl(allocation->descriptor, F_GETFD) >= 0, "the driver's descriptor was closed");

    int descriptor = variable_is("STAND_IN_IPC", "fresh")
                         ? fcntl(allocation->descriptor, F_DUPFD_CLOEXEC, 0)
                         : allocation->descriptor;
    handle_contents_t contents = {descriptor,
                                  .process = variable_is("STAND_IN_IPC", "pid")
                                                 ? getpid()
                                                 : -variable_is("STAND_IN_IPC", "strange")};

    memset(handle, 0, sizeof *handle);
    memcpy(handle->data, &contents, sizeof contents);
    return descriptor < 0 ? ZE_RESULT_ERROR_OUT_OF_HOST_MEMORY : ZE_RESULT_SUCCESS;
}

static sim_import_t import(handle_contents_t contents, int device, sim_allocation_t **allocation)
{
    REQUIRE(contents.process >= 0, "a handle of an unknown layout is opened");
    if (contents.process == 0)
        return sim_import(contents.descriptor, device, allocation);

    int process = (int)syscall(SYS_pidfd_open, contents.process, 0);
    int fetched = (int)syscall(SYS_pidfd_getfd, process, contents.descriptor, 0);
    sim_import_t outcome = sim_import(fetched, device, allocation);

    close(fetched);
    close(process);
    return outcome;
}

static ze_result_t open_handle(ze_context_handle_t context, ze_device_handle_t device,
                               ze_ipc_mem_handle_t handle, ze_ipc_memory_flags_t flags, void **base)
{
    ENTER(zeMemOpenIpcHandle);
    sim_allocation_t *allocation;
    handle_contents_t contents;

    (void)flags;
    memcpy(&contents, handle.data, sizeof contents);

    sim_import_t outcome = import(contents, ordinal_of(device), &allocation);

    REQUIRE(outcome != SIM_IMPORT_UNREACHABLE, "memory is opened on a device that cannot reach it");
    if (outcome != SIM_IMPORTED)
        return ZE_RESULT_ERROR_INVALID_ARGUMENT;
    allocation->owner = check_object(context, CONTEXT);
    allocation->flags = 1 + ordinal_of(device);
    if (variable_is("STAND_IN_IPC", "half"))
        sim_map(allocation->base, allocation->bytes / 2, ~0U);
    *base = allocation->base;
    return ZE_RESULT_SUCCESS;
}

static ze_result_t close_handle(ze_context_handle_t context, const void *base)
{
    ENTER_TO_GIVE_BACK(zeMemCloseIpcHandle);
    return give_back(context, base, true) ?: verdict;
}

/* ---- Virtual memory. A physical handle is only its device. ---- */

static ze_result_t reserve(ze_context_handle_t context, const void *start, size_t bytes,
                           void **memory)
{
    ENTER(zeVirtualMemReserve);
    ze_result_t result = allocate(context, SIM_DEVICE, NULL, bytes, memory);

    (void)start;
    if (result == ZE_RESULT_SUCCESS)
        sim_find(*memory)->is_virtual = true;
    return result;
}

static ze_result_t create_physical(ze_context_handle_t context, ze_device_handle_t device,
                                   ze_physical_mem_desc_t *description,
                                   ze_physical_mem_handle_t *physical)
{
    ENTER(zePhysicalMemCreate);
    check_object(context, CONTEXT);
    REQUIRE(description->stype == ZE_STRUCTURE_TYPE_PHYSICAL_MEM_DESC, "wrong stype");
    *physical = (ze_physical_mem_handle_t)device;
    return ZE_RESULT_SUCCESS;
}

static ze_result_t map(ze_context_handle_t context, const void *start, size_t bytes,
                       ze_physical_mem_handle_t physical, size_t offset,
                       ze_memory_access_attribute_t access)
{
    ENTER(zeVirtualMemMap);
    sim_allocation_t *reservation = sim_find(start);

    check_object(context, CONTEXT);
    if (!reservation || !reservation->is_virtual || offset != 0 ||
        access != ZE_MEMORY_ACCESS_ATTRIBUTE_READWRITE || !sim_map(start, bytes, ~0U))
        return ZE_RESULT_ERROR_INVALID_ARGUMENT;
    reservation->device = ordinal_of((ze_device_handle_t)physical);
    reservation->flags = 1 + reservation->device;
    return ZE_RESULT_SUCCESS;
}

void offer_memory(ze_dditable_t *calls)
{
    calls->VirtualMem.pfnReserve = reserve;
    calls->VirtualMem.pfnMap = map;
    calls->PhysicalMem.pfnCreate = create_physical;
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
