/* mc/cuda: the memory of NVIDIA GPUs. */
#include "state.h"

#include <stdlib.h>
#include <sys/param.h>

typedef struct {
    size_t pool_size;
} cuda_settings_t;

/* Either call can wait for the whole device, which is why there is a pool. */
static void free_block(void *context, bool pinned, void *memory)
{
    const cuda_t *cuda = context;

    if (pinned)
        CUDA_GIVE_BACK(cuda->context, cuMemFreeHost, memory);
    else
        CUDA_GIVE_BACK(cuda->context, cuMemFree, (uintptr_t)memory);
}

static tutti_status_t allocate_block(void *context, bool pinned, size_t bytes, void **memory)
{
    const unsigned everywhere = CU_MEMHOSTALLOC_PORTABLE | CU_MEMHOSTALLOC_DEVICEMAP;
    const cuda_t *cuda = context;
    CUstreamCaptureMode mode;
    tutti_status_t status = cuda_enter(cuda->context, &mode);
    CUdeviceptr address = 0;

    if (status)
        return status;

    tutti_status_t allocated = pinned ? CUDA_CALL(cuMemHostAlloc, memory, bytes, everywhere)
                                      : CUDA_CALL(cuMemAlloc, &address, bytes);

    if (!pinned)
        *memory = (void *)(uintptr_t)address;
    status = cuda_leave(mode, allocated);
    if (status && !allocated)
        free_block(context, pinned, *memory);
    return status;
}

static tutti_status_t open_memory(const void *settings, void **context)
{
    cuda_t *cuda = calloc(1, sizeof *cuda);

    if (!cuda)
        return tutti_fail_errno(ENOMEM, "cannot allocate host memory");
    cuda->pool = (pool_t){.allocate = allocate_block,
                          .release = free_block,
                          .owner = cuda,
                          .limit = ((const cuda_settings_t *)settings)->pool_size};
    *context = cuda;
    return TUTTI_OK;
}

static void close_memory(void *context)
{
    cuda_t *cuda = context;

    pool_close(&cuda->pool);
    cuda_destroy_marks(cuda);
    cuda_detach(cuda);
    free(cuda);
}

static tutti_status_t allocate(void *context, size_t bytes, void **memory)
{
    return pool_take(&((cuda_t *)context)->pool, false, bytes, memory);
}

static tutti_status_t allocate_pinned(void *context, size_t bytes, void **memory)
{
    return pool_take(&((cuda_t *)context)->pool, true, bytes, memory);
}

static void release(void *context, void *memory)
{
    pool_give(&((cuda_t *)context)->pool, memory);
}

static tutti_status_t copy(void *context, void *to, const void *from, size_t bytes, unsigned hints)
{
    (void)hints;
    return bytes > 0 ? cuda_copy_on(context, ((cuda_t *)context)->stream, to, from, bytes)
                     : TUTTI_OK;
}

/* One call, which needs no current context and is no error for a pointer that it does not know. */
static tutti_status_t classify(void *context, const void *pointer, tutti_allocation_t *allocation)
{
    CUpointer_attribute asked[] = {CU_POINTER_ATTRIBUTE_MEMORY_TYPE,
                                   CU_POINTER_ATTRIBUTE_IS_MANAGED,
                                   CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL,
                                   CU_POINTER_ATTRIBUTE_BUFFER_ID,
                                   CU_POINTER_ATTRIBUTE_RANGE_START_ADDR,
                                   CU_POINTER_ATTRIBUTE_RANGE_SIZE,
                                   CU_POINTER_ATTRIBUTE_IS_LEGACY_CUDA_IPC_CAPABLE};
    unsigned type = 0, managed = 0, shareable = 0;
    unsigned long long id = 0;
    CUdeviceptr base = 0;
    size_t bytes = 0;
    int ordinal = -1;
    void *values[] = {&type, &managed, &ordinal, &id, &base, &bytes, &shareable};

    if (!pointer || !cuda_is_loaded(&((cuda_t *)context)->watch))
        return TUTTI_OK;

    CUresult result = cuda_driver.cuPointerGetAttributes(sizeof asked / sizeof *asked, asked,
                                                         values, (uintptr_t)pointer);

    /* The driver has not started, could not, has shut down, or was started before a fork. Its
     * manual also allows the last of these for a pointer that no context knows. */
    if (result == CUDA_ERROR_NOT_INITIALIZED || result == CUDA_ERROR_DEINITIALIZED ||
        result == CUDA_ERROR_NO_DEVICE || result == CUDA_ERROR_STUB_LIBRARY ||
        result == CUDA_ERROR_INVALID_CONTEXT)
        return TUTTI_OK;
    if (result != CUDA_SUCCESS || (!type && !managed))
        return cuda_check("cuPointerGetAttributes", result);

    tutti_residence_t residence = managed                      ? TUTTI_RESIDENCE_MANAGED
                                  : type == CU_MEMORYTYPE_HOST ? TUTTI_RESIDENCE_PINNED
                                                               : TUTTI_RESIDENCE_DEVICE;

    *allocation = (tutti_allocation_t){
        .residence = residence,
        .device = residence == TUTTI_RESIDENCE_PINNED || ordinal < 0 ? -1 : ordinal,
        .base = (void *)(uintptr_t)base,
        .bytes = bytes,
        .id = id,
        /* The driver says no for memory from cuMemCreate or from a stream-ordered pool. */
        .exportable = residence == TUTTI_RESIDENCE_DEVICE && shareable,
    };
    return TUTTI_OK;
}

