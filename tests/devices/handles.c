/* Lending by IPC on one host, and the cache of its handles. */
#include "buffers.h"
#include "team/team.h"

enum { COUNT = 300000 };

static void repeat(int rank, int size, void *argument)
{
    const vendor_t *vendor = argument;

    for (int declared = 0; declared < 2; declared++) {
        tutti_team_t *team = join_beside_device(vendor, rank, NULL, 0);

        for (size_t count = 1; count <= COUNT; count *= COUNT) {
            int32_t *src = ramp_upload(vendor, count, rank), *dst = ramp_upload(vendor, count, 0);
            tutti_call_t calls[] = {sum_of(dst, count), sum_of(dst, count)};
            stand_in_counters_t before = {0}, after;
            tutti_ipc_statistics_t cache = {0};

            calls[1].src = src;
            for (int i = 0; i < 8; i++) {
                if (i == 2)
                    before = vendor->controls()->counters(), cache = statistics_of(team);
                calls[i % 2].memory = declared ? vendor->memory : TUTTI_MEMORY_AUTO;
                EXPECT_OK(tutti_call(team, &calls[i % 2]));
            }
            after = vendor->controls()->counters();
            EXPECT(after.launches > before.launches || count == 1);
            EXPECT_EQUAL(after.handles_opened, before.handles_opened);
            EXPECT_EQUAL(after.allocations, before.allocations);
            EXPECT_EQUAL(after.device_synchronisations, before.device_synchronisations);
            EXPECT_EQUAL(after.kernel_host_bytes, before.kernel_host_bytes);
            for (direction_t way = HOST_TO_HOST; way < DEVICE_TO_DEVICE; way++)
                EXPECT_EQUAL(after.copied_bytes[way], before.copied_bytes[way]);
            EXPECT(statistics_of(team).hits > cache.hits);
            EXPECT_EQUAL(statistics_of(team).misses, cache.misses);
            sum_expect(vendor, dst, count, size);
            vendor->release(src);
            vendor->release(dst);
        }
        EXPECT_OK(tutti_finalize());
    }
}

DEVICE_TEST(handles, a_repeated_allreduce_opens_and_allocates_nothing_and_avoids_the_host)
{
    require_stand_in(vendor);
    run_ranks(3, repeat, (void *)vendor);
}

static void fold_in_place(int rank, int size, void *argument)
{
    const vendor_t *vendor = argument;
    tutti_team_t *team = join_on_device(vendor, rank, STRINGS("tune=reduce_scatter:@direct"));
    int32_t *src = ramp_upload(vendor, (size_t)size * COUNT, 0),
            *dst = ramp_upload(vendor, COUNT, 0);
    stand_in_counters_t before = vendor->controls()->counters();

    EXPECT_OK(tutti_reduce_scatter(team, src, dst, COUNT, TUTTI_INT32, TUTTI_SUM));

    stand_in_counters_t after = vendor->controls()->counters();
    assert_memory_equal(after.copies, before.copies, sizeof after.copies);
    EXPECT_EQUAL(after.handles_opened - before.handles_opened, size - 1);
    ramp_expect(vendor, dst, COUNT, size * rank * COUNT, size);
    EXPECT_OK(tutti_finalize());
}

DEVICE_TEST(handles, peers_buffers_are_folded_where_they_lie)
{
    require_stand_in(vendor);
    run_ranks(3, fold_in_place, (void *)vendor);
}

static void reallocate(int rank, int size, void *argument)
{
    const vendor_t *vendor = argument;
    tutti_team_t *team = join_on_device(vendor, rank, NULL);
    const void *address = NULL;

    (void)size;
    for (int round = 0; round < 5; round++) {
        int32_t *memory = ramp_upload(vendor, 1000, rank == 0 ? round : -1);

        EXPECT(real_drivers() || rank > 0 || !address || address == memory);
        address = memory;
        ramp_broadcast(team, vendor, memory, 1000, round);
        vendor->release(memory);
    }
    EXPECT_EQUAL(statistics_of(team).entries, rank);
    EXPECT_EQUAL(statistics_of(team).invalidations, 4 * rank);
    EXPECT_OK(tutti_finalize());
}

