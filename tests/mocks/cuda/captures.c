/* The CUDA stand-in's captures, which are all in the global mode. */
#include "graphs.h"

#include <string.h>
#include <sys/param.h>

static CUgraph captures;
static __thread CUstreamCaptureMode thread_mode;

bool spoils_capture(void)
{
    bool spoils = captures && thread_mode != CU_STREAM_CAPTURE_MODE_RELAXED;

    for (CUgraph graph = captures; graph; graph = graph->next)
        graph->is_spoilt |= spoils;
    return spoils;
}

bool is_captured_implicitly(CUstream stream)
{
    for (CUgraph graph = captures; graph && stream == &stream->context->legacy; graph = graph->next)
        for (int lane = 0; lane < graph->lane_count; lane++)
            if (graph->lanes[lane]->blocking)
                return true;
    return false;
}

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode *mode)
{
    CALL(NEEDS_CONTEXT);
    CUstreamCaptureMode old = thread_mode;

    thread_mode = *mode;
    *mode = old;
    return CUDA_SUCCESS;
}

static void join(CUgraph graph, CUstream stream)
{
    if (graph->lane_count == MAX_LANES)
        sim_violation("the stand-in captures at most %d streams together", MAX_LANES);
    stream->capture = graph;
    stream->lane = graph->lane_count;
    graph->lanes[graph->lane_count++] = stream;
}

CUresult cuStreamBeginCapture(CUstream hStream, CUstreamCaptureMode mode)
{
    static uint64_t last_id;

    CALL(0);
    FIND_STREAM(hStream);
    REQUIRE(mode == CU_STREAM_CAPTURE_MODE_GLOBAL, CUDA_ERROR_INVALID_VALUE);
    REQUIRE(stream != &stream->context->legacy, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
    REQUIRE(!stream->capture, CUDA_ERROR_ILLEGAL_STATE);

    CUgraph graph = grown(NULL, 0, sizeof *graph);

    *graph = (struct CUgraph_st){.id = ++last_id, .next = captures};
    join(captures = graph, stream);
    return CUDA_SUCCESS;
}

/* Whether the first lane ends after all the work of the others. */
static bool is_joined(CUgraph graph)
{
    for (int i = 0; i < graph->node_count; i++) {
        const node_t *node = &graph->nodes[i];

        if (node->kind != NODE_EDGE &&
            (!graph->last_nodes[0] || graph->nodes[graph->last_nodes[0] - 1].seen[node->lane] <= i))
            return false;
    }
    return true;
}

CUresult cuStreamEndCapture(CUstream hStream, CUgraph *phGraph)
{
    CALL(0);
    FIND_STREAM(hStream);
    REQUIRE(stream->capture, CUDA_ERROR_ILLEGAL_STATE);
    REQUIRE(stream->lane == 0, CUDA_ERROR_STREAM_CAPTURE_UNMATCHED);

    CUgraph graph = stream->capture, *at = &captures;
    CUresult result = graph->is_spoilt   ? CUDA_ERROR_STREAM_CAPTURE_INVALIDATED
                      : is_joined(graph) ? CUDA_SUCCESS
                                         : CUDA_ERROR_STREAM_CAPTURE_UNJOINED;

    while (*at != graph)
        at = &(*at)->next;
    *at = graph->next;
    for (int lane = 0; lane < graph->lane_count; lane++)
        graph->lanes[lane]->capture = NULL;
    *phGraph = result == CUDA_SUCCESS ? graph : NULL;
    if (result != CUDA_SUCCESS)
        graph_destroy(graph);
    return result;
}

static CUresult describe(CUstream handle, CUstreamCaptureStatus *status, cuuint64_t *id,
                         CUgraph *graph)
{
    FIND_STREAM(handle);
    REQUIRE(!is_captured_implicitly(stream), CUDA_ERROR_STREAM_CAPTURE_IMPLICIT);
    *status = !stream->capture             ? CU_STREAM_CAPTURE_STATUS_NONE
              : stream->capture->is_spoilt ? CU_STREAM_CAPTURE_STATUS_INVALIDATED
                                           : CU_STREAM_CAPTURE_STATUS_ACTIVE;
    if (id && *status == CU_STREAM_CAPTURE_STATUS_ACTIVE)
        *id = stream->capture->id;
    if (graph && *status == CU_STREAM_CAPTURE_STATUS_ACTIVE)
        *graph = stream->capture;
    return CUDA_SUCCESS;
}

CUresult cuStreamIsCapturing(CUstream hStream, CUstreamCaptureStatus *captureStatus)
{
    CALL(0);
    return describe(hStream, captureStatus, NULL, NULL);
}

CUresult cuStreamGetCaptureInfo(CUstream hStream, CUstreamCaptureStatus *captureStatus_out,
                                cuuint64_t *id_out, CUgraph *graph_out,
                                const CUgraphNode **dependencies_out,
#if CUDA_VERSION >= 13000
                                const CUgraphEdgeData **edgeData_out __attribute__((unused)),
#endif
                                size_t *numDependencies_out)
{
    CALL(0);
    if (dependencies_out)
        sim_violation("the stand-in lists no dependencies");
    if (numDependencies_out)
        *numDependencies_out = 0;
    return describe(hStream, captureStatus_out, id_out, graph_out);
}

/* ---- Nodes ---- */

CUresult capture_add(CUstream stream, node_t node)
{
    CUgraph graph = stream->capture;
    int *last = &graph->last_nodes[stream->lane];

    REQUIRE(!graph->is_spoilt, CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
    if (*last)
        memcpy(node.seen, graph->nodes[*last - 1].seen, sizeof node.seen);
    for (int lane = 0; node.kind == NODE_EDGE && node.value > 0 && lane < MAX_LANES; lane++)
        node.seen[lane] = MAX(node.seen[lane], graph->nodes[node.value - 1].seen[lane]);
    node.lane = stream->lane;
    node.seen[node.lane] = *last = graph->node_count + 1;
    graph->nodes = grown(graph->nodes, graph->node_count, sizeof node);
    graph->nodes[graph->node_count++] = node;
    return CUDA_SUCCESS;
}

CUresult capture_record(CUstream stream, CUevent event)
{
    REQUIRE(!stream->capture->is_spoilt, CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
    event->capture = stream->capture->id;
    event->node = stream->capture->last_nodes[stream->lane];
    return CUDA_SUCCESS;
}

CUresult capture_wait(CUstream stream, CUevent event)
{
    CUgraph graph = captures;

    while (graph && graph->id != event->capture)
        graph = graph->next;
    if (stream->capture && stream->capture != graph) {
        stream->capture->is_spoilt = true;
        return graph ? CUDA_ERROR_STREAM_CAPTURE_MERGE : CUDA_ERROR_STREAM_CAPTURE_ISOLATION;
    }
    REQUIRE(graph, CUDA_ERROR_INVALID_VALUE);
    if (!stream->capture)
        join(graph, stream);
    return capture_add(stream, (node_t){NODE_EDGE, .value = (uint64_t)event->node});
}