/* Peer access does not cover virtual memory or a pool's, which have their own lists of devices. */
static tutti_status_t check_access(CUdeviceptr address)
{
    unsigned flags = 0;
    tutti_status_t status =
        CUDA_CALL(cuPointerGetAttribute, &flags, CU_POINTER_ATTRIBUTE_ACCESS_FLAGS, address);

    if (status || flags == CU_POINTER_ATTRIBUTE_ACCESS_FLAG_READWRITE)
        return status;
    return tutti_fail(TUTTI_ERR_UNSUPPORTED,
                      "neither cuMemSetAccess nor cuMemPoolSetAccess has let it read and write");
}

/* For virtual memory, classify has given the whole reservation. */
static tutti_status_t walk_mappings(const cuda_t *cuda, CUdeviceptr start, size_t bytes,
                                    tutti_allocation_t *allocation)
{
    CUdeviceptr end = start, first = (uintptr_t)allocation->base, base;
    tutti_status_t status = TUTTI_OK;

    for (size_t length; !status && end - start < bytes && end - first < allocation->bytes;) {
        CUresult result = cuda_driver.cuMemGetAddressRange(&base, &length, end);

        if (result == CUDA_ERROR_NOT_FOUND || result == CUDA_ERROR_INVALID_VALUE)
            break;
        status = cuda_check("cuMemGetAddressRange", result);
        if (!status && allocation->device != cuda->ordinal)
            status = check_access(end);
        if (!status)
            end = base + length;
    }
    allocation->bytes = MIN(allocation->bytes, end - first);
    return status;
}

static tutti_status_t span(void *context, const void *start, size_t bytes,
                           tutti_allocation_t *allocation)
{
    const cuda_t *cuda = context;

    if (allocation->exportable)
        return TUTTI_OK;
    return CUDA_WITHIN(cuda->context, walk_mappings(cuda, (uintptr_t)start, bytes, allocation));
}

static const tutti_setting_t settings[] = {POOL_SETTING(cuda_settings_t), {0}};

static const tutti_mc_t cuda_memory = {
    .component = {TUTTI_COMPONENT(tutti_mc_t, TUTTI_KIND_MC, "cuda", 10,
                                  "classifies, allocates, copies and shares NVIDIA GPU memory"),
                  .settings = settings, .settings_size = sizeof(cuda_settings_t)},
    .memory = TUTTI_MEMORY_CUDA,
    .open = open_memory,
    .close = close_memory,
    .allocate = allocate,
    .release = release,
    .copy = copy,
    .classify = classify,
    .export_memory = cuda_export,
    .import_memory = cuda_import,
    .unimport_memory = cuda_unimport,
    .device = {.count = cuda_count,
               .locate = cuda_locate,
               .attach = cuda_attach,
               .reach = cuda_reach,
               .allocate_pinned = allocate_pinned,
               .mark = cuda_mark,
               .passed = cuda_passed,
               .unmark = cuda_unmark,
               .span = span},
    .stream = {.examine = cuda_examine,
               .retain = cuda_retain,
               .copy = cuda_copy_on,
               .write_flag = cuda_write_flag,
               .await_flag = cuda_await_flag,
               .move_mark = cuda_move_mark,
               .await_mark = cuda_await_mark},
};

TUTTI_MODULE(&cuda_memory.component);