DEVICE_TEST(handles, an_address_that_is_used_again_is_mapped_again)
{
    run_ranks(2, reallocate, (void *)vendor);
}

static void free_for_good(int rank, int size, void *argument)
{
    const vendor_t *vendor = argument;
    tutti_team_t *team = join_on_device(vendor, rank, NULL);
    int32_t *buffers[30];

    (void)size;
    for (int i = 0; i < 30; i++)
        ramp_broadcast(team, vendor, buffers[i] = ramp_upload(vendor, 1000, i), 1000, i);
    EXPECT_EQUAL(statistics_of(team).entries, 30 * rank);
    ranks_meet();
    for (int i = 1; i < 30; i++)
        vendor->release(buffers[i]);
    for (int call = 0; call < 30; call++)
        ramp_broadcast(team, vendor, buffers[0], 1000, 0);
    EXPECT_EQUAL(statistics_of(team).entries, rank);
    EXPECT_EQUAL(statistics_of(team).evictions, 0);
    EXPECT_OK(tutti_finalize());
}

DEVICE_TEST(handles, peers_hear_of_freed_memory_and_unmap_it)
{
    run_ranks(2, free_for_good, (void *)vendor);
}

static void stay_within(int rank, int size, void *argument)
{
    const vendor_t *vendor = argument;
    static const char *const bounds[] = {"ipc_cache_entries=2", "ipc_cache_size=4MiB",
                                         "ipc_cache_size=0"};

    for (size_t bound = 0; bound < 3; bound++) {
        tutti_team_t *team =
            join_on_device(vendor, rank, STRINGS(bounds[bound], "tune=allreduce:@two_shot"));
        int32_t *buffers[4];

        /* Each call needs more handles at once than the cache may keep. */
        for (int i = 0; i < 4; i++) {
            tutti_call_t call = sum_of(buffers[i] = ramp_upload(vendor, MIB / 2, rank), MIB / 2);

            EXPECT_OK(tutti_call(team, &call));
            sum_expect(vendor, buffers[i], MIB / 2, size);
            EXPECT_EQUAL(statistics_of(team).entries, bound < 2 ? 2 : 0);
            EXPECT_EQUAL(statistics_of(team).bytes, bound < 2 ? 4 * MIB : 0);
        }
        EXPECT_EQUAL(statistics_of(team).misses, 4 * (size - 1));
        EXPECT_EQUAL(statistics_of(team).evictions, 4 * (size - 1) - (bound < 2 ? 2 : 0));
        EXPECT_OK(tutti_finalize());
        for (int i = 0; i < 4; i++)
            vendor->release(buffers[i]);
    }
}

DEVICE_TEST(handles, the_cache_keeps_its_bounds_but_never_evicts_what_is_in_use)
{
    run_ranks(4, stay_within, (void *)vendor);
}

static void span_islands(int rank, int size, void *argument)
{
    const vendor_t *vendor = argument;

    vendor->use(rank * STAND_IN_ISLAND);
    join_world();
    for (int i = 0; i < 2 * COLLECTIVE_KINDS; i++)
        exercise_at(tutti_world(),
                    (exercise_t){nth_collective(i / 2), 40001, i % size, i % 2, 0, (uint32_t)i},
                    on_device(vendor, i % 3 == 0));
    EXPECT_EQUAL(vendor->controls()->counters().handles_opened, 0);
    leave_world();
}

DEVICE_TEST(handles, devices_that_do_not_reach_each_other_go_by_way_of_the_host)
{
    require_stand_in(vendor);
    run_ranks(2, span_islands, (void *)vendor);
}

static int refusals;

