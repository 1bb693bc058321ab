/* Calls that are captured into a graph, and replayed. */
#include <poll.h>

#include "ordered.h"

static void replay(int rank, int size, void *argument)
{
    tutti_team_t *team = join_ordered(cuda, rank, STRINGS(SMALL_SCRATCH));
    size_t count = *(size_t *)argument, bytes = count * sizeof(int32_t);
    int32_t *input = ramp_upload(cuda, count, 0), *memory = ramp_upload(cuda, count, 0);
    int32_t *result = ramp_upload(cuda, count, 0), *eager = ramp_upload(cuda, COUNT, rank);
    void *stream = cuda->stream_create(), *other = cuda->stream_create();

    capture_begin(stream);
    cuda->copy(stream, memory, input, bytes);
    enqueue_sum(team, memory, count, stream);
    cuda->copy(stream, result, memory, bytes);

    CUgraphExec graph = capture_end(stream);
    for (int i = 0; i < 10; i++) {
        int32_t *values = ramp_upload(cuda, count, rank + i), on_host = i;
        tutti_call_t largest = on_stream(sum_of(eager, COUNT), other);

        largest.op = TUTTI_MAX;
        cuda->copy(stream, input, values, bytes);
        if (cuda->controls() && rank == i % size)
            cuda->controls()->hold(stream);
        EXPECT_CUDA(cuGraphLaunch, graph, stream);
        EXPECT_OK(tutti_call(team, &largest));
        EXPECT_CUDA(cuGraphLaunch, graph, other);
        if (cuda->controls() && rank == i % size) {
            poll(NULL, 0, 5);
            cuda->controls()->let_go();
        }
        EXPECT_OK(tutti_allreduce(team, &on_host, &on_host, 1, TUTTI_INT32, TUTTI_SUM));
        EXPECT_EQUAL(on_host, size * i);
        cuda->synchronise(other);
        ramp_expect(cuda, result, count, size * (size - 1) / 2 + size * i, size);
        cuda->release(values);
    }
    ramp_expect(cuda, eager, COUNT, size - 1, 1);
    EXPECT_CUDA(cuGraphExecDestroy, graph);
    EXPECT_OK(tutti_finalize());
    expect_nothing_held();
}

ORDERED_TEST(a_graph_replays_in_order_with_other_calls)
{
    run_ranks(3, replay, &(size_t){COUNT});
    run_ranks(2, replay, &(size_t){LARGE_COUNT}, .placement = "01");
}

static void follow(void *stream, void *ahead)
{
    CUevent event;

    EXPECT_CUDA(cuEventCreate, &event, CU_EVENT_DISABLE_TIMING);
    EXPECT_CUDA(cuEventRecord, event, ahead);
    EXPECT_CUDA(cuStreamWaitEvent, stream, event, 0);
    EXPECT_CUDA(cuEventDestroy, event);
}

/* Two captures by turns, of which one has two branches that the program does not order. */
static void branch(int rank, int size, void *argument)
{
    enum { CALLS = 6 };
    tutti_team_t *team = join_ordered(cuda, rank, NULL);
    void *streams[] = {cuda->stream_create(), cuda->stream_create(), cuda->stream_create()};
    int32_t *memory[CALLS];

    (void)argument;
    for (int i = 0; i < CALLS; i++)
        memory[i] = ramp_upload(cuda, COUNT + i, rank);
    capture_begin(streams[0]);
    capture_begin(streams[1]);
    follow(streams[2], streams[0]);
    for (int i = 0; i < CALLS; i++)
        enqueue_sum(team, memory[i], COUNT + i, streams[i % 2 ? 1 : 2 * ((i / 2 + rank) % 2)]);
    follow(streams[0], streams[2]);

    CUgraphExec graphs[] = {capture_end(streams[0]), capture_end(streams[1])};
    for (int i = 2; i-- > 0;) {
        EXPECT_CUDA(cuGraphLaunch, graphs[i], streams[i]);
        EXPECT_CUDA(cuGraphExecDestroy, graphs[i]);
    }
    EXPECT_OK(tutti_team_synchronize(team));
    for (int i = 0; i < CALLS; i++)
        sum_expect(cuda, memory[i], COUNT + i, size);
    EXPECT_OK(tutti_finalize());
    expect_nothing_held();
}

ORDERED_TEST(the_branches_of_a_graph_keep_the_order_of_their_calls)
{
    run_ranks(2, branch);
}

static void outlive_requests(int rank, int size, void *argument)
{
    tutti_team_t *team = join_ordered(cuda, rank, NULL);
    int32_t *sent = ramp_upload(cuda, LARGE_COUNT, rank), *got = ramp_upload(cuda, LARGE_COUNT, 9);
    void *stream = cuda->stream_create();

    (void)argument;
    capture_begin(stream);

    tutti_request_t *group[] = {
        message(team, TUTTI_RECV, got, LARGE_COUNT, (rank + size - 1) % size, stream),
        message(team, TUTTI_SEND, sent, LARGE_COUNT, (rank + 1) % size, stream)};
    EXPECT_OK(tutti_request_start_all(group, 2));
    for (int i = 0; i < 2; i++) {
        EXPECT_OK(tutti_request_test(group[i]));
        EXPECT_OK(tutti_request_free(group[i]));
    }
    cuda->copy(stream, sent, got, LARGE_COUNT * sizeof *got);

    CUgraphExec graph = capture_end(stream);
    for (int turns = 1; turns <= 4; turns++) {
        EXPECT_CUDA(cuGraphLaunch, graph, stream);
        cuda->synchronise(stream);
        ramp_expect(cuda, sent, LARGE_COUNT, (rank + 4 * size - turns) % size, 1);
    }
    EXPECT_CUDA(cuGraphExecDestroy, graph);
    EXPECT_OK(tutti_finalize());
}

