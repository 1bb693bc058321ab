/* mc/ze: the memory of Intel GPUs. A stream is an immediate command list. */
#include "state.h"

#include <stdlib.h>

enum { ALIGNMENT = 64, LEAST_MAPPING = 64 << 10 };

typedef struct {
    size_t pool_size;
} level_zero_settings_t;

static tutti_status_t allocate_block(void *context, bool pinned, size_t bytes, void **memory)
{
    const ze_host_mem_alloc_desc_t host = {.stype = ZE_STRUCTURE_TYPE_HOST_MEM_ALLOC_DESC};
    const ze_device_mem_alloc_desc_t device = {.stype = ZE_STRUCTURE_TYPE_DEVICE_MEM_ALLOC_DESC};
    const ze_t *ze = context;

    return pinned ? ZE_CALL(zeMemAllocHost, ze->context, &host, bytes, ALIGNMENT, memory)
                  : ZE_CALL(zeMemAllocDevice, ze->context, &device, bytes, ALIGNMENT,
                            ze->devices[ze->ordinal], memory);
}

static void free_block(void *context, bool pinned, void *memory)
{
    (void)pinned;
    ZE_GIVE_BACK(zeMemFree, ((ze_t *)context)->context, memory);
}

static tutti_status_t open_memory(const void *settings, void **context)
{
    ze_t *ze = calloc(1, sizeof *ze);

    if (!ze)
        return tutti_fail_errno(ENOMEM, "cannot allocate host memory");
    ze->pool = (pool_t){.allocate = allocate_block,
                        .release = free_block,
                        .owner = ze,
                        .limit = ((const level_zero_settings_t *)settings)->pool_size};
    *context = ze;
    return TUTTI_OK;
}

static void close_memory(void *context)
{
    ze_t *ze = context;
    bool unused = ze_destroy_marks(ze);

    if (ze->list)
        ZE_GIVE_BACK(zeCommandListDestroy, ze->list);
    pool_close(&ze->pool);
    if (ze->own_context && (unused || ze->own_context != ze->context))
        ZE_GIVE_BACK(zeContextDestroy, ze->own_context);
    free(ze);
}

static tutti_status_t allocate(void *context, size_t bytes, void **memory)
{
    return pool_take(&((ze_t *)context)->pool, false, bytes, memory);
}

static tutti_status_t allocate_pinned(void *context, size_t bytes, void **memory)
{
    return pool_take(&((ze_t *)context)->pool, true, bytes, memory);
}

static void release(void *context, void *memory)
{
    pool_give(&((ze_t *)context)->pool, memory);
}

static tutti_status_t copy(void *context, void *to, const void *from, size_t bytes, unsigned hints)
{
    const ze_t *ze = context;

    (void)hints;
    if (bytes == 0)
        return TUTTI_OK;
    return level_zero_keep_order(ze->list)
               ?: ZE_CALL(zeCommandListAppendMemoryCopy, ze->list, to, from, bytes, NULL, 0, NULL);
}

/* Intel's driver cuts small allocations out of pools, and gives each the 32-bit id of its pool. Two
 * that agree in place and size too are the same memory, and so may share an id. */
static uint64_t distinct_id(uint64_t id, const tutti_allocation_t *allocation)
{
    const uint64_t odd = 0x9E3779B97F4A7C15;

    return id ^ ((uintptr_t)allocation->base * odd + allocation->bytes) * odd >> 32 << 32;
}

