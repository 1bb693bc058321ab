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
                          "call that the host drives; make the call outside the capture");
    return status ?: CUDA_CALL(cuStreamGetCtx, stream, context);
}

static tutti_status_t record(mark_t *mark, CUstream stream)
{
    CUevent event = mark->event;
    tutti_status_t status =
        event ? TUTTI_OK : CUDA_CALL(cuEventCreate, &event, CU_EVENT_DISABLE_TIMING);

    if (status)
        return status;
    mark->event = event;
    return CUDA_CALL(cuEventRecord, event, stream);
}

tutti_status_t cuda_mark(void *context, void *stream, void **made)
{
    cuda_t *cuda = context;
    CUcontext owner = cuda->context;
    CUstream marked = stream ?: CU_STREAM_LEGACY;
    tutti_status_t status =
        marked == cuda->stream ? TUTTI_OK : CUDA_WITHIN(cuda->context, examine(marked, &owner));

    if (status)
        return status;

    mark_t *mark = owner == cuda->context ? spares_take(&cuda->marks) : NULL;

    if (!mark && !(mark = calloc(1, sizeof *mark)))
        return tutti_fail_errno(ENOMEM, "cannot allocate host memory");
    mark->context = owner;
    status = CUDA_WITHIN(owner, record(mark, marked));
    if (status)
        destroy(mark);
    else
        *made = mark;
    return status;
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
