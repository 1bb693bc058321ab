/* Calls on a stream-ordered team, outside graphs. */
#include <poll.h>
#include <pthread.h>
#include <stdatomic.h>

#include "ordered.h"

static void enqueue_alone(int rank, int size, void *argument)
{
    tutti_team_t *team = join_ordered(cuda, rank, STRINGS(SMALL_SCRATCH));
    size_t count = *(size_t *)argument, bytes = count * sizeof(int32_t);
    int32_t *memory = ramp_upload(cuda, count, -7), *result = ramp_upload(cuda, count, -9);
    int32_t *input = ramp_upload(cuda, count, rank);
    void *stream = cuda->stream_create();

    /* Each rank's call has returned before the next rank makes its own. */
    for (int turn = 0; turn < size; turn++, ranks_meet()) {
        if (turn != rank)
            continue;
        cuda->copy(stream, memory, input, bytes);
        enqueue_sum(team, memory, count, stream);
        cuda->copy(stream, result, memory, bytes);
        if (rank < size - 1)
            EXPECT_EQUAL(CUDA_SYMBOL(cuStreamQuery)(stream), CUDA_ERROR_NOT_READY);
    }
    cuda->synchronise(stream);
    sum_expect(cuda, result, count, size);
    EXPECT_OK(tutti_finalize());
    expect_nothing_held();
}

ORDERED_TEST(a_call_only_enqueues_and_later_work_sees_its_result)
{
    run_ranks(1, enqueue_alone, &(size_t){COUNT});
    run_ranks(3, enqueue_alone, &(size_t){COUNT});
    run_ranks(3, enqueue_alone, &(size_t){LARGE_COUNT});
    run_ranks(3, enqueue_alone, &(size_t){LARGE_COUNT}, .placement = "011");
}

static void sum_compressed(int rank, int size, void *argument)
{
    tutti_team_t *team = join_ordered(cuda, rank, STRINGS(SMALL_SCRATCH, "compress=bf16"));
    float *values = scratch_memory(LARGE_COUNT * sizeof *values);

    (void)argument;
    for (size_t i = 0; i < LARGE_COUNT; i++)
        values[i] = 1.001F;

    tutti_call_t call =
        sum_of(device_upload(cuda, values, LARGE_COUNT * sizeof *values), LARGE_COUNT);

    call.dtype = TUTTI_FLOAT32;
    call.stream = cuda->stream_create();
    EXPECT_OK(tutti_call(team, &call));
    cuda->synchronise(call.stream);
    values = device_download(cuda, call.dst, LARGE_COUNT * sizeof *values);
    for (size_t i = 0; i < LARGE_COUNT; i++)
        EXPECT(values[i] == (float)size);
    EXPECT_OK(tutti_finalize());
}

ORDERED_TEST(a_sum_between_hosts_is_compressed_as_any_other)
{
    run_ranks(2, sum_compressed, .placement = "01");
}

static void every_call(int rank, int size, void *argument)
{
    static const tutti_residence_t residences[] = {TUTTI_RESIDENCE_DEVICE, TUTTI_RESIDENCE_HOST,
                                                   TUTTI_RESIDENCE_MANAGED, TUTTI_RESIDENCE_PINNED};
    tutti_team_t *team = join_ordered(cuda, rank, STRINGS(SMALL_SCRATCH));
    void *stream = cuda->stream_create();

    if (argument && cuda->controls())
        cuda->controls()->serialise();
    for (int i = 0; i < 6 * COLLECTIVE_KINDS; i++) {
        int round = i / COLLECTIVE_KINDS;
        exercise_t exercise = {nth_collective(i),
                               round % 3 == 0 ? 13 : 9001 * (size_t)(round % 3),
                               i % size,
                               round % 2,
                               0,
                               (uint32_t)i};
        buffer_memory_t where = on_device(cuda, i % 2 == rank % 2);

        if (round >= 4)
            where = (buffer_memory_t){cuda, residences[(i + rank) % 4],
                                      residences[(i / 4 + rank) % 4], false};

        device_call_t made = device_call_make(team, exercise, where);
        made.call.stream = stream;
        EXPECT_OK(tutti_call(team, &made.call));
        cuda->synchronise(stream);
        device_call_verify_and_free(&made);
    }
    EXPECT_OK(tutti_finalize());
}

ORDERED_TEST(every_collective_is_right_in_every_kind_of_memory)
{
    run_ranks(3, every_call);
    run_ranks(4, every_call, "in one hardware queue", .placement = "0011");
}

