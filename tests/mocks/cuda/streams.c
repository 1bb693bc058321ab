/* The CUDA stand-in's streams and events. */
#include "stand_in.h"

enum { MAX_STREAMS = 512, MAX_EVENTS = 8192 };

struct CUevent_st {
    CUcontext context; /* NULL where the slot is free */
    sim_point_t point;
};

static struct CUstream_st streams[MAX_STREAMS];
static struct CUevent_st events[MAX_EVENTS];

/* The per-thread default stream is served by the legacy one, which orders no less. */
CUstream find_stream(CUstream handle)
{
    if (!handle || handle == CU_STREAM_LEGACY || handle == CU_STREAM_PER_THREAD)
        return current_context() ? &current_context()->legacy : NULL;
    if ((uintptr_t)handle - (uintptr_t)streams >= sizeof streams || !handle->context)
        sim_violation("%p is no stream, or was destroyed", (void *)handle);
    return handle;
}

sim_queue_t *sim_queue_of(void *stream)
{
    if (!find_stream(stream))
        sim_violation("the default stream is held while no context is current");
    return find_stream(stream)->queue;
}

sim_queue_t *queue_for_work(CUstream stream)
{
    CUstream legacy = &stream->context->legacy;

    if (stream->capturing)
        sim_violation("work joins a stream that is being captured");
    if (stream != legacy && stream->blocking)
        sim_wait(stream->queue, sim_end(legacy->queue));
    for (int i = 0; stream == legacy && i < MAX_STREAMS; i++)
        if (streams[i].context == stream->context && streams[i].blocking)
            sim_wait(legacy->queue, sim_end(streams[i].queue));
    return stream->queue;
}

CUresult cuStreamCreate(CUstream *phStream, unsigned Flags)
{
    CALL(NEEDS_CONTEXT);
    REQUIRE(Flags <= CU_STREAM_NON_BLOCKING, CUDA_ERROR_INVALID_VALUE);
    for (int i = 0; i < MAX_STREAMS; i++)
        if (!streams[i].context) {
            streams[i] = (struct CUstream_st){
                current_context(), sim_queue_create(current_context()->device), !Flags, false};
            *phStream = &streams[i];
            return CUDA_SUCCESS;
        }
    return CUDA_ERROR_OUT_OF_MEMORY;
}

CUresult cuStreamDestroy(CUstream hStream)
{
    CALL(GIVES_BACK);
    REQUIRE(hStream && find_stream(hStream) == hStream, CUDA_ERROR_INVALID_HANDLE);
    sim_queue_destroy(hStream->queue);
    hStream->context = NULL;
    return verdict;
}

#define FIND_STREAM(handle)                                                                        \
    CUstream stream = find_stream(handle);                                                         \
    REQUIRE(stream, CUDA_ERROR_INVALID_CONTEXT)

CUresult cuStreamGetCtx(CUstream hStream, CUcontext *pctx)
{
    CALL(0);
    FIND_STREAM(hStream);
    *pctx = stream->context;
    return CUDA_SUCCESS;
}

CUresult cuStreamQuery(CUstream hStream)
{
    CALL(0);
    FIND_STREAM(hStream);
    return sim_poll(sim_end(queue_for_work(stream))) ? CUDA_SUCCESS : CUDA_ERROR_NOT_READY;
}

CUresult cuStreamSynchronize(CUstream hStream)
{
    CALL(0);
    FIND_STREAM(hStream);
    sim_finish(sim_end(queue_for_work(stream)));
    return CUDA_SUCCESS;
}

/* ---- Captures, which can only be empty and in the global mode here ---- */

static int captures, blocking_captures;
static bool spoiled;
static __thread CUstreamCaptureMode thread_mode;

bool spoils_capture(void)
{
    bool spoils = captures > 0 && thread_mode != CU_STREAM_CAPTURE_MODE_RELAXED;

    spoiled |= spoils;
    return spoils;
}

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode *mode)
{
    CALL(NEEDS_CONTEXT);
    CUstreamCaptureMode old = thread_mode;

    thread_mode = *mode;
    *mode = old;
    return CUDA_SUCCESS;
}

