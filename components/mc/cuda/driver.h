/* The CUDA driver, reached through dlopen so that nothing links against it. */
#pragma once

#include <tutti/mc.h>

#include "versions.h"

/* cuda.h turns some of these names into a later version's. Drivers have had all since CUDA 11.7. */
#define EACH_CUDA_CALL(X)                                                                          \
    X(cuCtxEnablePeerAccess)                                                                       \
    X(cuCtxGetDevice)                                                                              \
    X(cuCtxPopCurrent)                                                                             \
    X(cuCtxPushCurrent)                                                                            \
    X(cuDeviceCanAccessPeer)                                                                       \
    X(cuDeviceGet)                                                                                 \
    X(cuDeviceGetAttribute)                                                                        \
    X(cuDeviceGetCount)                                                                            \
    X(cuDevicePrimaryCtxRelease)                                                                   \
    X(cuDevicePrimaryCtxRetain)                                                                    \
    X(cuEventCreate)                                                                               \
    X(cuEventDestroy)                                                                              \
    X(cuEventQuery)                                                                                \
    X(cuEventRecord)                                                                               \
    X(cuEventRecordWithFlags)                                                                      \
    X(cuFuncGetAttribute)                                                                          \
    X(cuGetErrorName)                                                                              \
    X(cuGetErrorString)                                                                            \
    X(cuGraphRetainUserObject)                                                                     \
    X(cuInit)                                                                                      \
    X(cuIpcCloseMemHandle)                                                                         \
    X(cuIpcGetMemHandle)                                                                           \
    X(cuIpcOpenMemHandle)                                                                          \
    X(cuLaunchKernel)                                                                              \
    X(cuMemAlloc)                                                                                  \
    X(cuMemFree)                                                                                   \
    X(cuMemFreeHost)                                                                               \
    X(cuMemGetAddressRange)                                                                        \
    X(cuMemHostAlloc)                                                                              \
    X(cuMemcpyAsync)                                                                               \
    X(cuModuleGetFunction)                                                                         \
    X(cuModuleLoadData)                                                                            \
    X(cuModuleUnload)                                                                              \
    X(cuPointerGetAttribute)                                                                       \
    X(cuPointerGetAttributes)                                                                      \
    X(cuStreamCreate)                                                                              \
    X(cuStreamDestroy)                                                                             \
    X(cuStreamGetCaptureInfo)                                                                      \
    X(cuStreamGetCtx)                                                                              \
    X(cuStreamIsCapturing)                                                                         \
    X(cuStreamWaitEvent)                                                                           \
    X(cuStreamWaitValue64)                                                                         \
    X(cuStreamWriteValue32)                                                                        \
    X(cuThreadExchangeStreamCaptureMode)                                                           \
    X(cuUserObjectCreate)                                                                          \
    X(cuUserObjectRelease)

#define CUDA_MEMBER(name) __typeof__(name) *name;

typedef struct {
    EACH_CUDA_CALL(CUDA_MEMBER)
} cuda_driver_t;

/* Filled once either of the next two has succeeded. The driver is never unloaded. */
extern cuda_driver_t cuda_driver;

tutti_status_t cuda_load(void); /* TUTTI_ERR_UNSUPPORTED says why it cannot */

/* Whether the program has loaded the driver. */
bool cuda_is_loaded(tutti_library_watch_t *watch);

/* Sets an error with the names of the call and of its result. */
tutti_status_t cuda_failure(const char *call, CUresult result) __attribute__((cold));

static inline tutti_status_t cuda_check(const char *call, CUresult result)
{
    return result == CUDA_SUCCESS ? TUTTI_OK : cuda_failure(call, result);
}

#define CUDA_CALL(name, ...) cuda_check(#name, cuda_driver.name(__VA_ARGS__))

/* Makes a context current, until cuda_leave() brings back the thread's own. While any thread
 * captures a graph, even to ask about an event is an error that spoils the capture, unless the one
 * that asks is in the relaxed mode. `mode` keeps the thread's own mode meanwhile. */
tutti_status_t cuda_enter(CUcontext context, CUstreamCaptureMode *mode);

/* Gives `status`, that of the work in between, unless only leaving fails. */
tutti_status_t cuda_leave(CUstreamCaptureMode mode, tutti_status_t status);

/* The status of `work`, an expression, evaluated with the context current. */
#define CUDA_WITHIN(context, work)                                                                 \
    ({                                                                                             \
        CUstreamCaptureMode mode_;                                                                 \
        cuda_enter(context, &mode_) ?: cuda_leave(mode_, work);                                    \
    })

/* Gives something back to the driver. Nobody could act on a failure, so the last error stays. The
 * call is made even if the context cannot be entered, since the handle alone often suffices. */
#define CUDA_GIVE_BACK(context, name, handle)                                                      \
    do {                                                                                           \
        CUcontext left_;                                                                           \
        CUstreamCaptureMode mode_ = CU_STREAM_CAPTURE_MODE_RELAXED;                                \
        bool entered_ = cuda_driver.cuCtxPushCurrent(context) == CUDA_SUCCESS;                     \
        bool relaxed_ = cuda_driver.cuThreadExchangeStreamCaptureMode(&mode_) == CUDA_SUCCESS;     \
                                                                                                   \
        cuda_warn(#name, cuda_driver.name(handle));                                                \
        if (relaxed_)                                                                              \
            cuda_driver.cuThreadExchangeStreamCaptureMode(&mode_);                                 \
        if (entered_)                                                                              \
            cuda_warn("cuCtxPopCurrent", cuda_driver.cuCtxPopCurrent(&left_));                     \
    } while (0)

void cuda_warn(const char *call, CUresult result); /* logs a failure */
