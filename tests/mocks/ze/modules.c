/* Modules and kernels. A kernel must be an entry point of the SPIR-V that it comes from. */
#include "stand_in.h"

#include <stdio.h>

enum { SPIRV_MAGIC = 0x07230203, SPIRV_HEADER_WORDS = 5 };
enum { OP_ENTRY_POINT = 15, OP_CAPABILITY = 17, CAPABILITY_FLOAT64 = 10 };

struct _ze_module_handle_t {
    driver_object_t object;
    int device;
    unsigned kernels; /* a bit for each */
};

struct _ze_kernel_handle_t {
    driver_object_t object;
    device_kernel_t number;
    uint32_t group_size, arguments_set;
    ze_kernel_indirect_access_flags_t indirect;
    fold_arguments_t fold;
    uint64_t pointers[ADDRESS_COUNT];
};

/* Gives the build log, which is empty on success. */
static const char *read_spirv(const uint32_t *words, size_t count, unsigned *kernels)
{
    if (count < SPIRV_HEADER_WORDS || words[0] != SPIRV_MAGIC)
        return "this is no SPIR-V";
    for (size_t at = SPIRV_HEADER_WORDS; at < count; at += words[at] >> 16) {
        uint32_t op = words[at] & 0xFFFF, length = words[at] >> 16;

        if (length == 0 || length > count - at)
            return "the SPIR-V is cut short";
        if (op == OP_CAPABILITY && words[at + 1] == CAPABILITY_FLOAT64 &&
            variable_is("STAND_IN_FLOAT64", "n"))
            return "double type is not supported on this platform";

        int number = op == OP_ENTRY_POINT ? sim_find_kernel((const char *)&words[at + 3]) : -1;

        *kernels |= number < 0 ? 0 : 1U << number;
    }
    return "";
}

static ze_result_t create_module(ze_context_handle_t context, ze_device_handle_t device,
                                 const ze_module_desc_t *description, ze_module_handle_t *module,
                                 ze_module_build_log_handle_t *log)
{
    ENTER(zeModuleCreate);
    unsigned kernels = 0;
    const char *complaint = read_spirv((const uint32_t *)description->pInputModule,
                                       description->inputSize / 4, &kernels);

    REQUIRE(description->stype == ZE_STRUCTURE_TYPE_MODULE_DESC, "wrong stype");
    REQUIRE(description->format == ZE_MODULE_FORMAT_IL_SPIRV, "the module is not SPIR-V");
    if (log)
        *log = (ze_module_build_log_handle_t)strdup(complaint);
    if (*complaint)
        return ZE_RESULT_ERROR_MODULE_BUILD_FAILURE;
    if (variable_is("STAND_IN_OPENCL", "y"))
        build_on_opencl(description->pInputModule, description->inputSize, kernels);
    *module = create_object(MODULE, sizeof **module, check_object(context, CONTEXT));
    (*module)->device = ordinal_of(device);
    (*module)->kernels = kernels;
    sim_counters.modules++;
    return ZE_RESULT_SUCCESS;
}

static ze_result_t destroy_module(ze_module_handle_t module)
{
    ENTER_TO_GIVE_BACK(zeModuleDestroy);
    destroy_object(module, MODULE);
    sim_counters.modules--;
    return verdict;
}

static ze_result_t read_log(ze_module_build_log_handle_t log, size_t *bytes, char *text)
{
    ENTER(zeModuleBuildLogGetString);
    *bytes = 1 + snprintf(text, text ? *bytes : 0, "%s", (char *)log);
    return ZE_RESULT_SUCCESS;
}

static ze_result_t destroy_log(ze_module_build_log_handle_t log)
{
    BEGIN(zeModuleBuildLogDestroy);
    free(log);
    return verdict;
}

static ze_result_t create_kernel(ze_module_handle_t module, const ze_kernel_desc_t *description,
                                 ze_kernel_handle_t *kernel)
{
    ENTER(zeKernelCreate);
    int number = sim_find_kernel(description->pKernelName);

    check_object(module, MODULE);
    REQUIRE(description->stype == ZE_STRUCTURE_TYPE_KERNEL_DESC, "wrong stype");
    if (number < 0 || !(module->kernels >> number & 1))
        return ZE_RESULT_ERROR_INVALID_KERNEL_NAME;
    *kernel = create_object(KERNEL, sizeof **kernel, module);
    (*kernel)->number = number;
    return ZE_RESULT_SUCCESS;
}

static ze_result_t destroy_kernel(ze_kernel_handle_t kernel)
{
    ENTER_TO_GIVE_BACK(zeKernelDestroy);
    destroy_object(kernel, KERNEL);
    return verdict;
}

