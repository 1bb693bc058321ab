/* The CUDA stand-in's virtual memory. A physical handle only says on which device it is. */
#include "stand_in.h"

enum { GRANULARITY = 2 << 20 };

CUresult cuMemAddressReserve(CUdeviceptr *ptr, size_t size, size_t alignment, CUdeviceptr addr,
                             unsigned long long flags)
{
    CALL(0);
    REQUIRE(size % GRANULARITY == 0 && !alignment && !addr && !flags, CUDA_ERROR_INVALID_VALUE);

    sim_allocation_t *reservation = sim_allocate(SIM_DEVICE, 0, size);

    REQUIRE(reservation, CUDA_ERROR_OUT_OF_MEMORY);
    reservation->is_virtual = true;
    *ptr = (uintptr_t)reservation->base;
    return CUDA_SUCCESS;
}

CUresult cuMemCreate(CUmemGenericAllocationHandle *handle, size_t size,
                     const CUmemAllocationProp *prop, unsigned long long flags)
{
    CALL(0);
    REQUIRE(size % GRANULARITY == 0 && !flags && prop->type == CU_MEM_ALLOCATION_TYPE_PINNED &&
                prop->location.type == CU_MEM_LOCATION_TYPE_DEVICE && is_device(prop->location.id),
            CUDA_ERROR_INVALID_VALUE);
    *handle = (CUmemGenericAllocationHandle)prop->location.id;
    return CUDA_SUCCESS;
}

CUresult cuMemMap(CUdeviceptr ptr, size_t size, size_t offset, CUmemGenericAllocationHandle handle,
                  unsigned long long flags)
{
    CALL(0);
    sim_allocation_t *reservation = sim_find(POINTER(ptr));

    REQUIRE(reservation && reservation->is_virtual && !offset && !flags &&
                sim_map(POINTER(ptr), size, 0),
            CUDA_ERROR_INVALID_VALUE);
    reservation->device = (int)handle;
    return CUDA_SUCCESS;
}

CUresult cuMemSetAccess(CUdeviceptr ptr, size_t size, const CUmemAccessDesc *desc, size_t count)
{
    CALL(0);
    sim_mapping_t *mapping = sim_find_mapping(POINTER(ptr));

    REQUIRE(mapping && mapping->base == POINTER(ptr) && mapping->bytes == size,
            CUDA_ERROR_INVALID_VALUE);
    for (size_t i = 0; i < count; i++)
        if (desc[i].flags == CU_MEM_ACCESS_FLAGS_PROT_READWRITE)
            mapping->devices |= 1U << desc[i].location.id;
    return CUDA_SUCCESS;
}

CUresult cuMemGetAddressRange(CUdeviceptr *pbase, size_t *psize, CUdeviceptr dptr)
{
    CALL(NEEDS_CONTEXT);
    const sim_allocation_t *found = sim_find(POINTER(dptr));
    const sim_mapping_t *mapping = sim_find_mapping(POINTER(dptr));

    REQUIRE(found && (mapping || !found->is_virtual), CUDA_ERROR_NOT_FOUND);
    *pbase = (uintptr_t)(mapping ? mapping->base : found->base);
    *psize = mapping ? mapping->bytes : found->bytes;
    return CUDA_SUCCESS;
}

CUresult cuPointerGetAttribute(void *data, CUpointer_attribute attribute, CUdeviceptr ptr)
{
    CALL(NEEDS_CONTEXT);
    const sim_mapping_t *mapping = sim_find_mapping(POINTER(ptr));

    REQUIRE(mapping && attribute == CU_POINTER_ATTRIBUTE_ACCESS_FLAGS, CUDA_ERROR_INVALID_VALUE);
    *(unsigned *)data = mapping->devices >> current_context()->device & 1
                            ? CU_POINTER_ATTRIBUTE_ACCESS_FLAG_READWRITE
                            : CU_POINTER_ATTRIBUTE_ACCESS_FLAG_NONE;
    return CUDA_SUCCESS;
}
