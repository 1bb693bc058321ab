/* The CUDA stand-in's streams, their copies and flags, and events. */
#include "graphs.h"

enum { MAX_STREAMS = 512, MAX_EVENTS = 8192 };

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

    if (stream->capture)
        sim_violation("a stream that is being captured is waited for, or is given a kernel");
    sim_make_room(stream->queue);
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
                current_context(), sim_queue_create(current_context()->device), .blocking = !Flags};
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

/* ---- Work that a graph can hold ---- */

static CUresult add_work(CUstream handle, node_t node)
{
    FIND_STREAM(handle);
    if (stream->capture)
        return capture_add(stream, node);
    REQUIRE(!is_captured_implicitly(stream), CUDA_ERROR_STREAM_CAPTURE_IMPLICIT);

    sim_queue_t *queue = queue_for_work(stream);
    if (node_run(&node, queue))
        sim_finish(sim_end(queue));
    return CUDA_SUCCESS;
}

CUresult cuMemcpyAsync(CUdeviceptr dst, CUdeviceptr src, size_t ByteCount, CUstream hStream)
{
    CALL(NEEDS_CONTEXT);
    REQUIRE(ByteCount == 0 || (sim_range_is_valid(POINTER(dst), ByteCount) &&
                               sim_range_is_valid(POINTER(src), ByteCount)),
            CUDA_ERROR_INVALID_VALUE);
    return add_work(hStream,
                    (node_t){NODE_COPY, .to = POINTER(dst), .from = POINTER(src), ByteCount});
}

static bool is_flag(CUdeviceptr address, size_t bytes)
{
    const sim_allocation_t *found = sim_find(POINTER(address));

    return found && found->kind != SIM_MANAGED && address % bytes == 0;
}

CUresult cuStreamWriteValue32(CUstream stream, CUdeviceptr addr, cuuint32_t value, unsigned flags)
{
    CALL(NEEDS_CONTEXT);
    REQUIRE(is_flag(addr, sizeof value) && flags == CU_STREAM_WRITE_VALUE_DEFAULT,
            CUDA_ERROR_INVALID_VALUE);
    return add_work(stream, (node_t){NODE_WRITE_FLAG, .to = POINTER(addr), .value = value});
}

CUresult cuStreamWaitValue64(CUstream stream, CUdeviceptr addr, cuuint64_t value, unsigned flags)
{
    CALL(NEEDS_CONTEXT);
    REQUIRE(is_flag(addr, sizeof value) && flags == CU_STREAM_WAIT_VALUE_GEQ,
            CUDA_ERROR_INVALID_VALUE);
    return add_work(stream, (node_t){NODE_AWAIT_FLAG, .from = POINTER(addr), .value = value});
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
            events[i] = (struct CUevent_st){current_context(), .uses = events[i].uses + 1};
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

static CUresult record(CUevent event, CUstream handle, unsigned flags)
{
    FIND_STREAM(handle);
    REQUIRE(find_event(event)->context == stream->context, CUDA_ERROR_INVALID_HANDLE);
    REQUIRE(flags <= CU_EVENT_RECORD_EXTERNAL, CUDA_ERROR_INVALID_VALUE);
    REQUIRE(!flags || stream->capture, CUDA_ERROR_ILLEGAL_STATE);
    if (stream->capture && !flags)
        return capture_record(stream, event);
    return add_work(handle, (node_t){NODE_RECORD, .event = event, event->uses});
}

CUresult cuEventRecord(CUevent hEvent, CUstream hStream)
{
    CALL(0);
    return record(hEvent, hStream, CU_EVENT_RECORD_DEFAULT);
}

CUresult cuEventRecordWithFlags(CUevent hEvent, CUstream hStream, unsigned flags)
{
    CALL(0);
    return record(hEvent, hStream, flags);
}

CUresult cuEventQuery(CUevent hEvent)
{
    CALL(UNSAFE);
    REQUIRE(!find_event(hEvent)->capture, CUDA_ERROR_CAPTURED_EVENT);
    return sim_poll(hEvent->point) ? CUDA_SUCCESS : CUDA_ERROR_NOT_READY;
}

CUresult cuEventSynchronize(CUevent hEvent)
{
    CALL(UNSAFE);
    REQUIRE(!find_event(hEvent)->capture, CUDA_ERROR_CAPTURED_EVENT);
    sim_finish(hEvent->point);
    return CUDA_SUCCESS;
}

CUresult cuStreamWaitEvent(CUstream hStream, CUevent hEvent, unsigned Flags)
{
    CALL(0);
    FIND_STREAM(hStream);
    REQUIRE(Flags <= CU_EVENT_WAIT_EXTERNAL, CUDA_ERROR_INVALID_VALUE);
    REQUIRE(!Flags || stream->capture, CUDA_ERROR_ILLEGAL_STATE);
    if ((find_event(hEvent)->capture || stream->capture) && !Flags)
        return capture_wait(stream, hEvent);
    return add_work(hStream, (node_t){NODE_WAIT, .event = hEvent, hEvent->uses});
}
