/* The CUDA stand-in's modules and launches. Loading is lazy, and may synchronise the device. */
#include "stand_in.h"

#include "../device/folds.h"

#include <string.h>

#define FAT_BINARY_MAGIC 0xBA55ED50

enum { MAX_MODULES = 256, MOST_THREADS = 1024 };

struct CUfunc_st {
    CUmodule module; /* NULL until it is loaded */
    int kernel;
};

struct CUmod_st {
    CUcontext context; /* NULL where the slot is free */
    sim_point_t last_launch;
    struct CUfunc_st functions[KERNEL_COUNT];
};

static struct CUmod_st modules[MAX_MODULES];

static void check_loaded(const void *handle)
{
    size_t offset = (uintptr_t)handle - (uintptr_t)modules;

    if (offset >= sizeof modules || !modules[offset / sizeof *modules].context)
        sim_violation("%p is of no module, or of one that was unloaded", handle);
}

CUresult cuModuleLoadData(CUmodule *module, const void *image)
{
    CALL(NEEDS_CONTEXT);
    REQUIRE((uintptr_t)image % 8 == 0 && *(const uint32_t *)image == FAT_BINARY_MAGIC,
            CUDA_ERROR_INVALID_IMAGE);
    sim_stall();
    for (int i = 0; i < MAX_MODULES; i++)
        if (!modules[i].context) {
            modules[i] = (struct CUmod_st){.context = current_context()};
            sim_counters.modules++;
            *module = &modules[i];
            return CUDA_SUCCESS;
        }
    return CUDA_ERROR_OUT_OF_MEMORY;
}

CUresult cuModuleUnload(CUmodule hmod)
{
    CALL(GIVES_BACK);
    check_loaded(hmod);
    if (!sim_passed(hmod->last_launch))
        sim_violation("a module is unloaded while one of its kernels is queued");
    sim_stall();
    hmod->context = NULL;
    sim_counters.modules--;
    return verdict;
}

CUresult cuModuleGetFunction(CUfunction *hfunc, CUmodule hmod, const char *name)
{
    CALL(NEEDS_CONTEXT);
    int kernel = sim_find_kernel(name);

    check_loaded(hmod);
    REQUIRE(kernel >= 0, CUDA_ERROR_NOT_FOUND);
    *hfunc = &hmod->functions[kernel];
    if (!(*hfunc)->module)
        sim_stall();
    **hfunc = (struct CUfunc_st){hmod, kernel};
    return CUDA_SUCCESS;
}

CUresult cuFuncGetAttribute(int *pi, CUfunction_attribute attrib, CUfunction hfunc)
{
    CALL(NEEDS_CONTEXT);
    check_loaded(hfunc);
    REQUIRE(attrib == CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK, CUDA_ERROR_INVALID_VALUE);
    *pi = MOST_THREADS;
    return CUDA_SUCCESS;
}

CUresult cuLaunchKernel(CUfunction f, unsigned gridDimX, unsigned gridDimY, unsigned gridDimZ,
                        unsigned blockDimX, unsigned blockDimY, unsigned blockDimZ,
                        unsigned sharedMemBytes, CUstream hStream, void **kernelParams,
                        void **extra)
{
    CALL(NEEDS_CONTEXT);
    CUstream stream = find_stream(hStream);

    check_loaded(f);
    REQUIRE(f->module->context == current_context() && stream->context == current_context(),
            CUDA_ERROR_INVALID_HANDLE);
    REQUIRE(gridDimX > 0 && gridDimX <= INT32_MAX && blockDimX > 0 && blockDimX <= MOST_THREADS &&
                gridDimY == 1 && gridDimZ == 1 && blockDimY == 1 && blockDimZ == 1 &&
                sharedMemBytes == 0 && kernelParams && !extra,
            CUDA_ERROR_INVALID_VALUE);
    sim_launch_fold(queue_for_work(stream), f->kernel, kernelParams[0],
                    (uint64_t)gridDimX * blockDimX);
    f->module->last_launch = sim_end(stream->queue);
    return CUDA_SUCCESS;
}