static tutti_status_t refuse(void *context, const tutti_allocation_t *allocation,
                             tutti_ipc_handle_t *handle)
{
    (void)context;
    (void)allocation;
    (void)handle;
    refusals++;
    return tutti_fail(TUTTI_ERR_UNSUPPORTED, "this driver has no IPC");
}

static void lack_ipc(int rank, int size, void *argument)
{
    const vendor_t *vendor = argument;
    tutti_team_t *team = join_on_device(vendor, rank, NULL);
    device_context_t *device = team_of(team)->engine.interpreter.memory->contexts.host.next;
    tutti_mc_t refusing = *device->mc;
    int32_t *memory = ramp_upload(vendor, 1000, rank);

    refusing.export_memory = refuse;
    device->mc = &refusing;
    for (int i = 0; i < 3; i++)
        ramp_broadcast(team, vendor, memory, 1000, 0);
    EXPECT_EQUAL(refusals, rank == 0);
    exercise_at(team, (exercise_t){TUTTI_ALLREDUCE, 40001, size - 1, true, 0, 0},
                on_device(vendor, false));
    EXPECT_OK(tutti_finalize());
}

DEVICE_TEST(handles, memory_that_a_driver_will_not_export_goes_by_way_of_the_host)
{
    run_ranks(2, lack_ipc, (void *)vendor);
}

/* Rank 1 has queued its copy from the root's buffer, and its device has yet to run that. */
static void read_late(int rank, int size, void *argument)
{
    const vendor_t *vendor = argument;
    tutti_team_t *team = join_on_device(vendor, rank, NULL);
    tutti_call_t call = sum_of(ramp_upload(vendor, 1000, rank), 1000);
    tutti_request_t *request;

    (void)size;
    call.collective = TUTTI_BCAST;
    EXPECT_OK(tutti_call(team, &call));
    if (rank == 1)
        vendor->controls()->hold_all();
    EXPECT_OK(tutti_post(team, &call, &request));
    for (int turn = 0; turn < 3; turn++) {
        for (int i = 0; i < 20; i++)
            EXPECT_STATUS(tutti_request_test(request), TUTTI_IN_PROGRESS);
        ranks_meet();
    }
    vendor->controls()->let_go();
    EXPECT_OK(tutti_request_wait(request));
    EXPECT_OK(tutti_request_free(request));
    EXPECT_OK(tutti_finalize());
}

DEVICE_TEST(handles, a_buffer_stays_lent_until_the_readers_device_has_read_it)
{
    require_stand_in(vendor);
    run_ranks(2, read_late, (void *)vendor);
}

static void change_destinations(int rank, int size, void *argument)
{
    const vendor_t *vendor = argument;
    tutti_team_t *team = join_on_device(vendor, rank, NULL);
    buffer_memory_t where = on_device(vendor, false);

    (void)size;
    for (int turn = 0; turn < 3; turn++) {
        bool managed = turn == 1;
        tutti_request_t *request;

        where.dst = managed ? TUTTI_RESIDENCE_MANAGED : TUTTI_RESIDENCE_DEVICE;

        device_call_t made =
            device_call_make(team, (exercise_t){TUTTI_ALLGATHERV, 3000, .seed = 1}, where);
        EXPECT_OK(tutti_post(team, &made.call, &request));
        EXPECT_OK(tutti_request_wait(request));
        EXPECT_EQUAL(request->collective.prepared->program.memory.mappable >> BASE_DST, !managed);
        EXPECT_OK(tutti_request_free(request));
        device_call_verify_and_free(&made);
    }
    EXPECT_OK(tutti_finalize());
}

/* The counts are the same, so only the memory tells the two programs apart. */
DEVICE_TEST(handles, a_v_form_has_another_program_for_a_dst_that_peers_cannot_map)
{
    require_stand_in(vendor);
    run_ranks(2, change_destinations, (void *)vendor);
}
