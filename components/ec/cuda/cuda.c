/* ec/cuda: folds on an NVIDIA GPU, with the kernels of ec/device. */
#include "../../mc/cuda/driver.h"
#include "../device/launch.h"

#include <stdlib.h>

enum { GROUPS_PER_MULTIPROCESSOR = 16 };

__asm__(".pushsection .rodata\n"
        ".balign 64\n"
        "fat_binary: .incbin \"components/ec/cuda/kernels.fatbin\"\n"
        ".popsection");
extern const char fat_binary[] __attribute__((visibility("hidden")));

typedef struct {
    kernel_launcher_t launcher;
    CUcontext context;
    CUstream stream;
    CUmodule module;
    CUfunction functions[KERNEL_COUNT];
} cuda_executor_t;

static tutti_status_t launch(void *context, device_kernel_t kernel, unsigned groups,
                             const fold_arguments_t *arguments)
{
    const cuda_executor_t *executor = context;
    void *parameters[] = {(void *)arguments};

    return CUDA_WITHIN(executor->context,
                       CUDA_CALL(cuLaunchKernel, executor->functions[kernel], groups, 1, 1,
                                 GROUP_THREADS, 1, 1, 0, executor->stream, parameters, NULL));
}

static tutti_status_t open_executor(const void *settings, void **context)
{
    (void)settings;
    *context = calloc(1, sizeof(cuda_executor_t));
    return *context ? TUTTI_OK : tutti_fail(TUTTI_ERR_NO_MEMORY, "the host is out of memory");
}

static void close_executor(void *context)
{
    cuda_executor_t *executor = context;

    if (executor->launcher.input_list)
        CUDA_GIVE_BACK(executor->context, cuMemFree, executor->launcher.input_list);
    if (executor->module)
        CUDA_GIVE_BACK(executor->context, cuModuleUnload, executor->module);
    free(executor);
}

static tutti_status_t load_module(cuda_executor_t *executor)
{
    CUmodule module;
    CUresult result = cuda_driver.cuModuleLoadData(&module, fat_binary);
    tutti_status_t status = cuda_check("cuModuleLoadData", result);

    if (result == CUDA_ERROR_NO_BINARY_FOR_GPU || result == CUDA_ERROR_INVALID_IMAGE ||
        result == CUDA_ERROR_UNSUPPORTED_PTX_VERSION)
        return tutti_fail(TUTTI_ERR_UNSUPPORTED,
                          "%s; the kernels need compute capability 8.0 or later, and a driver for "
                          "CUDA %d, with which Tutti was built",
                          tutti_last_error(), CUDA_VERSION / 1000);
    if (!status)
        executor->module = module;
    return status;
}

/* With lazy loading, the module brings no code with it. Asking for a function loads that, and its
 * attributes cannot be known without it. */
static tutti_status_t load_kernel(cuda_executor_t *executor, device_kernel_t kernel)
{
    CUfunction *function = &executor->functions[kernel];
    const char *name = device_kernel_names[kernel];
    int threads = 0;
    tutti_status_t status = CUDA_CALL(cuModuleGetFunction, function, executor->module, name)
                                ?: CUDA_CALL(cuFuncGetAttribute, &threads,
                                             CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK, *function);

    if (!status && threads < GROUP_THREADS)
        return tutti_fail(TUTTI_ERR_UNSUPPORTED, "this GPU runs %s with %d threads, not %d", name,
                          threads, GROUP_THREADS);
    return status;
}

static tutti_status_t prepare(cuda_executor_t *executor, CUdevice device)
{
    int multiprocessors = 0;
    CUdeviceptr list;
    tutti_status_t status = CUDA_CALL(cuDeviceGetAttribute, &multiprocessors,
                                      CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, device)
                                ?: load_module(executor);

    for (device_kernel_t kernel = 0; !status && kernel < KERNEL_COUNT; kernel++)
        status = load_kernel(executor, kernel);
    status = status ?: CUDA_CALL(cuMemAlloc, &list, INPUT_LIST_BYTES);
    if (!status)
        executor->launcher =
            (kernel_launcher_t){.launch = launch,
                                .input_list = list,
                                .most_groups = multiprocessors * GROUPS_PER_MULTIPROCESSOR};
    return status;
}

static tutti_status_t attach(void *context, const tutti_device_t *device)
{
    cuda_executor_t *executor = context;

    executor->context = device->context;
    executor->stream = device->queue;
    return cuda_load()
               ?: CUDA_WITHIN(executor->context,
                              prepare(executor, (CUdevice)(intptr_t)device->device));
}

static const tutti_ec_t cuda_executor = {
    .component = {TUTTI_COMPONENT(tutti_ec_t, TUTTI_KIND_EC, "cuda", 10,
                                  "folds and copies on an NVIDIA GPU")},
    .memory = TUTTI_MEMORY_CUDA,
    .open = open_executor,
    .close = close_executor,
    .kernel = find_device_kernel,
    .copy = copy_by_kernel,
    .attach = attach,
    .fold_compressed = launch_compressed_fold,
};

TUTTI_MODULE(&cuda_executor.component);
