/* Send and recv between any two kinds of memory. */
#include "buffers.h"
#include "memory/pieces.h"

#define PIECE (MESSAGE_PIECE_BYTES / sizeof(int32_t))

static const size_t counts[] = {2 * PIECE + 5, 0, 1, PIECE, 1000, PIECE - 1};
enum { MESSAGES = COUNT_OF(counts) };

static int32_t *buffer_for(const vendor_t *vendor, bool device, size_t count, int32_t first)
{
    int32_t *memory = device ? ramp_upload(vendor, count, first) : scratch_memory(4 * count + 4);

    for (size_t i = 0; !device && i < count; i++)
        memory[i] = first + (int32_t)i;
    return memory;
}

/* All are in flight at once, with one tag, and each end changes its kind of memory as it goes. */
static void exchange(int rank, int size, void *argument)
{
    const vendor_t *vendor = argument;
    tutti_team_t *team = join_beside_device(vendor, rank, NULL, 0);
    tutti_request_t *requests[MESSAGES];
    int32_t *buffers[MESSAGES];

    (void)size;
    for (int i = 0; i < MESSAGES; i++) {
        size_t capacity = counts[i] + (size_t)rank * (size_t)i;
        tutti_call_t call =
            sum_of(buffers[i] = buffer_for(vendor, (i + 3 * rank) % 5 != 1 && (rank || i != 2),
                                           capacity, rank ? -9 : i),
                   capacity);

        call.collective = rank ? TUTTI_RECV : TUTTI_SEND;
        call.root = rank && i % 2 ? TUTTI_ANY_PEER : !rank;
        EXPECT_OK(tutti_post(team, &call, &requests[i]));
    }
    EXPECT_OK(tutti_team_synchronize(team));
    for (int i = 0; i < MESSAGES; i++) {
        size_t count = counts[i];

        if (rank == 1)
            EXPECT_OK(tutti_request_received(requests[i], NULL, &count));
        EXPECT_EQUAL(count, counts[i]);
        ramp_expect(vendor, buffers[i], count, i, 1);
        ramp_expect(vendor, buffers[i] + count, (size_t)rank * (size_t)i, (int32_t)count - 9, 1);
        EXPECT_OK(tutti_request_free(requests[i]));
    }
    EXPECT_OK(tutti_finalize());
}

DEVICE_TEST(messages, keep_their_order_whatever_their_length_and_memory)
{
    run_ranks(2, exchange, (void *)vendor);
    if (vendor->memory == TUTTI_MEMORY_CUDA && !real_drivers())
        run_ranks(2, exchange, (void *)vendor, OVER_CARD);
}

static void send_much(int rank, int size, void *argument)
{
    const vendor_t *vendor = argument;
    tutti_team_t *team = join_on_device(vendor, rank, NULL);
    int32_t *memory = ramp_upload(vendor, 10 * MIB, rank);

    (void)size;
    vendor->controls()->reset_peaks();
    EXPECT_OK(rank ? tutti_recv(team, memory, 10 * MIB, TUTTI_INT32, 0, 3)
                   : tutti_send(team, memory, 10 * MIB, TUTTI_INT32, 1, 3));
    EXPECT(vendor->controls()->counters().peak_pinned_bytes <= (int64_t)(16 * MIB));
    ramp_expect(vendor, memory, 10 * MIB, 0, 1);

    EXPECT_OK(tutti_send(team, memory + 1, 2 * PIECE, TUTTI_INT32, rank, 0));
    EXPECT_OK(tutti_recv(team, memory, 2 * PIECE, TUTTI_INT32, rank, 0));
    ramp_expect(vendor, memory, 2 * PIECE, 1, 1);
    EXPECT_OK(tutti_finalize());
}

DEVICE_TEST(messages, of_any_length_are_staged_in_little_memory)
{
    require_stand_in(vendor);
    run_ranks(2, send_much, (void *)vendor, OVER_WIRE);
}

/* The receives are posted in the other order, beside a collective that needs the same buffers. */
static void send_many(int rank, int size, void *argument)
{
    enum { MANY = 24 };
    const vendor_t *vendor = argument;
    tutti_team_t *team = join_on_device(vendor, rank, NULL);
    tutti_request_t *requests[MANY];
    int32_t *buffers[MANY], *on_host = scratch_memory(MIB * sizeof *on_host);

    for (int i = 0; i < MANY; i++)
        buffers[i] = ramp_upload(vendor, PIECE + 9, rank ? -1 : i);

    int32_t *summed = ramp_upload(vendor, MIB, rank);
    stand_in_counters_t before = vendor->controls()->counters();
    for (int i = 0; i < MANY; i++) {
        int tag = rank ? MANY - 1 - i : i;
        tutti_call_t call = sum_of(buffers[tag], PIECE + 9);

        call.collective = rank ? TUTTI_RECV : TUTTI_SEND;
        call.root = !rank;
        call.tag = tag;
        EXPECT_OK(tutti_post(team, &call, &requests[i]));
    }
    EXPECT_OK(tutti_allreduce(team, summed, on_host, MIB, TUTTI_INT32, TUTTI_SUM));
    EXPECT_OK(tutti_team_synchronize(team));

    stand_in_counters_t after = vendor->controls()->counters();
    /* The pool rounds up by a quarter, and the collective has 18 MiB of its own. */
    EXPECT(after.peak_pinned_bytes <= (int64_t)(MOST_PINNED_FOR_PIECES / 4 * 5 + 18 * MIB));
    EXPECT_EQUAL(after.pageable_copies, before.pageable_copies);
    sum_expect(vendor, on_host, MIB, size);
    for (int i = 0; i < MANY; i++) {
        ramp_expect(vendor, buffers[i], PIECE + 9, i, 1);
        EXPECT_OK(tutti_request_free(requests[i]));
    }
    EXPECT_OK(tutti_finalize());
}

DEVICE_TEST(messages, in_any_number_take_bounded_pinned_memory)
{
    require_stand_in(vendor);
    run_ranks(2, send_many, (void *)vendor);
    run_ranks(2, send_many, (void *)vendor, OVER_WIRE);
}
