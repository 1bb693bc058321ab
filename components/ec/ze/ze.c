/* ec/ze: the device kernels on an Intel GPU, which its driver compiles from SPIR-V. */
#include "../../mc/ze/loader.h"
#include "../device/launch.h"
#include "options.h"

#include <stdlib.h>

#define EMBED(name)                                                                                \
    __asm__(".pushsection .rodata\n.balign 4\n" #name "_start: .incbin \"components/ec/ze/" #name  \
            ".spv\"\n" #name "_end:\n.popsection");                                                \
    extern const uint8_t name##_start[] __attribute__((visibility("hidden")));                     \
    extern const uint8_t name##_end[] __attribute__((visibility("hidden")))

EMBED(basic);
EMBED(float64);

enum { BASIC, FLOAT64, MODULE_COUNT, LEAST_SIMD_WIDTH = 16, WAVES = 4 };

typedef struct {
    kernel_launcher_t launcher;
    ze_context_handle_t context;
    ze_command_list_handle_t list;
    ze_module_handle_t modules[MODULE_COUNT];
    ze_kernel_handle_t kernels[KERNEL_COUNT];
} level_zero_executor_t;

/* Unused ones are set to NULL, or the kernel would keep those of an earlier launch. */
static tutti_status_t set_pointers(ze_kernel_handle_t kernel, const fold_arguments_t *arguments)
{
    tutti_status_t status = TUTTI_OK;

    for (uint32_t i = 0; !status && i < ADDRESS_COUNT; i++) {
        const uint64_t *address = (const uint64_t *)arguments + i;

        status = ZE_CALL(zeKernelSetArgumentValue, kernel, 1 + i, sizeof(void *),
                         *address ? address : NULL);
    }
    return status;
}

static tutti_status_t launch(void *context, device_kernel_t number, unsigned groups,
                             const fold_arguments_t *arguments)
{
    const level_zero_executor_t *executor = context;
    ze_kernel_handle_t kernel = executor->kernels[number];
    tutti_status_t status =
        ZE_CALL(zeKernelSetArgumentValue, kernel, 0, sizeof *arguments, arguments)
            ?: set_pointers(kernel, arguments);

    /* Listed inputs are no arguments, so the driver must keep all memory resident for them. */
    if (!status && arguments->list)
        status =
            ZE_CALL(zeKernelSetIndirectAccess, kernel,
                    ZE_KERNEL_INDIRECT_ACCESS_FLAG_HOST | ZE_KERNEL_INDIRECT_ACCESS_FLAG_DEVICE |
                        ZE_KERNEL_INDIRECT_ACCESS_FLAG_SHARED);
    status = status ?: level_zero_keep_order(executor->list);
    return status
               ?: ZE_CALL(zeCommandListAppendLaunchKernel, executor->list, kernel,
                          &(ze_group_count_t){groups, 1, 1}, NULL, 0, NULL);
}

static tutti_status_t explain(ze_module_build_log_handle_t log, ze_result_t result)
{
    size_t bytes = 0;
    char *text = NULL;

    if (log && level_zero.zeModuleBuildLogGetString(log, &bytes, NULL) == ZE_RESULT_SUCCESS &&
        (text = calloc(1, bytes + 1)))
        level_zero.zeModuleBuildLogGetString(log, &bytes, text);

    tutti_status_t status = level_zero_failure("zeModuleCreate", result);

    if (text && *text)
        tutti_fail(status, "zeModuleCreate gave %s: %s", level_zero_name(result), text);
    free(text);
    return status;
}

static tutti_status_t build(level_zero_executor_t *executor, ze_device_handle_t device, int module,
                            const uint8_t *start, const uint8_t *end)
{
    ze_module_desc_t description = {.stype = ZE_STRUCTURE_TYPE_MODULE_DESC,
                                    .format = ZE_MODULE_FORMAT_IL_SPIRV,
                                    .inputSize = (uintptr_t)end - (uintptr_t)start,
                                    .pInputModule = start,
                                    .pBuildFlags = BUILD_OPTIONS};
    ze_module_build_log_handle_t log = NULL;
    ze_module_handle_t built;
    ze_result_t result =
        level_zero.zeModuleCreate(executor->context, device, &description, &built, &log);

    if (result == ZE_RESULT_SUCCESS) {
        executor->modules[module] = built;
        return ZE_CALL(zeModuleBuildLogDestroy, log);
    }

    tutti_status_t status = explain(log, result);

    if (log)
        ZE_GIVE_BACK(zeModuleBuildLogDestroy, log);
    return status;
}

static tutti_status_t create_kernel(level_zero_executor_t *executor, device_kernel_t number)
{
    ze_module_handle_t module =
        executor->modules[(int)number >= FIRST_FLOAT64_KERNEL ? FLOAT64 : BASIC];
    ze_kernel_desc_t description = {.stype = ZE_STRUCTURE_TYPE_KERNEL_DESC,
                                    .pKernelName = device_kernel_names[number]};
    ze_kernel_handle_t kernel;

    if (!module)
        return TUTTI_OK;

    tutti_status_t status = ZE_CALL(zeKernelCreate, module, &description, &kernel);

    if (status)
        return status;
    executor->kernels[number] = kernel;
    return ZE_CALL(zeKernelSetGroupSize, kernel, GROUP_THREADS, 1, 1);
}

static tutti_status_t measure(kernel_launcher_t *launcher, ze_device_handle_t device)
{
    ze_device_properties_t size = {.stype = ZE_STRUCTURE_TYPE_DEVICE_PROPERTIES};
    ze_device_module_properties_t abilities = {.stype = ZE_STRUCTURE_TYPE_DEVICE_MODULE_PROPERTIES};
    tutti_status_t status = ZE_CALL(zeDeviceGetProperties, device, &size)
                                ?: ZE_CALL(zeDeviceGetModuleProperties, device, &abilities);
    unsigned threads = size.numSlices * size.numSubslicesPerSlice * size.numEUsPerSubslice *
                       size.numThreadsPerEU * LEAST_SIMD_WIDTH;

    launcher->most_groups = WAVES * (threads / GROUP_THREADS ?: 1);
    launcher->lacks_float64 = !(abilities.flags & ZE_DEVICE_MODULE_FLAG_FP64);
    return status;
}

static tutti_status_t attach(void *context, const tutti_device_t *device)
{
    const ze_device_mem_alloc_desc_t memory = {.stype = ZE_STRUCTURE_TYPE_DEVICE_MEM_ALLOC_DESC};
    level_zero_executor_t *executor = context;
    tutti_status_t status = level_zero_load() ?: measure(&executor->launcher, device->device);
    void *list = NULL;

    executor->context = device->context;
    executor->list = device->queue;
    status = status ?: build(executor, device->device, BASIC, basic_start, basic_end);
    if (!status && !executor->launcher.lacks_float64)
        status = build(executor, device->device, FLOAT64, float64_start, float64_end);
    for (device_kernel_t number = 0; !status && number < KERNEL_COUNT; number++)
        status = create_kernel(executor, number);
    status = status
                 ?: ZE_CALL(zeMemAllocDevice, executor->context, &memory, INPUT_LIST_BYTES,
                            sizeof(uint64_t), device->device, &list);
    if (!status)
        executor->launcher.input_list = (uintptr_t)list;
    return status;
}

static tutti_status_t open_executor(const void *settings, void **context)
{
    level_zero_executor_t *executor = calloc(1, sizeof *executor);

    (void)settings;
    if (!executor)
        return tutti_fail(TUTTI_ERR_NO_MEMORY, "the host is out of memory");
    executor->launcher.launch = launch;
    *context = executor;
    return TUTTI_OK;
}

static void close_executor(void *context)
{
    level_zero_executor_t *executor = context;

    if (executor->launcher.input_list)
        ZE_GIVE_BACK(zeMemFree, executor->context,
                     (void *)(uintptr_t)executor->launcher.input_list);
    for (int i = 0; i < KERNEL_COUNT; i++)
        if (executor->kernels[i])
            ZE_GIVE_BACK(zeKernelDestroy, executor->kernels[i]);
    for (int i = 0; i < MODULE_COUNT; i++)
        if (executor->modules[i])
            ZE_GIVE_BACK(zeModuleDestroy, executor->modules[i]);
    free(executor);
}

static const tutti_ec_t ze_executor = {
    .component = {TUTTI_COMPONENT(tutti_ec_t, TUTTI_KIND_EC, "ze", 10,
                                  "folds and copies on an Intel GPU")},
    .memory = TUTTI_MEMORY_ZE,
    .open = open_executor,
    .close = close_executor,
    .kernel = find_device_kernel,
    .copy = copy_by_kernel,
    .attach = attach,
    .fold_compressed = launch_compressed_fold,
};

TUTTI_MODULE(&ze_executor.component);