CUresult cuStreamBeginCapture(CUstream hStream, CUstreamCaptureMode mode)
{
    CALL(0);
    FIND_STREAM(hStream);
    REQUIRE(mode == CU_STREAM_CAPTURE_MODE_GLOBAL, CUDA_ERROR_INVALID_VALUE);
    stream->capturing = true;
    spoiled &= captures++ > 0;
    blocking_captures += stream->blocking;
    return CUDA_SUCCESS;
}

CUresult cuStreamEndCapture(CUstream hStream, CUgraph *phGraph)
{
    CALL(0);
    FIND_STREAM(hStream);
    stream->capturing = false;
    captures--;
    blocking_captures -= stream->blocking;
    *phGraph = NULL;
    return spoiled ? CUDA_ERROR_STREAM_CAPTURE_INVALIDATED : CUDA_SUCCESS;
}

CUresult cuStreamIsCapturing(CUstream hStream, CUstreamCaptureStatus *captureStatus)
{
    CALL(0);
    FIND_STREAM(hStream);
    REQUIRE(stream != &stream->context->legacy || blocking_captures == 0,
            CUDA_ERROR_STREAM_CAPTURE_IMPLICIT);
    *captureStatus =
        stream->capturing ? CU_STREAM_CAPTURE_STATUS_ACTIVE : CU_STREAM_CAPTURE_STATUS_NONE;
    return CUDA_SUCCESS;
}

/* ---- Events ---- */

static CUevent find_event(CUevent handle)
{
    if ((uintptr_t)handle - (uintptr_t)events >= sizeof events || !handle->context)
        sim_violation("%p is no event, or was destroyed", (void *)handle);
    if (handle->context->users == 0)
        sim_violation("the event %p has outlived its context", (void *)handle);
    return handle;
}

CUresult cuEventCreate(CUevent *phEvent, unsigned Flags)
{
    CALL(NEEDS_CONTEXT);
    REQUIRE(Flags <= (CU_EVENT_BLOCKING_SYNC | CU_EVENT_DISABLE_TIMING), CUDA_ERROR_INVALID_VALUE);
    for (int i = 0; i < MAX_EVENTS; i++)
        if (!events[i].context) {
            events[i] = (struct CUevent_st){.context = current_context()};
            sim_counters.events++;
            *phEvent = &events[i];
            return CUDA_SUCCESS;
        }
    return CUDA_ERROR_OUT_OF_MEMORY;
}

CUresult cuEventDestroy(CUevent hEvent)
{
    CALL(GIVES_BACK);
    find_event(hEvent)->context = NULL;
    sim_counters.events--;
    return verdict;
}

CUresult cuEventRecord(CUevent hEvent, CUstream hStream)
{
    CALL(0);
    FIND_STREAM(hStream);
    REQUIRE(find_event(hEvent)->context == stream->context, CUDA_ERROR_INVALID_HANDLE);
    hEvent->point = sim_mark(queue_for_work(stream));
    return CUDA_SUCCESS;
}

CUresult cuEventQuery(CUevent hEvent)
{
    CALL(UNSAFE);
    return sim_poll(find_event(hEvent)->point) ? CUDA_SUCCESS : CUDA_ERROR_NOT_READY;
}

CUresult cuEventSynchronize(CUevent hEvent)
{
    CALL(UNSAFE);
    sim_finish(find_event(hEvent)->point);
    return CUDA_SUCCESS;
}

CUresult cuStreamWaitEvent(CUstream hStream, CUevent hEvent, unsigned Flags)
{
    CALL(0);
    FIND_STREAM(hStream);
    REQUIRE(Flags == 0, CUDA_ERROR_INVALID_VALUE);
    sim_wait(queue_for_work(stream), find_event(hEvent)->point);
    return CUDA_SUCCESS;
}