static void keep_gaps(int rank, int size, void *argument)
{
    enum { BLOCK = 9000, STRIDE = 2 * BLOCK };
    tutti_team_t *team = join_ordered(cuda, rank, STRINGS(argument));
    int32_t *dst = ramp_upload(cuda, (size_t)size * STRIDE, -1000000);
    int32_t *late = ramp_upload(cuda, BLOCK, 777);
    tutti_call_t call = sum_of(ramp_upload(cuda, BLOCK, 100 * rank), BLOCK);
    void *other = cuda->stream_create();

    call.collective = TUTTI_ALLGATHER;
    call.dst = dst;
    call.dst_offsets = (size_t[]){STRIDE, 0};
    call.stream = cuda->stream_create();
    if (rank == 0) {
        EXPECT_OK(tutti_call(team, &call));
        cuda->copy(other, dst + BLOCK, late, sizeof(int32_t[BLOCK]));
        cuda->synchronise(other);
    }
    ranks_meet();
    if (rank == 1)
        EXPECT_OK(tutti_call(team, &call));
    cuda->synchronise(call.stream);
    ramp_expect(cuda, dst, BLOCK, 100, 1);
    ramp_expect(cuda, dst + BLOCK, BLOCK, rank == 0 ? 777 : BLOCK - 1000000, 1);
    ramp_expect(cuda, dst + STRIDE, BLOCK, 0, 1);
    EXPECT_OK(tutti_finalize());
}

ORDERED_TEST(another_stream_may_write_between_the_blocks)
{
    run_ranks(2, keep_gaps, SMALL_SCRATCH);
    run_ranks(2, keep_gaps, "scratch_size=1m");
}

/* Each call has its own count, so any other order is a mismatch. */
static void across_streams(int rank, int size, void *argument)
{
    enum { CALLS = 12 };
    tutti_team_t *team = join_ordered(cuda, rank, NULL);
    void *streams[] = {cuda->stream_create(), cuda->stream_create(), NULL};
    int32_t *memory[CALLS], on_host[CALLS];
    tutti_request_t *requests[CALLS];

    (void)argument;
    for (int i = 0; i < CALLS; i++)
        memory[i] = ramp_upload(cuda, COUNT + i, rank);
    if (cuda->controls() && rank == 0)
        cuda->controls()->hold(streams[0]);
    for (int i = 0; i < CALLS; i++) {
        tutti_call_t call = sum_of(&on_host[i], 1);

        on_host[i] = i;
        enqueue_sum(team, memory[i], COUNT + i, streams[(i + rank) % 3]);
        EXPECT_OK(tutti_post(team, &call, &requests[i]));
    }
    if (cuda->controls() && rank == 0) {
        EXPECT_STATUS(tutti_request_wait_for(requests[0], 0.05), TUTTI_IN_PROGRESS);
        cuda->controls()->let_go();
    }
    EXPECT_OK(tutti_barrier(team));
    for (int i = 0; i < CALLS; i++) {
        EXPECT_OK(tutti_request_test(requests[i]));
        EXPECT_OK(tutti_request_free(requests[i]));
        EXPECT_EQUAL(on_host[i], size * i);
        sum_expect(cuda, memory[i], COUNT + i, size);
    }
    EXPECT_OK(tutti_finalize());
}

ORDERED_TEST(calls_keep_their_order_across_streams_and_the_host)
{
    run_ranks(3, across_streams);
}

static _Atomic int callbacks;

static void call_back(tutti_status_t status, void *team)
{
    EXPECT_OK(status);
    EXPECT_ERROR(tutti_barrier(team), TUTTI_ERR_STATE, "a callback cannot make calls");
    EXPECT_ERROR(tutti_finalize(), TUTTI_ERR_STATE, "a callback cannot make calls");
    callbacks++;
}

static void persist(int rank, int size, void *argument)
{
    tutti_team_t *team = join_ordered(cuda, rank, NULL);
    tutti_call_t call =
        on_stream(sum_of(ramp_upload(cuda, COUNT, 0), COUNT), cuda->stream_create());
    int32_t *input = ramp_upload(cuda, COUNT, rank);
    tutti_request_t *request;

    (void)argument;
    call.callback = call_back;
    call.context = team;
    EXPECT_ERROR(tutti_call(team, &call), TUTTI_ERR_INVALID, "takes no callback");
    EXPECT_OK(tutti_request_create(team, &call, &request));
    for (int i = 1; i <= 5; i++) {
        cuda->copy(call.stream, call.dst, input, BYTES);
        if (rank == 0) {
            EXPECT_OK(tutti_request_start(request));
            EXPECT_STATUS(tutti_request_test(request), TUTTI_IN_PROGRESS);
            EXPECT_ERROR(tutti_request_start(request), TUTTI_ERR_STATE, "running already");
            EXPECT_ERROR(tutti_request_free(request), TUTTI_ERR_STATE, "still running");
        }
        ranks_meet();
        EXPECT_OK(rank == 0 ? tutti_request_wait(request) : tutti_request_run(request, 60));
        EXPECT_EQUAL(callbacks, i);
        sum_expect(cuda, call.dst, COUNT, size);
    }
    EXPECT_OK(tutti_request_free(request));
    EXPECT_OK(tutti_finalize());
}

