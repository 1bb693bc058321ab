/* The CUDA stand-in's graphs, once they are captured, and the user objects that they own. */
#include "graphs.h"

#include <stdlib.h>
#include <string.h>

struct CUuserObject_st {
    CUhostFn destroy;
    void *argument;
    unsigned references;
};

void *grown(void *items, int count, size_t item_bytes)
{
    if (count & (count - 1))
        return items;
    items = reallocarray(items, count ? 2 * (size_t)count : 1, item_bytes);
    if (!items)
        sim_violation("the host has no memory left for a graph");
    return items;
}

bool node_run(const node_t *node, sim_queue_t *queue)
{
    if (node->event && (!node->event->context || node->event->uses != node->event_uses))
        sim_violation("a graph is launched after its event was destroyed");
    if (node->kind == NODE_COPY)
        return sim_copy(queue, node->to, node->from, node->value);
    if (node->kind == NODE_WRITE_FLAG) {
        sim_write_flag(queue, node->to, (uint32_t)node->value);
    } else if (node->kind == NODE_AWAIT_FLAG) {
        sim_await_flag(queue, node->from, node->value);
    } else if (node->event && node->kind == NODE_WAIT) {
        sim_wait(queue, node->event->point);
    } else if (node->event) {
        node->event->point = sim_mark(queue);
        node->event->capture = 0;
    }
    return false;
}

/* ---- User objects ---- */

static void drop(void *argument)
{
    CUuserObject object = argument;

    if (--object->references > 0)
        return;
    object->destroy(object->argument);
    sim_counters.user_objects--;
    free(object);
}

/* Late, and on the device's thread. */
static void drop_after(sim_point_t point, CUuserObject *objects, int count)
{
    sim_queue_t *queue = sim_queue_create(0);

    if (count > 0)
        sim_wait(queue, point);
    for (int i = 0; i < count; i++)
        sim_call_back(queue, drop, objects[i]);
    sim_queue_destroy(queue);
}

CUresult cuUserObjectCreate(CUuserObject *object_out, void *ptr, CUhostFn destroy,
                            unsigned initialRefcount, unsigned flags)
{
    CALL(0);
    REQUIRE(destroy && initialRefcount > 0 && flags == CU_USER_OBJECT_NO_DESTRUCTOR_SYNC,
            CUDA_ERROR_INVALID_VALUE);
    *object_out = grown(NULL, 0, sizeof **object_out);
    **object_out = (struct CUuserObject_st){destroy, ptr, initialRefcount};
    sim_counters.user_objects++;
    return CUDA_SUCCESS;
}

CUresult cuUserObjectRelease(CUuserObject object, unsigned count)
{
    CALL(GIVES_BACK);
    REQUIRE(count == 1, CUDA_ERROR_INVALID_VALUE);
    drop_after((sim_point_t){0}, &object, 1);
    return verdict;
}

static void retain(CUgraph graph, CUuserObject object)
{
    graph->objects = grown(graph->objects, graph->object_count, sizeof(CUuserObject));
    graph->objects[graph->object_count++] = object;
    object->references++;
}

CUresult cuGraphRetainUserObject(CUgraph graph, CUuserObject object, unsigned count, unsigned flags)
{
    CALL(0);
    REQUIRE(graph && count == 1 && flags <= CU_GRAPH_USER_OBJECT_MOVE, CUDA_ERROR_INVALID_VALUE);
    retain(graph, object);
    object->references -= flags == CU_GRAPH_USER_OBJECT_MOVE;
    return CUDA_SUCCESS;
}

/* ---- Graphs ---- */

void graph_destroy(CUgraph graph)
{
    drop_after(graph->launched, graph->objects, graph->object_count);
    free(graph->objects);
    free(graph->nodes);
    free(graph);
}

CUresult cuGraphDestroy(CUgraph hGraph)
{
    CALL(GIVES_BACK);
    graph_destroy(hGraph);
    return verdict;
}

CUresult cuGraphInstantiateWithFlags(CUgraphExec *phGraphExec, CUgraph hGraph,
                                     unsigned long long flags)
{
    CALL(NEEDS_CONTEXT);
    REQUIRE(hGraph && flags == 0, CUDA_ERROR_INVALID_VALUE);

    CUgraph copy = grown(NULL, 0, sizeof *copy);

    *copy = (struct CUgraph_st){.node_count = hGraph->node_count, .lane_count = hGraph->lane_count};
    copy->nodes = grown(NULL, 0, (hGraph->node_count + 1) * sizeof(node_t));
    for (int i = 0; i < hGraph->node_count; i++)
        copy->nodes[i] = hGraph->nodes[i];
    for (int i = 0; i < hGraph->object_count; i++)
        retain(copy, hGraph->objects[i]);
    *phGraphExec = (CUgraphExec)copy;
    return CUDA_SUCCESS;
}

CUresult cuGraphExecDestroy(CUgraphExec hGraphExec)
{
    CALL(GIVES_BACK);
    graph_destroy((CUgraph)hGraphExec);
    return verdict;
}

/* The first lane is the stream. Nothing orders a wait for an event behind the graph's own record
 * of it, so waits take their events as they are before the launch. */
CUresult cuGraphLaunch(CUgraphExec hGraphExec, CUstream hStream)
{
    CALL(0);
    FIND_STREAM(hStream);

    CUgraph graph = (CUgraph)hGraphExec;
    sim_queue_t *queues[MAX_LANES] = {queue_for_work(stream)};
    sim_point_t *points = grown(NULL, 0, (graph->node_count + 1) * sizeof *points);

    sim_wait(queues[0], graph->launched);
    points[0] = sim_end(queues[0]);
    for (int lane = 1; lane < graph->lane_count; lane++)
        sim_wait(queues[lane] = sim_queue_create(stream->context->device), points[0]);
    for (int i = 0; i < graph->node_count; i++)
        if (graph->nodes[i].kind == NODE_WAIT)
            points[i + 1] = graph->nodes[i].event->point;
    for (int i = 0; i < graph->node_count; i++) {
        const node_t *node = &graph->nodes[i];
        sim_queue_t *queue = queues[node->lane];

        if (node->kind == NODE_EDGE)
            sim_wait(queue, points[node->value]);
        else if (node->kind == NODE_WAIT && node->event->uses == node->event_uses)
            sim_wait(queue, points[i + 1]);
        else
            node_run(node, queue);
        points[i + 1] = sim_end(queue);
    }
    for (int lane = 1; lane < graph->lane_count; lane++) {
        sim_wait(queues[0], sim_end(queues[lane]));
        sim_queue_destroy(queues[lane]);
    }
    graph->launched = sim_end(queues[0]);
    free(points);
    return CUDA_SUCCESS;
}
