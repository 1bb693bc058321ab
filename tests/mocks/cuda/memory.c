/* The CUDA stand-in's memory: allocations, their attributes and IPC handles. */
#include "stand_in.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

typedef struct {
    pid_t process;
    int descriptor;
    uint64_t origin;
} handle_contents_t;

static CUresult allocate(sim_kind_t kind, size_t bytes, void *address)
{
    REQUIRE(bytes > 0, CUDA_ERROR_INVALID_VALUE);
    if (kind == SIM_PINNED)
        sim_await_flags();

    sim_allocation_t *allocation = sim_allocate(kind, current_context()->device, bytes);

    REQUIRE(allocation, CUDA_ERROR_OUT_OF_MEMORY);
    allocation->owner = current_context();
    memcpy(address, &allocation->base, sizeof allocation->base);
    return CUDA_SUCCESS;
}

CUresult cuMemAlloc(CUdeviceptr *dptr, size_t bytesize)
{
    CALL(NEEDS_CONTEXT | UNSAFE);
    return allocate(SIM_DEVICE, bytesize, dptr);
}

CUresult cuMemAllocAsync(CUdeviceptr *dptr, size_t bytesize, CUstream hStream)
{
    CALL(NEEDS_CONTEXT);
    find_stream(hStream);

    CUresult result = allocate(SIM_DEVICE, bytesize, dptr);

    if (result == CUDA_SUCCESS)
        sim_map(POINTER(*dptr), bytesize, 1U << current_context()->device);
    return result;
}

CUresult cuMemAllocManaged(CUdeviceptr *dptr, size_t bytesize, unsigned flags)
{
    CALL(NEEDS_CONTEXT);
    REQUIRE(flags == CU_MEM_ATTACH_GLOBAL, CUDA_ERROR_INVALID_VALUE);
    return allocate(SIM_MANAGED, bytesize, dptr);
}

CUresult cuMemHostAlloc(void **pp, size_t bytesize, unsigned Flags)
{
    CALL(NEEDS_CONTEXT | UNSAFE);
    REQUIRE(Flags <= (CU_MEMHOSTALLOC_PORTABLE | CU_MEMHOSTALLOC_DEVICEMAP),
            CUDA_ERROR_INVALID_VALUE);
    return allocate(SIM_PINNED, bytesize, pp);
}

static void free_at(const char *call, void *pointer, bool pinned)
{
    sim_stall();

    sim_allocation_t *allocation = sim_find(pointer);

    if (!allocation || allocation->base != pointer || allocation->imported ||
        (allocation->kind == SIM_PINNED) != pinned)
        sim_violation("%s is given %p, which is not its to free", call, pointer);
    sim_free(allocation);
}

CUresult cuMemFree(CUdeviceptr dptr)
{
    CALL(GIVES_BACK | UNSAFE);
    free_at("cuMemFree", POINTER(dptr), false);
    return verdict;
}

CUresult cuMemFreeHost(void *p)
{
    CALL(GIVES_BACK | UNSAFE);
    free_at("cuMemFreeHost", p, true);
    return verdict;
}

static bool is_shareable(const sim_allocation_t *allocation)
{
    return allocation->descriptor >= 0 && !allocation->is_virtual;
}

static CUresult answer(const sim_allocation_t *found, CUpointer_attribute attribute, void *data)
{
    switch (attribute) {
    case CU_POINTER_ATTRIBUTE_MEMORY_TYPE:
        *(unsigned *)data = !found                      ? 0
                            : found->kind == SIM_PINNED ? CU_MEMORYTYPE_HOST
                                                        : CU_MEMORYTYPE_DEVICE;
        return CUDA_SUCCESS;
    case CU_POINTER_ATTRIBUTE_IS_MANAGED:
        *(unsigned *)data = found && found->kind == SIM_MANAGED;
        return CUDA_SUCCESS;
    case CU_POINTER_ATTRIBUTE_IS_LEGACY_CUDA_IPC_CAPABLE:
        *(unsigned *)data = found && is_shareable(found);
        return CUDA_SUCCESS;
    case CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL:
        *(int *)data = found ? found->device : CU_DEVICE_INVALID;
        return CUDA_SUCCESS;
    case CU_POINTER_ATTRIBUTE_BUFFER_ID:
        *(unsigned long long *)data = found ? found->id : 0;
        return CUDA_SUCCESS;
    case CU_POINTER_ATTRIBUTE_RANGE_START_ADDR:
        *(CUdeviceptr *)data = found ? (uintptr_t)found->base : 0;
        return CUDA_SUCCESS;
    case CU_POINTER_ATTRIBUTE_RANGE_SIZE:
        *(size_t *)data = found ? found->bytes : 0;
        return CUDA_SUCCESS;
    default:
        return CUDA_ERROR_INVALID_VALUE;
    }
}