ORDERED_TEST(a_request_ends_when_its_result_is_there)
{
    run_ranks(2, persist);
}

static void ring(int rank, int size, void *argument)
{
    enum { LONG = 1 << 20, SPARE = 100 };
    tutti_team_t *team = join_ordered(cuda, rank, STRINGS("scratch_size=1m"));
    int32_t *sent = ramp_upload(cuda, LONG, rank), *got = ramp_upload(cuda, LONG + SPARE, -5);
    void *stream = cuda->stream_create();
    int previous = (rank + size - 1) % size, peer;
    size_t count;
    tutti_request_t *group[] = {
        message(team, TUTTI_RECV, got, LONG + SPARE, TUTTI_ANY_PEER, stream),
        message(team, TUTTI_SEND, sent, LONG, (rank + 1) % size, stream),
        message(team, TUTTI_SEND, sent, 1, rank, NULL),
        message(team, TUTTI_SEND, got + LONG, 1, rank, stream),
        message(team, TUTTI_RECV, got + 7, 1, rank, stream)};

    (void)argument;
    EXPECT_ERROR(tutti_request_start_all(group, 3), TUTTI_ERR_INVALID, "must have one stream");
    for (int i = 3; i < 5; i++)
        EXPECT_ERROR(tutti_request_start_all((tutti_request_t *[]){group[0], group[i]}, 2),
                     TUTTI_ERR_INVALID, "writes device memory that another uses");
    EXPECT_OK(tutti_request_start_all(group, 2));
    cuda->synchronise(stream);
    ramp_expect(cuda, got, LONG, previous, 1);
    ramp_expect(cuda, got + LONG, SPARE, LONG - 5, 1);
    EXPECT_OK(tutti_team_synchronize(team));
    EXPECT_OK(tutti_request_received(group[0], &peer, &count));
    EXPECT(peer == previous && count == LONG);
    for (int i = 0; i < 5; i++)
        EXPECT_OK(tutti_request_free(group[i]));
    EXPECT_OK(tutti_finalize());
}

ORDERED_TEST(the_messages_of_a_group_advance_together)
{
    run_ranks(3, ring);
    run_ranks(2, ring, .placement = "01");
}

static void *meet_once_blocked(void *unused)
{
    while (cuda->controls()->counters().full_queues == 0)
        poll(NULL, 0, 1);
    ranks_meet();
    return unused;
}

/* The stand-in's driver lets no thread in while one waits for room in a stream. */
static void fill_the_stream(int rank, int size, void *argument)
{
    enum { CALLS = 400 };
    tutti_team_t *team = join_ordered(cuda, rank, NULL);
    int32_t *memory = ramp_upload(cuda, CALLS, rank);
    void *stream = cuda->stream_create();
    int64_t pinned = cuda->controls()->counters().pinned_bytes;
    pthread_t watcher;

    (void)argument;
    if (rank == 0)
        EXPECT_EQUAL(pthread_create(&watcher, NULL, meet_once_blocked, NULL), 0);
    else
        ranks_meet();
    for (int i = 0; i < CALLS; i++)
        enqueue_sum(team, memory + i, 1, stream);
    if (rank == 0)
        pthread_join(watcher, NULL);
    EXPECT_EQUAL(cuda->controls()->counters().peak_pinned_bytes, pinned);
    EXPECT_OK(tutti_finalize()); /* it waits for them */
    sum_expect(cuda, memory, CALLS, size);
    expect_nothing_held();
}

ORDERED_TEST(calls_go_on_while_the_caller_is_blocked_by_a_full_stream)
{
    require_stand_in(cuda);
    run_ranks(2, fill_the_stream);
}

static void descend(int rank, int size, void *argument)
{
    tutti_team_t *team = join_ordered(cuda, rank, NULL), *part;
    int32_t *memory = ramp_upload(cuda, COUNT, rank), *more = ramp_upload(cuda, COUNT, rank);
    void *shared;

    (void)argument;
    enqueue_sum(team, memory, COUNT, NULL);
    EXPECT_OK(tutti_team_split(team, 0, rank, &part));
    EXPECT_OK(tutti_mem_alloc(part, 4096, &shared));
    for (int turn = 0; turn < size; turn++, ranks_meet())
        if (turn == rank)
            enqueue_sum(part, more, COUNT, NULL);
    EXPECT_OK(tutti_team_destroy(part));
    EXPECT_OK(tutti_mem_free(NULL, shared));
    sum_expect(cuda, memory, COUNT, size);
    sum_expect(cuda, more, COUNT, size);
    EXPECT_OK(tutti_finalize());
    expect_nothing_held();
}

ORDERED_TEST(a_split_is_stream_ordered_too)
{
    run_ranks(3, descend);
}
