/* The tests' operations on CUDA. */
#include "device_cuda.h"

#include <dlfcn.h>

#define STAND_IN_DIR BUILD_DIR "/tests/mocks/cuda/.libs"

static void *library;

/* Whoever asks for libcuda.so.1 later gets the library that is loaded under that name. */
static bool load(void)
{
    if (!library)
        library = dlopen(real_drivers() ? "libcuda.so.1" : STAND_IN_DIR "/libcuda.so.1", RTLD_NOW);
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
    .environment = STRINGS("LD_LIBRARY_PATH=" STAND_IN_DIR),
    .load = load,
    .count = count,
    .controls = controls,
    .use = use,
    .context = context,
    .allocate = allocate,
    .release = release,
    .stream_create = stream_create,
    .stream_destroy = stream_destroy,
    .copy = copy,
    .synchronise = synchronise,
};
