/* Device memory over a network: staged through pinned memory, or reached directly. */
#include "buffers.h"
#include "team/team.h"

static const vendor_t *watched;
static tutti_tl_t network;
static size_t bytes_posted;
static int receives, receives_during_copies;

static void count_send(void *context, tutti_transfer_t *transfer)
{
    bytes_posted += transfer->bytes;
    network.send(context, transfer);
}

static void count_recv(void *context, tutti_transfer_t *transfer)
{
    receives++;
    receives_during_copies += watched->controls()->counters().queued > 0;
    network.recv(context, transfer);
}

static void watch_network(tutti_team_t *team, const vendor_t *vendor)
{
    static tutti_tl_t counting;
    route_t *route =
        &team_of(team)->info.routes.routes[team_of(team)->target.route_of[!tutti_team_rank(team)]];

    watched = vendor;
    counting = network = *route->tl;
    counting.send = count_send;
    counting.recv = count_recv;
    route->tl = &counting;
}

static int64_t copied_out(const vendor_t *vendor)
{
    return vendor->controls()->counters().copied_bytes[DEVICE_TO_HOST];
}

/* Rank 1 enters only once rank 0, whose first messages are thus still on the wire, has copied more
 * than those. */
static void overlap(tutti_team_t *team, const vendor_t *vendor, tutti_collective_t collective)
{
    int rank = tutti_team_rank(team);
    device_call_t made = device_call_make(team, (exercise_t){collective, 6 * MIB, 0, false, 0, 0},
                                          on_device(vendor, true));
    int64_t before = copied_out(vendor), deadline = tutti_now() + INT64_C(20000000000);
    tutti_request_t *request;

    if (rank == 1)
        ranks_meet();
    bytes_posted = 0;
    receives = receives_during_copies = 0;
    EXPECT_OK(tutti_post(team, &made.call, &request));
    if (rank == 0) {
        size_t first = 0;

        while (first == 0 || copied_out(vendor) - before <= (int64_t)first) {
            EXPECT_THAT(tutti_now() < deadline, "%s copied nothing while it waited for the network",
                        tutti_collective_name(collective));
            EXPECT_STATUS(tutti_request_test(request), TUTTI_IN_PROGRESS);
            first = first ? first : bytes_posted;
        }
        ranks_meet();
    }
    EXPECT_OK(tutti_request_wait(request));
    EXPECT_OK(tutti_request_free(request));
    if (collective == TUTTI_BCAST && rank == 1)
        EXPECT(receives > 2 && receives_during_copies > 0);
    device_call_verify_and_free(&made);
}

static void stage(int rank, int size, void *argument)
{
    const vendor_t *vendor = argument;
    tutti_team_t *team =
        join_on_device(vendor, rank, STRINGS("tune=allreduce:@one_shot#allgather,bcast:@direct"));

    (void)size;
    watch_network(team, vendor);
    overlap(team, vendor, TUTTI_ALLREDUCE);
    overlap(team, vendor, TUTTI_ALLGATHER);
    overlap(team, vendor, TUTTI_BCAST);
    EXPECT_OK(tutti_finalize());
}

DEVICE_TEST(staging, overlaps_its_copies_with_the_network)
{
    require_stand_in(vendor);
    run_ranks(2, stage, (void *)vendor, OVER_WIRE);
}

static void stay_small(int rank, int size, void *argument)
{
    const vendor_t *vendor = argument;
    tutti_team_t *team = join_on_device(vendor, rank, NULL);
    int32_t *memory = ramp_upload(vendor, 10 * MIB, rank);
    tutti_call_t call = sum_of(memory, 10 * MIB);

    vendor->controls()->reset_peaks();
    EXPECT_OK(tutti_call(team, &call));
    sum_expect(vendor, memory, 10 * MIB, size);

    stand_in_counters_t before = vendor->controls()->counters();
    EXPECT_OK(tutti_call(team, &call));

    stand_in_counters_t after = vendor->controls()->counters();
    EXPECT_EQUAL(after.allocations, before.allocations);
    EXPECT_EQUAL(after.pageable_copies, before.pageable_copies);
    EXPECT_EQUAL(after.device_synchronisations, before.device_synchronisations);

    /* Calls of other shapes and sizes must not add their workspaces to the first one's. */
    for (size_t count = 1000; count < 4 * MIB; count *= 3) {
        EXPECT_OK(tutti_bcast(team, memory, count, TUTTI_INT32, 0));
        EXPECT_OK(tutti_alltoall(team, memory, memory, count, TUTTI_INT32));
        EXPECT_OK(tutti_allgather(team, memory + rank * count, memory, count, TUTTI_INT32));
    }
    after = vendor->controls()->counters();
    EXPECT(after.peak_pinned_bytes > 0 && after.peak_pinned_bytes <= (int64_t)(16 * MIB));
    EXPECT_OK(tutti_finalize());
}

DEVICE_TEST(staging, takes_16_mib_at_most_and_allocates_once)
{
    require_stand_in(vendor);
    run_ranks(2, stay_small, (void *)vendor, OVER_WIRE);
}

static void reach(int rank, int size, void *argument)
{
    const vendor_t *vendor = argument;
    tutti_team_t *team = join_beside_device(vendor, rank, STRINGS("scratch_size=256k"), 0);

    for (int i = 0; i < 2 * COLLECTIVE_KINDS; i++)
        exercise_at(team,
                    (exercise_t){nth_collective(i / 2), 40001, i % size, i % 2, 0, (uint32_t)i},
                    on_device(vendor, i % 3 == 0));
    EXPECT_EQUAL(vendor->controls()->counters().peak_pinned_bytes, 0);
    EXPECT_OK(tutti_finalize());
}

TEST(staging, is_left_out_where_the_transport_reaches_the_device)
{
    const vendor_t *vendor = vendor_of(TUTTI_MEMORY_CUDA);

    require_devices(vendor, 1);
    require_stand_in(vendor);
    run_ranks(3, reach, (void *)vendor, OVER_CARD);
}