static ze_result_t set_group_size(ze_kernel_handle_t kernel, uint32_t x, uint32_t y, uint32_t z)
{
    ENTER(zeKernelSetGroupSize);
    check_object(kernel, KERNEL);
    if (x == 0 || x > 256 || y != 1 || z != 1)
        return ZE_RESULT_ERROR_INVALID_GROUP_SIZE_DIMENSION;
    kernel->group_size = x;
    return ZE_RESULT_SUCCESS;
}

static ze_result_t set_indirect(ze_kernel_handle_t kernel, ze_kernel_indirect_access_flags_t flags)
{
    ENTER(zeKernelSetIndirectAccess);
    check_object(kernel, KERNEL);
    kernel->indirect = flags;
    return ZE_RESULT_SUCCESS;
}

/* As Intel's driver does, this maps a peer's memory when it first becomes an argument. */
static bool map_pointer(int device, uint64_t pointer)
{
    const sim_allocation_t *allocation = sim_find((void *)(uintptr_t)pointer);

    if (!allocation || allocation->kind != SIM_DEVICE || allocation->device == device)
        return true;
    if (!sim_can_reach(device, allocation->device))
        return false;
    sim_set_peer_access(device, allocation->device, true);
    return true;
}

static ze_result_t set_argument(ze_kernel_handle_t kernel, uint32_t index, size_t bytes,
                                const void *value)
{
    ENTER(zeKernelSetArgumentValue);
    check_object(kernel, KERNEL);
    if (index > ADDRESS_COUNT)
        return ZE_RESULT_ERROR_INVALID_KERNEL_ARGUMENT_INDEX;
    if (bytes != (index == 0 ? sizeof kernel->fold : sizeof(void *)))
        return ZE_RESULT_ERROR_INVALID_KERNEL_ARGUMENT_SIZE;
    if (index == 0 ? !value : value && !*(void *const *)value) /* as the drivers of 2022 do */
        return ZE_RESULT_ERROR_INVALID_ARGUMENT;
    memcpy(index == 0 ? (void *)&kernel->fold : &kernel->pointers[index - 1],
           value ?: &(void *){NULL}, bytes);
    if (index > 0 && !map_pointer(((ze_module_handle_t)kernel->object.parent)->device,
                                  kernel->pointers[index - 1]))
        return ZE_RESULT_ERROR_INVALID_ARGUMENT;
    kernel->arguments_set |= 1U << index;
    return ZE_RESULT_SUCCESS;
}

static ze_result_t append_launch(ze_command_list_handle_t list, ze_kernel_handle_t kernel,
                                 const ze_group_count_t *groups, ze_event_handle_t signal,
                                 uint32_t waits, ze_event_handle_t *awaited)
{
    ENTER(zeCommandListAppendLaunchKernel);
    sim_queue_t *queue = begin_command(list, waits);
    ze_module_handle_t module = (void *)((driver_object_t *)check_object(kernel, KERNEL))->parent;
    fold_arguments_t fold = kernel->fold;

    (void)awaited;
    memcpy(&fold, kernel->pointers, sizeof kernel->pointers);
    REQUIRE(module->device == list->device && module->object.parent == list->object.parent,
            "a kernel is launched outside the device or context of its module");
    REQUIRE(kernel->group_size && kernel->arguments_set == (2U << ADDRESS_COUNT) - 1,
            "a kernel is launched without its group size or an argument");
    REQUIRE(groups->groupCountX > 0 && groups->groupCountY == 1 && groups->groupCountZ == 1,
            "a kernel is launched on no groups, or in several dimensions");
    REQUIRE(!fold.list || (kernel->indirect & ZE_KERNEL_INDIRECT_ACCESS_FLAG_DEVICE),
            "a kernel reads memory that is not resident");
    sim_launch_fold(queue, kernel->number, &fold,
                    (uint64_t)groups->groupCountX * kernel->group_size);
    end_command(list, signal);
    return ZE_RESULT_SUCCESS;
}

void offer_modules(ze_dditable_t *calls)
{
    calls->Module.pfnCreate = create_module;
    calls->Module.pfnDestroy = destroy_module;
    calls->ModuleBuildLog.pfnGetString = read_log;
    calls->ModuleBuildLog.pfnDestroy = destroy_log;
    calls->Kernel.pfnCreate = create_kernel;
    calls->Kernel.pfnDestroy = destroy_kernel;
    calls->Kernel.pfnSetGroupSize = set_group_size;
    calls->Kernel.pfnSetIndirectAccess = set_indirect;
    calls->Kernel.pfnSetArgumentValue = set_argument;
    calls->CommandList.pfnAppendLaunchKernel = append_launch;
}
