/* Loads the CUDA driver, and puts its failures into words. */
#include "driver.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdatomic.h>
#include <tutti/fork.h>

#define LIBRARY "libcuda.so.1"
#define QUOTED(symbol) #symbol

cuda_driver_t cuda_driver;

static atomic_bool loaded;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

TUTTI_FORK_HOOK(driver, TUTTI_FORK_COMPONENT, .lock = &lock)

/* Gives the name of a call that the library lacks, or NULL. */
static const char *find_calls(void *library)
{
#define ENTRY(name) {QUOTED(name), (void **)&cuda_driver.name},
    static const struct {
        const char *symbol;
        void **member;
    } calls[] = {EACH_CUDA_CALL(ENTRY)};
    const char *missing = NULL;

    pthread_mutex_lock(&lock);
    for (size_t i = 0; !loaded && !missing && i < sizeof calls / sizeof *calls; i++)
        if (!(*calls[i].member = dlsym(library, calls[i].symbol)))
            missing = calls[i].symbol;
    loaded = !missing;
    pthread_mutex_unlock(&lock);
    return missing;
}

tutti_status_t cuda_load(void)
{
    if (loaded)
        return TUTTI_OK;

    void *library = dlopen(LIBRARY, RTLD_NOW);

    if (!library)
        return tutti_fail(TUTTI_ERR_UNSUPPORTED, "the NVIDIA driver is absent (%s)", dlerror());

    const char *missing = find_calls(library);

    if (missing)
        return tutti_fail(TUTTI_ERR_UNSUPPORTED,
                          "the NVIDIA driver is too old: " LIBRARY " lacks %s; update it", missing);
    return TUTTI_OK;
}

bool cuda_is_loaded(tutti_library_watch_t *watch)
{
    if (loaded)
        return true;
    /* Even with RTLD_NOLOAD, dlopen searches the file system. */
    if (!tutti_watch_libraries(watch, &(const char *){"libcuda.so"}, 1) || !watch->found)
        return false;

    void *library = dlopen(LIBRARY, RTLD_NOW | RTLD_NOLOAD);

    return library && !find_calls(library);
}

static const char *name_of(CUresult result)
{
    const char *name = NULL;

    cuda_driver.cuGetErrorName(result, &name);
    return name ?: "an unknown error";
}

tutti_status_t cuda_failure(const char *call, CUresult result)
{
    const char *meaning = NULL;

    cuda_driver.cuGetErrorString(result, &meaning);
    return tutti_fail(result == CUDA_ERROR_OUT_OF_MEMORY ? TUTTI_ERR_NO_MEMORY : TUTTI_ERR_SYSTEM,
                      "%s gave %s (%d: %s)", call, name_of(result), (int)result,
                      meaning ?: "no description");
}

void cuda_warn(const char *call, CUresult result)
{
    /* The driver shuts down at exit, and may do so before a team is destroyed. */
    if (result != CUDA_SUCCESS && result != CUDA_ERROR_DEINITIALIZED)
        tutti_log(TUTTI_LOG_WARN, "%s gave %s", call, name_of(result));
}

tutti_status_t cuda_enter(CUcontext context, CUstreamCaptureMode *mode)
{
    tutti_status_t status = CUDA_CALL(cuCtxPushCurrent, context);
    CUcontext left;

    *mode = CU_STREAM_CAPTURE_MODE_RELAXED;
    if (!status && (status = CUDA_CALL(cuThreadExchangeStreamCaptureMode, mode)))
        cuda_driver.cuCtxPopCurrent(&left);
    return status;
}

tutti_status_t cuda_leave(CUstreamCaptureMode mode, tutti_status_t status)
{
    CUcontext left;
    CUresult restored = cuda_driver.cuThreadExchangeStreamCaptureMode(&mode);
    CUresult popped = cuda_driver.cuCtxPopCurrent(&left);

    if (status < TUTTI_OK)
        return status;
    return cuda_check("cuThreadExchangeStreamCaptureMode", restored)
               ?: cuda_check("cuCtxPopCurrent", popped) ?: status;
}
