/* Calls come after the caller's stream, and requests on device memory. */
#include <stdatomic.h>
#include <unistd.h>

#include "buffers.h"
#include "team/team.h"

enum { COUNT = 5000 };

/* The buffer gets its values only by a copy that is still queued when the call is made. */
static int32_t *fill_late(const vendor_t *vendor, void *stream, int32_t first)
{
    int32_t *memory = ramp_upload(vendor, COUNT, -7);

    vendor->copy(stream, memory, ramp_upload(vendor, COUNT, first), COUNT * sizeof *memory);
    return memory;
}

static void follow(int rank, int size, void *argument)
{
    const vendor_t *vendor = argument;
    tutti_team_t *team = join_beside_device(vendor, rank, NULL, 0);
    void *stream = vendor->stream_create();
    tutti_call_t call = sum_of(fill_late(vendor, stream, rank), COUNT);

    call.stream = stream;
    EXPECT_OK(tutti_call(team, &call));
    sum_expect(vendor, call.dst, COUNT, size);

    /* Pinned memory is the host's, but a stream that is named may still be filling it. */
    call = sum_of(vendor->allocate(TUTTI_RESIDENCE_PINNED, COUNT * sizeof(int32_t)), COUNT);
    call.stream = stream;
    vendor->copy(stream, call.dst, ramp_upload(vendor, COUNT, rank), COUNT * sizeof(int32_t));
    EXPECT_OK(tutti_call(team, &call));
    vendor->synchronise(stream);
    sum_expect(vendor, call.dst, COUNT, size);

    /* A receive that ran first would be overwritten. */
    call = sum_of(fill_late(vendor, stream, 100 * rank), COUNT);
    call.stream = stream;
    call.collective = rank == 1 ? TUTTI_SEND : TUTTI_RECV;
    call.root = !rank;
    EXPECT_OK(tutti_call(team, &call));
    vendor->synchronise(stream);
    ramp_expect(vendor, call.dst, COUNT, 100, 1);
    EXPECT_OK(tutti_finalize());
    vendor->stream_destroy(stream);
}

DEVICE_TEST(streams, calls_wait_for_the_work_before_them)
{
    run_ranks(2, follow, (void *)vendor);
    run_ranks(2, follow, (void *)vendor, OVER_WIRE);
}

static void synchronise(int rank, int size, void *argument)
{
    const vendor_t *vendor = argument;
    tutti_team_t *team = join_on_device(vendor, rank, NULL);
    void *stream = vendor->stream_create();
    tutti_request_t *requests[4];
    tutti_call_t calls[4];

    for (int i = 0; i < 4; i++) {
        calls[i] = sum_of(fill_late(vendor, stream, rank), COUNT);
        calls[i].stream = stream;
        EXPECT_OK(tutti_post(team, &calls[i], &requests[i]));
    }
    EXPECT_OK(tutti_team_synchronize(team));
    for (int i = 0; i < 4; i++) {
        sum_expect(vendor, calls[i].dst, COUNT, size);
        EXPECT_OK(tutti_request_free(requests[i]));
    }
    EXPECT_OK(tutti_finalize());
    vendor->stream_destroy(stream);
}

DEVICE_TEST(streams, a_team_can_be_synchronised)
{
    run_ranks(1, synchronise, (void *)vendor);
    run_ranks(3, synchronise, (void *)vendor);
}

static void sleep_in_callback(tutti_status_t status, void *begun)
{
    EXPECT_OK(status);
    atomic_store((_Atomic bool *)begun, true);
    usleep(50000);
}

static void synchronize_beside_callback(int rank, int size, void *argument)
{
    const vendor_t *vendor = argument;
    tutti_team_t *team = join_on_device(vendor, rank, STRINGS("progress_thread=y"));
    tutti_call_t call = sum_of(ramp_upload(vendor, COUNT, rank), COUNT);
    tutti_request_t *request;
    _Atomic bool begun = false;

    (void)size;
    call.callback = sleep_in_callback;
    call.context = &begun;
    EXPECT_OK(tutti_post(team, &call, &request));
    while (!begun)
        usleep(100);
    EXPECT_OK(tutti_team_synchronize(team));
    EXPECT_OK(tutti_request_free(request));
    EXPECT_OK(tutti_finalize());
}

DEVICE_TEST(streams, synchronising_outlasts_a_callback_on_another_thread)
{
    run_ranks(2, synchronize_beside_callback, (void *)vendor);
}

