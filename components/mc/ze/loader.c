/* Finds the loader's calls, and names their failures, which the API has no call for. */
#include "loader.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdatomic.h>
#include <tutti/fork.h>

#define LOADER "libze_loader.so.1"

level_zero_t level_zero;

static atomic_bool ready;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

TUTTI_FORK_HOOK(driver, TUTTI_FORK_COMPONENT, .lock = &lock)

static tutti_status_t adopt(void *library)
{
    level_zero_t found = {.zeMemPutIpcHandle = dlsym(library, "zeMemPutIpcHandle"),
                          .zeInitDrivers = dlsym(library, "zeInitDrivers")};
    const char *missing = NULL;

#define FIND(name) missing = (found.name = dlsym(library, #name)) ? missing : #name;
    EACH_ZE_CALL(FIND)
    if (missing)
        return tutti_fail(TUTTI_ERR_UNSUPPORTED, LOADER " lacks %s; install a newer one", missing);
    pthread_mutex_lock(&lock);
    if (!ready)
        level_zero = found;
    ready = true;
    pthread_mutex_unlock(&lock);
    return TUTTI_OK;
}

tutti_status_t level_zero_load(void)
{
    if (ready)
        return TUTTI_OK;

    void *library = dlopen(LOADER, RTLD_NOW);

    return library
               ? adopt(library)
               : tutti_fail(TUTTI_ERR_UNSUPPORTED, "Level Zero's loader is absent (%s)", dlerror());
}

bool level_zero_is_loaded(tutti_library_watch_t *watch)
{
    if (ready)
        return true;
    if (!tutti_watch_libraries(watch, &(const char *){"libze_loader.so"}, 1) || !watch->found)
        return false;

    void *library = dlopen(LOADER, RTLD_NOW | RTLD_NOLOAD);

    return library && adopt(library) == TUTTI_OK;
}

const char *level_zero_name(ze_result_t result)
{
#define NAMED(suffix)                                                                              \
    {                                                                                              \
        ZE_RESULT_##suffix, "ZE_RESULT_" #suffix                                                   \
    }
    static const struct {
        ze_result_t result;
        const char *name;
    } names[] = {
        NAMED(NOT_READY),
        NAMED(ERROR_DEVICE_LOST),
        NAMED(ERROR_OUT_OF_HOST_MEMORY),
        NAMED(ERROR_OUT_OF_DEVICE_MEMORY),
        NAMED(ERROR_MODULE_BUILD_FAILURE),
        NAMED(ERROR_MODULE_LINK_FAILURE),
        NAMED(ERROR_DEVICE_REQUIRES_RESET),
        NAMED(ERROR_DEVICE_IN_LOW_POWER_STATE),
        NAMED(ERROR_INSUFFICIENT_PERMISSIONS),
        NAMED(ERROR_NOT_AVAILABLE),
        NAMED(ERROR_DEPENDENCY_UNAVAILABLE),
        NAMED(ERROR_UNINITIALIZED),
        NAMED(ERROR_UNSUPPORTED_VERSION),
        NAMED(ERROR_UNSUPPORTED_FEATURE),
        NAMED(ERROR_INVALID_ARGUMENT),
        NAMED(ERROR_INVALID_NULL_HANDLE),
        NAMED(ERROR_HANDLE_OBJECT_IN_USE),
        NAMED(ERROR_INVALID_NULL_POINTER),
        NAMED(ERROR_INVALID_SIZE),
        NAMED(ERROR_UNSUPPORTED_SIZE),
        NAMED(ERROR_UNSUPPORTED_ALIGNMENT),
        NAMED(ERROR_INVALID_SYNCHRONIZATION_OBJECT),
        NAMED(ERROR_INVALID_ENUMERATION),
        NAMED(ERROR_UNSUPPORTED_ENUMERATION),
        NAMED(ERROR_INVALID_NATIVE_BINARY),
        NAMED(ERROR_INVALID_KERNEL_NAME),
        NAMED(ERROR_INVALID_FUNCTION_NAME),
        NAMED(ERROR_INVALID_GROUP_SIZE_DIMENSION),
        NAMED(ERROR_INVALID_GLOBAL_WIDTH_DIMENSION),
        NAMED(ERROR_INVALID_KERNEL_ARGUMENT_INDEX),
        NAMED(ERROR_INVALID_KERNEL_ARGUMENT_SIZE),
        NAMED(ERROR_INVALID_KERNEL_ATTRIBUTE_VALUE),
        NAMED(ERROR_INVALID_MODULE_UNLINKED),
        NAMED(ERROR_INVALID_COMMAND_LIST_TYPE),
        NAMED(ERROR_OVERLAPPING_REGIONS),
        NAMED(ERROR_UNKNOWN),
    };

    for (size_t i = 0; i < sizeof names / sizeof *names; i++)
        if (names[i].result == result)
            return names[i].name;
    return "a result newer than Tutti";
}

tutti_status_t level_zero_failure(const char *call, ze_result_t result)
{
    /* A size is unsupported when it is more than the device gives at once. */
    bool full = result == ZE_RESULT_ERROR_OUT_OF_DEVICE_MEMORY ||
                result == ZE_RESULT_ERROR_OUT_OF_HOST_MEMORY ||
                result == ZE_RESULT_ERROR_UNSUPPORTED_SIZE;

    return tutti_fail(full ? TUTTI_ERR_NO_MEMORY : TUTTI_ERR_SYSTEM, "%s gave %s (%#x)", call,
                      level_zero_name(result), (unsigned)result);
}

void level_zero_warn(const char *call, ze_result_t result)
{
    /* At exit the loader may shut down before a team is destroyed. */
    if (result != ZE_RESULT_SUCCESS && result != ZE_RESULT_ERROR_UNINITIALIZED)
        tutti_log(TUTTI_LOG_WARN, "%s gave %s", call, level_zero_name(result));
}
