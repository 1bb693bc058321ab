/* A driver may block in a copy of pageable memory, or between host buffers, so it gets none. */
#include "buffers.h"

static void mix_memories(int rank, int size, void *argument)
{
    static const tutti_residence_t pairs[][2] = {{TUTTI_RESIDENCE_HOST, TUTTI_RESIDENCE_DEVICE},
                                                 {TUTTI_RESIDENCE_DEVICE, TUTTI_RESIDENCE_HOST},
                                                 {TUTTI_RESIDENCE_PINNED, TUTTI_RESIDENCE_PINNED}};
    const vendor_t *vendor = argument;
    tutti_team_t *team = join_on_device(vendor, rank, STRINGS("log_level=error"));

    vendor->controls()->hide(rank == 0 ? 1 : STAND_IN_ISLAND);
    for (int i = 0; i < 9; i++) {
        const tutti_collective_t kinds[] = {TUTTI_ALLREDUCE, TUTTI_ALLGATHER, TUTTI_REDUCE_SCATTER};
        const tutti_residence_t *pair = pairs[i % 3];
        buffer_memory_t where = {vendor, pair[0], pair[1], pair[0] == TUTTI_RESIDENCE_PINNED};
        device_call_t made = device_call_make(
            team, (exercise_t){kinds[i / 3], 700001, i % size, false, 0, (uint32_t)i}, where);
        int64_t before = vendor->controls()->counters().pageable_copies;

        EXPECT_OK(tutti_call(team, &made.call));
        EXPECT_EQUAL(vendor->controls()->counters().pageable_copies, before);
        device_call_verify_and_free(&made);
    }
    EXPECT_OK(tutti_finalize());
}

DEVICE_TEST(pageable, memory_never_reaches_the_driver)
{
    require_stand_in(vendor);
    run_ranks(2, mix_memories, (void *)vendor);
    run_ranks(2, mix_memories, (void *)vendor, OVER_WIRE);
}

static void time_out(int rank, int size, void *argument)
{
    const vendor_t *vendor = argument;
    tutti_team_t *team = join_on_device(vendor, rank, STRINGS("log_level=off"));
    tutti_call_t call = sum_of(ramp_upload(vendor, MIB, rank), MIB);

    (void)size;
    call.dst = scratch_memory(MIB * sizeof(int32_t));
    EXPECT_OK(tutti_call(team, &call));
    call.timeout = 0.2;
    ranks_meet();
    vendor->controls()->hold_all();
    EXPECT_ERROR(tutti_call(team, &call), TUTTI_ERR_TIMEOUT, "whose device has not run the work");
    vendor->controls()->let_go();
    EXPECT_OK(tutti_finalize());
}

DEVICE_TEST(pageable, a_copy_behind_a_spinning_kernel_times_out)
{
    require_stand_in(vendor);
    run_ranks(2, time_out, (void *)vendor);
}