static tutti_status_t describe(const ze_t *ze, const void *pointer, tutti_allocation_t *allocation)
{
    ze_memory_allocation_properties_t known = {.stype =
                                                   ZE_STRUCTURE_TYPE_MEMORY_ALLOCATION_PROPERTIES};
    tutti_allocation_t found = {.device = -1};
    ze_device_handle_t device = NULL;
    ze_result_t result = level_zero.zeMemGetAllocProperties(ze->context, pointer, &known, &device);

    if (result == ZE_RESULT_ERROR_UNINITIALIZED) /* the driver has shut down */
        return TUTTI_OK;
    if (result != ZE_RESULT_SUCCESS || known.type == ZE_MEMORY_TYPE_UNKNOWN)
        return level_zero_check("zeMemGetAllocProperties", result);

    /* A freed piece of one of the driver's pools keeps the pool's properties, but has no range. */
    result = level_zero.zeMemGetAddressRange(ze->context, pointer, &found.base, &found.bytes);
    if (result == ZE_RESULT_ERROR_UNKNOWN || result == ZE_RESULT_ERROR_INVALID_ARGUMENT)
        return TUTTI_OK;

    tutti_status_t status = level_zero_check("zeMemGetAddressRange", result);

    if (!status && device && known.type != ZE_MEMORY_TYPE_HOST)
        status = ze_find_ordinal(ze, device, &found.device);
    if (status)
        return status;
    found.residence = known.type == ZE_MEMORY_TYPE_DEVICE ? TUTTI_RESIDENCE_DEVICE
                      : known.type == ZE_MEMORY_TYPE_HOST ? TUTTI_RESIDENCE_PINNED
                                                          : TUTTI_RESIDENCE_MANAGED;
    found.id = distinct_id(known.id, &found);
    found.exportable = found.residence == TUTTI_RESIDENCE_DEVICE && found.device >= 0;
    *allocation = found;
    return TUTTI_OK;
}

/* The specification ties a pointer to its context. Intel's driver knows it in all of them, which
 * this relies on until attach brings the user's. */
static tutti_status_t classify(void *context, const void *pointer, tutti_allocation_t *allocation)
{
    ze_t *ze = context;

    if (!pointer || !level_zero_is_loaded(&ze->watch))
        return TUTTI_OK;

    tutti_status_t status = ze_find_context(ze);

    return status || !ze->context ? status : describe(ze, pointer, allocation);
}

static bool could_be_mapping(const tutti_allocation_t *allocation)
{
    return allocation->residence == TUTTI_RESIDENCE_DEVICE &&
           ((uintptr_t)allocation->base | allocation->bytes) % LEAST_MAPPING == 0;
}

/* Intel's driver takes each mapping of virtual memory for an allocation. */
static tutti_status_t span(void *context, const void *start, size_t bytes,
                           tutti_allocation_t *allocation)
{
    size_t before = (uintptr_t)start - (uintptr_t)allocation->base;

    while (allocation->bytes - before < bytes && could_be_mapping(allocation)) {
        tutti_allocation_t next = {0};
        tutti_status_t status =
            describe(context, (const char *)allocation->base + allocation->bytes, &next);

        if (status || !could_be_mapping(&next) || next.device != allocation->device)
            return status;
        allocation->bytes += next.bytes;
        allocation->exportable = false;
    }
    return TUTTI_OK;
}

static const tutti_setting_t settings[] = {POOL_SETTING(level_zero_settings_t), {0}};

static const tutti_mc_t ze_memory = {
    .component = {TUTTI_COMPONENT(tutti_mc_t, TUTTI_KIND_MC, "ze", 10,
                                  "classifies, allocates, copies and shares Intel GPU memory"),
                  .settings = settings, .settings_size = sizeof(level_zero_settings_t)},
    .memory = TUTTI_MEMORY_ZE,
    .open = open_memory,
    .close = close_memory,
    .allocate = allocate,
    .release = release,
    .copy = copy,
    .classify = classify,
    .export_memory = ze_export,
    .import_memory = ze_import,
    .unimport_memory = ze_unimport,
    .device = {.count = ze_count,
               .locate = ze_locate,
               .attach = ze_attach,
               .reach = ze_reach,
               .allocate_pinned = allocate_pinned,
               .mark = ze_mark,
               .passed = ze_passed,
               .unmark = ze_unmark,
               .span = span},
};

TUTTI_MODULE(&ze_memory.component);
