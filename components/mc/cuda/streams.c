/* Work on the caller's stream, which may be in a capture. */
#include "state.h"

static CUresult ask_for_capture(CUstream stream, CUstreamCaptureStatus *state, cuuint64_t *id,
                                CUgraph *graph)
{
#if CUDA_VERSION >= 13000
    return cuda_driver.cuStreamGetCaptureInfo(stream, state, id, graph, NULL, NULL, NULL);
#else
    return cuda_driver.cuStreamGetCaptureInfo(stream, state, id, graph, NULL, NULL);
#endif
}

static tutti_status_t check_flags(const cuda_t *cuda)
{
    int can = 0;
    tutti_status_t status =
        CUDA_CALL(cuDeviceGetAttribute, &can, CU_DEVICE_ATTRIBUTE_CAN_USE_64_BIT_STREAM_MEM_OPS,
                  cuda->devices[cuda->ordinal].device);

    if (status || can)
        return status;
    return tutti_fail(TUTTI_ERR_UNSUPPORTED,
                      "CUDA device %d has no 64-bit stream memory operations", cuda->ordinal);
}

static tutti_status_t examine(const cuda_t *cuda, CUstream stream, uint64_t *capture)
{
    CUstreamCaptureStatus state = CU_STREAM_CAPTURE_STATUS_NONE;
    cuuint64_t id = 0;
    CUcontext owner = NULL;
    CUresult result = ask_for_capture(stream, &state, &id, NULL);

    if (result == CUDA_ERROR_STREAM_CAPTURE_IMPLICIT)
        return tutti_fail(TUTTI_ERR_INVALID,
                          "the call is on the default stream, while a blocking stream is being "
                          "captured; name the stream in the call's descriptor");
    if (state == CU_STREAM_CAPTURE_STATUS_INVALIDATED)
        return tutti_fail(TUTTI_ERR_INVALID, "an earlier error has spoilt the stream's capture");

    tutti_status_t status =
        cuda_check("cuStreamGetCaptureInfo", result) ?: CUDA_CALL(cuStreamGetCtx, stream, &owner);
    if (!status && owner != cuda->context)
        return tutti_fail(TUTTI_ERR_INVALID,
                          "the stream is not of the team's context, which is on CUDA device %d",
                          cuda->ordinal);
    *capture = state == CU_STREAM_CAPTURE_STATUS_ACTIVE ? id + 1 : 0; /* an id may be 0 */
    return status;
}

tutti_status_t cuda_examine(void *context, void *stream, uint64_t *capture)
{
    const cuda_t *cuda = context;

    *capture = 0;
    if (stream == cuda->stream)
        return check_flags(cuda);
    return CUDA_WITHIN(cuda->context, examine(cuda, cuda_stream(stream), capture));
}

/* Once the user object exists, it alone calls `release`. */
static tutti_status_t retain(CUstream stream, void (*release)(void *), void *argument, bool *exists)
{
    CUstreamCaptureStatus state;
    CUgraph graph = NULL;
    CUuserObject object = NULL;
    tutti_status_t status =
        cuda_check("cuStreamGetCaptureInfo", ask_for_capture(stream, &state, NULL, &graph))
            ?: CUDA_CALL(cuUserObjectCreate, &object, argument, release, 1,
                         CU_USER_OBJECT_NO_DESTRUCTOR_SYNC);

    if (status)
        return status;
    *exists = true;
    status = CUDA_CALL(cuGraphRetainUserObject, graph, object, 1, CU_GRAPH_USER_OBJECT_MOVE);
    if (status)
        cuda_warn("cuUserObjectRelease", cuda_driver.cuUserObjectRelease(object, 1));
    return status;
}

tutti_status_t cuda_retain(void *context, void *stream, void (*release)(void *), void *argument)
{
    bool exists = false;
    tutti_status_t status = CUDA_WITHIN(((cuda_t *)context)->context,
                                        retain(cuda_stream(stream), release, argument, &exists));

    if (!exists)
        release(argument);
    return status;
}

tutti_status_t cuda_copy_on(void *context, void *stream, void *to, const void *from, size_t bytes)
{
    return CUDA_WITHIN(
        ((cuda_t *)context)->context,
        CUDA_CALL(cuMemcpyAsync, (uintptr_t)to, (uintptr_t)from, bytes, cuda_stream(stream)));
}

/* Under unified addressing, the device has cuMemHostAlloc's memory at the host's address. */
tutti_status_t cuda_write_flag(void *context, void *stream, uint32_t *flag, uint32_t value)
{
    return CUDA_WITHIN(((cuda_t *)context)->context,
                       CUDA_CALL(cuStreamWriteValue32, cuda_stream(stream), (uintptr_t)flag, value,
                                 CU_STREAM_WRITE_VALUE_DEFAULT));
}

tutti_status_t cuda_await_flag(void *context, void *stream, const int64_t *flag)
{
    return CUDA_WITHIN(((cuda_t *)context)->context,
                       CUDA_CALL(cuStreamWaitValue64, cuda_stream(stream), (uintptr_t)flag, 1,
                                 CU_STREAM_WAIT_VALUE_GEQ));
}