static void give_up(int rank, int size, void *argument)
{
    const vendor_t *vendor = argument;
    tutti_team_t *team = join_on_device(vendor, rank, STRINGS("log_level=error"));
    tutti_call_t call = sum_of(ramp_upload(vendor, COUNT, rank), COUNT);

    (void)size;
    call.stream = vendor->stream_create();
    call.timeout = 0.1;
    vendor->controls()->hold(call.stream);
    EXPECT_ERROR(tutti_call(team, &call), TUTTI_ERR_TIMEOUT, "whose device has not run the work");
    EXPECT_OK(tutti_finalize());
    vendor->controls()->let_go();
    vendor->synchronise(call.stream);
    vendor->stream_destroy(call.stream);
}

/* To free device memory is to wait for every stream. */
DEVICE_TEST(streams, one_that_is_stuck_fails_the_call_and_does_not_block_the_destroy)
{
    require_stand_in(vendor);
    run_ranks(1, give_up, (void *)vendor);
}

static void persist(int rank, int size, void *argument)
{
    const vendor_t *vendor = argument;
    tutti_team_t *team = join_on_device(vendor, rank, NULL);
    int32_t *memory = ramp_upload(vendor, COUNT, rank);
    tutti_call_t call = sum_of(memory, COUNT);
    tutti_request_t *request;

    EXPECT_OK(tutti_request_create(team, &call, &request));
    for (int round = 0; round < 3; round++) {
        EXPECT_OK(tutti_request_start(request));
        EXPECT_OK(tutti_request_wait(request));
        sum_expect(vendor, memory, COUNT, size);
        vendor->release(memory);
        EXPECT_ERROR(tutti_request_start(request), TUTTI_ERR_INVALID, "has it been freed?");
        EXPECT(ramp_upload(vendor, COUNT, rank) == memory);
    }
    EXPECT_OK(tutti_request_free(request));
    EXPECT_OK(tutti_finalize());
}

DEVICE_TEST(streams, a_persistent_request_looks_at_its_buffers_at_every_start)
{
    require_stand_in(vendor);
    run_ranks(2, persist, (void *)vendor);
}

static const tutti_mc_t *real_mc;
static bool is_managed;

/* As if the same addresses were now managed memory, and now the host's own. */
static tutti_status_t classify_by_turns(void *context, const void *pointer,
                                        tutti_allocation_t *allocation)
{
    return is_managed ? real_mc->classify(context, pointer, allocation) : TUTTI_OK;
}

static void change_memory(int rank, int size, void *argument)
{
    const vendor_t *vendor = argument;
    tutti_team_t *team = join_on_device(vendor, rank, NULL);
    device_context_t *device = team_of(team)->engine.interpreter.memory->contexts.host.next;
    tutti_mc_t mc = *(real_mc = device->mc);
    buffer_memory_t managed = {vendor, TUTTI_RESIDENCE_MANAGED, TUTTI_RESIDENCE_MANAGED, false};

    mc.classify = classify_by_turns;
    device->mc = &mc;
    for (int i = 0; i < 2 * TUTTI_ALLTOALLV; i++) {
        device_call_t made = device_call_make(
            team, (exercise_t){1 + i / 2, 1001, i % size, i % 4 < 2, 0, (uint32_t)i}, managed);
        tutti_request_t *request;

        is_managed = (i + rank) % 2;
        EXPECT_OK(tutti_request_create(team, &made.call, &request));

        bool was_queued = request->collective.prepared->program.memory.queued;
        is_managed = !is_managed;
        EXPECT_OK(tutti_request_run(request, 30));
        EXPECT(request->collective.prepared->program.memory.queued != was_queued);
        EXPECT_OK(tutti_request_free(request));
        device_call_verify_and_free(&made);
    }
    EXPECT_OK(tutti_finalize());
}

DEVICE_TEST(streams, a_persistent_request_whose_memory_has_changed_takes_another_program)
{
    require_stand_in(vendor);
    run_ranks(3, change_memory, (void *)vendor);
}

static void load_late(int rank, int size, void *argument)
{
    const vendor_t *vendor = argument;
    int32_t *host = scratch_memory(COUNT * sizeof *host);
    tutti_call_t call = sum_of(host, COUNT);

    join_world();
    for (int i = 0; i < 100; i++)
        EXPECT_OK(tutti_call(tutti_world(), &call));
    use_device_for_rank(vendor, rank);
    call = sum_of(ramp_upload(vendor, COUNT, rank), COUNT);
    EXPECT_OK(tutti_call(tutti_world(), &call));
    sum_expect(vendor, call.dst, COUNT, size);
    leave_world();
}

DEVICE_TEST(streams, a_driver_may_be_loaded_after_like_calls_on_the_host)
{
    run_ranks(2, load_late, (void *)vendor);
}
