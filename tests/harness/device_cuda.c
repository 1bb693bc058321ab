/* The tests' operations on CUDA. */
#include "device_cuda.h"

#include <dlfcn.h>
#include <limits.h>
#include <stdio.h>

static void *library;
static char stand_in[PATH_MAX], search_path[4 * PATH_MAX];

__attribute__((constructor)) static void find_stand_in(void)
{
    const char *others = getenv("LD_LIBRARY_PATH");

    snprintf(stand_in, sizeof stand_in, "%s/tests/mocks/cuda/.libs/libcuda.so.1",
             build_directory());
    snprintf(search_path, sizeof search_path, "LD_LIBRARY_PATH=%s/tests/mocks/cuda/.libs%s%s",
             build_directory(), others ? ":" : "", others ?: "");
}

/* Whoever asks for libcuda.so.1 later gets the library that is loaded under that name. */
static bool load(void)
{
    if (!library)
        library = dlopen(real_drivers() ? "libcuda.so.1" : stand_in, RTLD_NOW);
    return library;
}

void *find_cuda_symbol(const char *symbol)
{
    EXPECT_THAT(load(), "%s", dlerror());

    void *found = dlsym(library, symbol);

    EXPECT_THAT(found, "%s", dlerror());
    return found;
}

static int count(void)
{
    int devices = 0;

    if (CUDA_SYMBOL(cuInit)(0) == CUDA_SUCCESS)
        EXPECT_CUDA(cuDeviceGetCount, &devices);
    return devices;
}

static const stand_in_t *controls(void)
{
    return real_drivers() ? NULL : find_cuda_symbol(STAND_IN_SYMBOL);
}

/* As the CUDA runtime does, this keeps the primary context for as long as the process lives. */
static void use(int ordinal)
{
    CUcontext primary;
    CUdevice device;

    EXPECT_CUDA(cuInit, 0);
    EXPECT_CUDA(cuDeviceGet, &device, ordinal);
    EXPECT_CUDA(cuDevicePrimaryCtxRetain, &primary, device);
    EXPECT_CUDA(cuCtxSetCurrent, primary);
}

static void *context(void)
{
    CUcontext current;

    EXPECT_CUDA(cuCtxGetCurrent, &current);
    return current;
}

static void *allocate(tutti_residence_t residence, size_t bytes)
{
    CUdeviceptr address;
    void *memory;

    if (residence == TUTTI_RESIDENCE_PINNED) {
        EXPECT_CUDA(cuMemHostAlloc, &memory, bytes, 0);
        return memory;
    }
    if (residence == TUTTI_RESIDENCE_MANAGED)
        EXPECT_CUDA(cuMemAllocManaged, &address, bytes, CU_MEM_ATTACH_GLOBAL);
    else
        EXPECT_CUDA(cuMemAlloc, &address, bytes);
    return (void *)(uintptr_t)address;
}

static void release(void *memory)
{
    CUpointer_attribute asked[] = {CU_POINTER_ATTRIBUTE_MEMORY_TYPE,
                                   CU_POINTER_ATTRIBUTE_IS_MANAGED};
    unsigned type = 0, managed = 0;

    EXPECT_CUDA(cuPointerGetAttributes, 2, asked, (void *[]){&type, &managed}, (uintptr_t)memory);
    if (type == CU_MEMORYTYPE_HOST && !managed)
        EXPECT_CUDA(cuMemFreeHost, memory);
    else
        EXPECT_CUDA(cuMemFree, (uintptr_t)memory);
}

static void *map_pieces(const char *layout)
{
    CUmemAllocationProp properties = {CU_MEM_ALLOCATION_TYPE_PINNED,
                                      .location.type = CU_MEM_LOCATION_TYPE_DEVICE};
    CUdeviceptr start;

    EXPECT_CUDA(cuCtxGetDevice, &properties.location.id);
    EXPECT_CUDA(cuMemAddressReserve, &start, strlen(layout) * VIRTUAL_PIECE, 0, 0, 0);
    for (CUdeviceptr piece = start; *layout; piece += VIRTUAL_PIECE) {
        CUmemAccessDesc access = {properties.location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
        CUmemGenericAllocationHandle physical;

        if (*layout++ != 'x')
            continue;
        EXPECT_CUDA(cuMemCreate, &physical, VIRTUAL_PIECE, &properties, 0);
        EXPECT_CUDA(cuMemMap, piece, VIRTUAL_PIECE, 0, physical, 0);
        EXPECT_CUDA(cuMemSetAccess, piece, VIRTUAL_PIECE, &access, 1);
    }
    return (void *)(uintptr_t)start;
}

static void *stream_create(void)
{
    CUstream stream;

    EXPECT_CUDA(cuStreamCreate, &stream, CU_STREAM_NON_BLOCKING);
    return stream;
}

static void stream_destroy(void *stream)
{
    EXPECT_CUDA(cuStreamDestroy, stream);
}

static void copy(void *stream, void *to, const void *from, size_t bytes)
{
    EXPECT_CUDA(cuMemcpyAsync, (uintptr_t)to, (uintptr_t)from, bytes, stream);
}

static void synchronise(void *stream)
{
    EXPECT_CUDA(cuStreamSynchronize, stream);
}

const vendor_t cuda_vendor = {
    .name = "cuda",
    .memory = TUTTI_MEMORY_CUDA,
    .failure = "CUDA_ERROR_ECC_UNCORRECTABLE",
    .environment = STRINGS(search_path),
    .load = load,
    .count = count,
    .controls = controls,
    .use = use,
    .context = context,
    .allocate = allocate,
    .release = release,
    .map_pieces = map_pieces,
    .stream_create = stream_create,
    .stream_destroy = stream_destroy,
    .copy = copy,
    .synchronise = synchronise,
};
