/* Stands in for a loader of version 1.10 or later in a program that uses zeInitDrivers, where
 * zeDriverGet is undefined. It has the loader's name, and passes all else on to the real one. */
#include <dlfcn.h>
#include <stdlib.h>

#include "../../../components/mc/ze/loader.h"

static void *real(const char *symbol)
{
    return dlsym(dlopen("libze_loader.so", RTLD_NOW), symbol);
}

#define PASS_ON(name)                                                                              \
    static __typeof__(name) *find_##name(void)                                                     \
    {                                                                                              \
        bool mixes = __builtin_strcmp(#name, "zeDriverGet") == 0;                                  \
                                                                                                   \
        return mixes ? (void *)abort : real(#name);                                                \
    }                                                                                              \
    __typeof__(name) name __attribute__((ifunc("find_" #name)));

EACH_ZE_CALL(PASS_ON)

ze_result_t zeInitDrivers(uint32_t *count, ze_driver_handle_t *drivers, driver_types_t *types);

ze_result_t zeInitDrivers(uint32_t *count, ze_driver_handle_t *drivers, driver_types_t *types)
{
    __typeof__(zeInit) *start = real("zeInit");
    __typeof__(zeDriverGet) *list = real("zeDriverGet");

    if (types->stype != 0x20021 || !(types->flags & 1))
        return ZE_RESULT_ERROR_INVALID_ENUMERATION;
    return start(ZE_INIT_FLAG_GPU_ONLY) ?: list(count, drivers);
}