ORDERED_TEST(a_captured_group_outlives_its_requests)
{
    run_ranks(3, outlive_requests);
}

static CUgraphExec graph_of_sum(tutti_team_t *team, void *memory, size_t count, void *stream)
{
    capture_begin(stream);
    enqueue_sum(team, memory, count, stream);
    return capture_end(stream);
}

static void recapture(int rank, int size, void *argument)
{
    enum { GRAPHS = 300, LATE = 20 };
    tutti_team_t *team = join_ordered(cuda, rank, NULL);
    int32_t *memory = ramp_upload(cuda, COUNT, 0);
    void *stream = cuda->stream_create();

    (void)size, (void)argument;
    for (int i = 0; i < GRAPHS; i++) {
        CUgraphExec graph = graph_of_sum(team, memory, 1 + i, stream);

        EXPECT_CUDA(cuGraphLaunch, graph, stream);
        EXPECT_CUDA(cuGraphExecDestroy, graph);
        if (i % (LATE / 2) == 0)
            cuda->release(ramp_upload(cuda, 1, 0)); /* it waits for the callbacks */
    }
    EXPECT(cuda->controls()->counters().events <= LATE);
    EXPECT_OK(tutti_finalize());
    expect_nothing_held();
}

ORDERED_TEST(graphs_that_are_destroyed_leave_nothing)
{
    require_stand_in(cuda);
    run_ranks(2, recapture);
}

static void outlive_team(int rank, int size, void *argument)
{
    tutti_team_t *team = join_ordered(cuda, rank, NULL);
    int32_t *memory = ramp_upload(cuda, COUNT, rank);
    void *stream = cuda->stream_create();
    CUgraphExec graph = graph_of_sum(team, memory, COUNT, stream);

    (void)argument;
    EXPECT_CUDA(cuGraphLaunch, graph, stream);
    EXPECT_OK(tutti_finalize());
    sum_expect(cuda, memory, COUNT, size);
    EXPECT_CUDA(cuGraphLaunch, graph, stream);
    cuda->synchronise(stream);
    EXPECT_CUDA(cuGraphExecDestroy, graph);
    join_ordered(cuda, rank, NULL);
    EXPECT_OK(tutti_finalize());
    expect_nothing_held();
}

ORDERED_TEST(a_graph_that_outlives_its_team_holds_up_no_stream)
{
    run_ranks(2, outlive_team);
}

static void lose_in_replay(int rank, int size, void *argument)
{
    tutti_team_t *team = join_ordered(cuda, rank, NULL);
    void *stream = cuda->stream_create();
    CUgraphExec graphs[] = {graph_of_sum(team, ramp_upload(cuda, COUNT, 0), COUNT, stream),
                            graph_of_sum(team, ramp_upload(cuda, 7, 0), 7, stream)};

    (void)size;
    EXPECT_CUDA(cuGraphLaunch, graphs[0], stream);
    EXPECT_OK(tutti_team_synchronize(team));
    ranks_meet();
    for (int i = 0; i < 20; i++)
        EXPECT_CUDA(cuGraphLaunch, graphs[rank], stream);
    cuda->synchronise(stream);
    for (int i = 0; i < 2; i++)
        EXPECT_CUDA(cuGraphExecDestroy, graphs[i]);
    EXPECT_ERROR(argument ? tutti_team_synchronize(team) : tutti_finalize(), TUTTI_ERR_MISMATCH,
                 "allreduce #2");
    if (argument)
        EXPECT_OK(tutti_finalize());
    expect_nothing_held();
}

ORDERED_TEST(ranks_that_launch_unlike_graphs_hear_of_it)
{
    run_ranks(2, lose_in_replay, "from a wait");
    run_ranks(2, lose_in_replay);
}

static void refuse_capture(int rank, int size, void *argument)
{
    tutti_team_t *team = join_ordered(cuda, rank, NULL);
    int32_t *memory = ramp_upload(cuda, COUNT, rank);
    CUstream blocking;

    (void)argument;
    EXPECT_CUDA(cuStreamCreate, &blocking, CU_STREAM_DEFAULT);
    capture_begin(blocking);
    EXPECT_ERROR(tutti_allreduce(team, memory, memory, COUNT, TUTTI_INT32, TUTTI_SUM),
                 TUTTI_ERR_INVALID, "on the default stream, while a blocking stream is being");
    EXPECT_OK(tutti_barrier(team));
    EXPECT_CUDA(cuGraphExecDestroy, capture_end(blocking));
    enqueue_sum(team, memory, COUNT, NULL);
    EXPECT_OK(tutti_finalize());
    sum_expect(cuda, memory, COUNT, size);
}

ORDERED_TEST(the_default_stream_is_refused_during_a_capture)
{
    run_ranks(2, refuse_capture);
}
