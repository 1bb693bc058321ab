/* Marks in streams, which are events. */
#include "state.h"

#include <stdlib.h>

/* An event can be recorded only on a stream of its own context. */
typedef struct {
    CUcontext context;
    CUevent event;
} mark_t;

static void destroy(mark_t *mark)
{
    if (mark->event)
        CUDA_GIVE_BACK(mark->context, cuEventDestroy, mark->event);
    free(mark);
}

/* A captured event would never pass, and asking would spoil the capture. The default stream waits
 * for every blocking one, and so is part of their captures. */
static tutti_status_t examine(CUstream stream, CUcontext *context)
{
    CUstreamCaptureStatus capture;
    CUresult result = cuda_driver.cuStreamIsCapturing(stream, &capture);
    tutti_status_t status = cuda_check("cuStreamIsCapturing", result);

    if (result == CUDA_ERROR_STREAM_CAPTURE_IMPLICIT ||
        (!status && capture != CU_STREAM_CAPTURE_STATUS_NONE))
        return tutti_fail(TUTTI_ERR_UNSUPPORTED,
                          "the stream is being captured into a CUDA graph, which cannot hold a "
                          "call that the host drives; make the call outside the capture, or the "
                          "team with TUTTI_STREAM_ORDERED");
    return status ?: CUDA_CALL(cuStreamGetCtx, stream, context);
}

static tutti_status_t record(mark_t *mark, CUstream stream, bool external)
{
    CUevent event = mark->event;
    tutti_status_t status =
        event ? TUTTI_OK : CUDA_CALL(cuEventCreate, &event, CU_EVENT_DISABLE_TIMING);

    if (status)
        return status;
    mark->event = event;
    return external ? CUDA_CALL(cuEventRecordWithFlags, event, stream, CU_EVENT_RECORD_EXTERNAL)
                    : CUDA_CALL(cuEventRecord, event, stream);
}

static tutti_status_t make(cuda_t *cuda, CUcontext owner, CUstream stream, bool external,
                           void **made)
{
    mark_t *mark = owner == cuda->context ? spares_take(&cuda->marks) : NULL;

    if (!mark && !(mark = calloc(1, sizeof *mark)))
        return tutti_fail_errno(ENOMEM, "cannot allocate host memory");
    mark->context = owner;

    tutti_status_t status = CUDA_WITHIN(owner, record(mark, stream, external));
    if (status)
        destroy(mark);
    else
        *made = mark;
    return status;
}

tutti_status_t cuda_mark(void *context, void *stream, void **made)
{
    cuda_t *cuda = context;
    CUcontext owner = cuda->context;
    CUstream marked = cuda_stream(stream);
    tutti_status_t status =
        marked == cuda->stream ? TUTTI_OK : CUDA_WITHIN(cuda->context, examine(marked, &owner));

    return status ?: make(cuda, owner, marked, false, made);
}

tutti_status_t cuda_move_mark(void *context, void *stream, void **mark, bool external)
{
    cuda_t *cuda = context;

    return *mark ? CUDA_WITHIN(cuda->context, record(*mark, cuda_stream(stream), external))
                 : make(cuda, cuda->context, cuda_stream(stream), external, mark);
}

tutti_status_t cuda_await_mark(void *context, void *stream, void *mark, bool external)
{
    return CUDA_WITHIN(((cuda_t *)context)->context,
                       CUDA_CALL(cuStreamWaitEvent, cuda_stream(stream), ((mark_t *)mark)->event,
                                 external ? CU_EVENT_WAIT_EXTERNAL : CU_EVENT_WAIT_DEFAULT));
}

static tutti_status_t query(const mark_t *mark)
{
    CUresult result = cuda_driver.cuEventQuery(mark->event);

    return result == CUDA_ERROR_NOT_READY ? TUTTI_IN_PROGRESS : cuda_check("cuEventQuery", result);
}

tutti_status_t cuda_passed(void *context, void *mark)
{
    (void)context;
    return CUDA_WITHIN(((mark_t *)mark)->context, query(mark));
}

/* Another context may be gone by the next call, so its events are not kept. */
void cuda_unmark(void *context, void *mark)
{
    cuda_t *cuda = context;

    if (((mark_t *)mark)->context != cuda->context || !spares_keep(&cuda->marks, mark))
        destroy(mark);
}

void cuda_destroy_marks(cuda_t *cuda)
{
    for (mark_t *mark; (mark = spares_take(&cuda->marks));)
        destroy(mark);
}
