/* What an NCCL user does first, on each vendor's devices, and the example that shows it. */
#include "harness/devices.h"

enum { COUNT = 20011, SECONDS = 5 };

typedef struct {
    const vendor_t *vendor;
    tutti_id_t *id;
    tutti_team_t *team;
    void *stream;
    int32_t *pinned, *src, *dst;
    int rank, size;
} first_program_t;

static int32_t input(int rank, size_t index, int step)
{
    return (int32_t)(index * 7 + (size_t)rank * 1000003 + (size_t)step * 31);
}

static size_t buffer_bytes(const first_program_t *program)
{
    return sizeof(int32_t) * COUNT * program->size;
}

/* The copy is only queued, so a call that does not wait for the stream reads the last step's. */
static void fill(const first_program_t *program, int32_t *buffer, int step)
{
    for (size_t i = 0; i < (size_t)COUNT * program->size; i++)
        program->pinned[i] = input(program->rank, i, step);
    program->vendor->copy(program->stream, buffer, program->pinned, buffer_bytes(program));
}

static tutti_request_t *post(const first_program_t *program, tutti_collective_t collective,
                             int root)
{
    tutti_call_t call = {.size = sizeof call,
                         .collective = collective,
                         .src = program->src,
                         .dst = program->dst,
                         .count = COUNT,
                         .dtype = TUTTI_INT32,
                         .root = root,
                         .memory = program->vendor->memory,
                         .stream = program->stream,
                         .timeout = SECONDS};
    tutti_request_t *request;

    EXPECT_OK(tutti_post(program->team, &call, &request));
    return request;
}

static int32_t wanted(const first_program_t *program, tutti_collective_t collective, size_t index)
{
    int32_t sum = 0;

    if (collective == TUTTI_BCAST)
        return input(program->size - 1, index, collective);
    if (collective == TUTTI_ALLGATHER)
        return input((int)(index / COUNT), index % COUNT, collective);
    if (collective == TUTTI_RECV)
        return input((program->rank + program->size - 1) % program->size, index, collective);
    if (collective == TUTTI_REDUCE_SCATTER)
        index += (size_t)program->rank * COUNT;
    for (int rank = 0; rank < program->size; rank++)
        sum += input(rank, index, collective);
    return sum;
}

static void call_and_check(const first_program_t *program, tutti_collective_t collective)
{
    int rank = program->rank, size = program->size;
    bool passes = collective == TUTTI_RECV;

    fill(program, collective == TUTTI_BCAST ? program->dst : program->src, collective);

    tutti_request_t *send = passes ? post(program, TUTTI_SEND, (rank + 1) % size) : NULL;
    tutti_request_t *request = post(program, collective,
                                    passes                      ? (rank + size - 1) % size
                                    : collective == TUTTI_BCAST ? size - 1
                                                                : 0);

    /* A request that still runs cannot be freed. */
    EXPECT_OK(tutti_team_synchronize(program->team));
    EXPECT_OK(tutti_request_free(request));
    if (send)
        EXPECT_OK(tutti_request_free(send));

    const int32_t *result = device_download(program->vendor, program->dst, buffer_bytes(program));
    for (size_t i = 0; i < (size_t)COUNT * (collective == TUTTI_ALLGATHER ? size : 1); i++)
        EXPECT_THAT(result[i] == wanted(program, collective, i), "%s: element %zu is %d, not %d",
                    tutti_collective_name(collective), i, result[i],
                    wanted(program, collective, i));
}

static void run_program(int rank, int size, void *argument)
{
    first_program_t *program = argument;
    const vendor_t *vendor = program->vendor;
    tutti_config_t config = TUTTI_CONFIG_INIT;

    program->rank = rank;
    program->size = size;
    config.memory = vendor->memory;
    config.device = use_device_for_rank(vendor, rank);
    config.device_context = vendor->context();
    if (rank == 0)
        EXPECT_OK(tutti_id_create(program->id));
    ranks_meet();
    EXPECT_OK(tutti_team_create(&config, program->id, rank, size, &program->team));
    EXPECT_EQUAL(tutti_team_rank(program->team), rank);
    EXPECT_EQUAL(tutti_team_size(program->team), size);

    program->stream = vendor->stream_create();
    program->pinned = vendor->allocate(TUTTI_RESIDENCE_PINNED, buffer_bytes(program));
    program->src = vendor->allocate(TUTTI_RESIDENCE_DEVICE, buffer_bytes(program));
    program->dst = vendor->allocate(TUTTI_RESIDENCE_DEVICE, buffer_bytes(program));
    call_and_check(program, TUTTI_ALLREDUCE);
    call_and_check(program, TUTTI_BCAST);
    call_and_check(program, TUTTI_ALLGATHER);
    call_and_check(program, TUTTI_REDUCE_SCATTER);
    call_and_check(program, TUTTI_RECV);

    EXPECT_OK(tutti_team_destroy(program->team));
    vendor->stream_destroy(program->stream);
    vendor->release(program->pinned);
    vendor->release(program->src);
    vendor->release(program->dst);
}

static void run_on(const vendor_t *vendor, int size)
{
    first_program_t program = {.vendor = vendor, .id = scratch_shared(sizeof(tutti_id_t))};

    run_ranks(size, run_program, &program, .environment = STRINGS("TUTTI_TIMEOUT=5s"));
}

DEVICE_TEST(first_program, runs_on_one_rank)
{
    run_on(vendor, 1);
}

DEVICE_TEST(first_program, runs_on_three_ranks)
{
    run_on(vendor, 3);
}

static outcome_t run_example(const vendor_t *cuda, const char *ranks)
{
    return run_command(STRINGS(IN_BUILD("contrib/examples/from_nccl"), ranks),
                       .environment = driver_environment(cuda));
}

TEST(first_program_cuda, example_runs_on_one_rank_and_on_three)
{
    const vendor_t *cuda = vendor_of(TUTTI_MEMORY_CUDA);

    require_devices(cuda, 1);

    outcome_t alone = run_example(cuda, "1"), three = run_example(cuda, "3");

    EXPECT_EXIT(alone, 0);
    EXPECT_TEXT(alone.out, "rank 0 of 1, on device 0: all results are right\n");
    EXPECT_EXIT(three, 0);
    for (int rank = 0; rank < 3; rank++)
        EXPECT_CONTAINS(three.out, scratch_text("rank %d of 3, on device", rank));
}
