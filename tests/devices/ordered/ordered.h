/* What the tests of stream-ordered teams share. */
#pragma once

#include "../buffers.h"
#include "harness/device_cuda.h"

#define cuda (&cuda_vendor)

enum { COUNT = 3000, BYTES = COUNT * sizeof(int32_t) };

/* The least pinned memory, and a count that passes through it in many steps. */
#define SMALL_SCRATCH "scratch_size=64k"
enum { LARGE_COUNT = 100003 };

#define ORDERED_TEST(name)                                                                         \
    static void name(void);                                                                        \
    TEST(ordered_cuda, name)                                                                       \
    {                                                                                              \
        require_devices(cuda, 1);                                                                  \
        name();                                                                                    \
    }                                                                                              \
    static void name(void)

static inline tutti_call_t on_stream(tutti_call_t call, void *stream)
{
    call.stream = stream;
    return call;
}

static inline void enqueue_sum(tutti_team_t *team, void *memory, size_t count, void *stream)
{
    tutti_call_t call = on_stream(sum_of(memory, count), stream);

    EXPECT_OK(tutti_call(team, &call));
}

static inline tutti_request_t *message(tutti_team_t *team, tutti_collective_t kind, void *memory,
                                       size_t count, int peer, void *stream)
{
    tutti_call_t call = on_stream(sum_of(memory, count), stream);
    tutti_request_t *request;

    call.collective = kind;
    call.root = peer;
    EXPECT_OK(tutti_request_create(team, &call, &request));
    return request;
}

static inline void capture_begin(void *stream)
{
    EXPECT_CUDA(cuStreamBeginCapture, stream, CU_STREAM_CAPTURE_MODE_GLOBAL);
}

/* Only the executable graph is kept. */
static inline CUgraphExec capture_end(void *stream)
{
    CUgraph graph;
    CUgraphExec executable;

    EXPECT_CUDA(cuStreamEndCapture, stream, &graph);
    EXPECT_CUDA(cuGraphInstantiateWithFlags, &executable, graph, 0);
    EXPECT_CUDA(cuGraphDestroy, graph);
    return executable;
}

/* Once the team is gone. */
static inline void expect_nothing_held(void)
{
    if (!cuda->controls())
        return;

    stand_in_counters_t held = cuda->controls()->counters();
    EXPECT_EQUAL(held.pinned_bytes, 0);
    EXPECT_EQUAL(held.events, 0);
    EXPECT_EQUAL(held.user_objects, 0);
}