CUresult cuPointerGetAttributes(unsigned numAttributes, CUpointer_attribute *attributes,
                                void **data, CUdeviceptr ptr)
{
    CALL(ASKS);
    const sim_allocation_t *found = sim_find(POINTER(ptr));
    CUresult result = CUDA_SUCCESS;

    if (found && found->is_virtual && !sim_find_mapping(POINTER(ptr)))
        found = NULL;
    for (unsigned i = 0; i < numAttributes && result == CUDA_SUCCESS; i++)
        result = answer(found, attributes[i], data[i]);
    return result;
}

/* ---- IPC. An import's `flags` count how often it is open. ---- */

CUresult cuIpcGetMemHandle(CUipcMemHandle *pHandle, CUdeviceptr dptr)
{
    CALL(NEEDS_CONTEXT);
    const sim_allocation_t *found = sim_find(POINTER(dptr));

    REQUIRE(found && found->base == POINTER(dptr) && is_shareable(found), CUDA_ERROR_INVALID_VALUE);
    memset(pHandle, 0, sizeof *pHandle);
    memcpy(pHandle, &(handle_contents_t){getpid(), found->descriptor, found->origin},
           sizeof(handle_contents_t));
    return CUDA_SUCCESS;
}

/* A CUDA handle is plain bytes, so the exporter's memfd is found by its number. After a free that
 * may be any other file's, which is left alone. */
static int open_memfd(const handle_contents_t *contents)
{
    static const char wanted[] = "/memfd:stand-in-device";
    char path[64], target[sizeof wanted] = "";

    snprintf(path, sizeof path, "/proc/%d/fd/%d", (int)contents->process, contents->descriptor);
    if (readlink(path, target, sizeof target - 1) < 0 || strcmp(target, wanted) != 0)
        return -1;
    return open(path, O_RDWR | O_CLOEXEC);
}

static CUresult import(const handle_contents_t *contents, sim_allocation_t **mapping)
{
    int descriptor = open_memfd(contents);

    REQUIRE(descriptor >= 0, CUDA_ERROR_INVALID_HANDLE);

    sim_import_t outcome = sim_import(descriptor, current_context()->device, mapping);

    close(descriptor);
    REQUIRE(outcome != SIM_IMPORT_OWN, CUDA_ERROR_INVALID_CONTEXT);
    REQUIRE(outcome != SIM_IMPORT_HIDDEN, CUDA_ERROR_INVALID_VALUE);
    REQUIRE(outcome != SIM_IMPORT_UNREACHABLE, CUDA_ERROR_PEER_ACCESS_UNSUPPORTED);
    REQUIRE(outcome == SIM_IMPORTED, CUDA_ERROR_INVALID_HANDLE);
    if ((*mapping)->origin != contents->origin) {
        sim_free(*mapping);
        return CUDA_ERROR_INVALID_HANDLE;
    }
    if (sim_overlaps_stale(*mapping)) {
        sim_free(*mapping);
        return CUDA_ERROR_ALREADY_MAPPED;
    }
    (*mapping)->owner = current_context();
    return CUDA_SUCCESS;
}

CUresult cuIpcOpenMemHandle(CUdeviceptr *pdptr, CUipcMemHandle handle, unsigned Flags)
{
    CALL(NEEDS_CONTEXT);
    handle_contents_t contents;

    REQUIRE(Flags == CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS, CUDA_ERROR_INVALID_VALUE);
    memcpy(&contents, &handle, sizeof contents);

    sim_allocation_t *mapping = sim_find_import(contents.origin);
    CUresult result = mapping ? CUDA_SUCCESS : import(&contents, &mapping);

    REQUIRE(result == CUDA_SUCCESS, result);
    REQUIRE(mapping->owner == current_context(), CUDA_ERROR_INVALID_CONTEXT);
    mapping->flags++;
    *pdptr = (uintptr_t)mapping->base;
    return CUDA_SUCCESS;
}

CUresult cuIpcCloseMemHandle(CUdeviceptr dptr)
{
    CALL(GIVES_BACK);
    sim_allocation_t *mapping = sim_find(POINTER(dptr));

    if (!mapping || !mapping->imported || mapping->base != POINTER(dptr))
        sim_violation("cuIpcCloseMemHandle is given %p, which is not open", POINTER(dptr));
    if (--mapping->flags == 0)
        sim_free(mapping);
    return verdict;
}
