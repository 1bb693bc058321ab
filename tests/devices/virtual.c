/* Virtual memory, such as PyTorch's expandable segments, and memory that the driver pools. */
#include "buffers.h"

enum { IN_A_PIECE = VIRTUAL_PIECE / sizeof(int32_t) };

static void fill(const vendor_t *vendor, int32_t *memory, size_t count, int32_t first)
{
    int32_t *ramp = ramp_upload(vendor, count, first);

    device_copy(vendor, memory, ramp, count * sizeof *ramp);
    vendor->release(ramp);
}

static void cross_mappings(int rank, int size, void *argument)
{
    const vendor_t *vendor = argument;
    tutti_team_t *team = join_on_device(vendor, rank, STRINGS("log_level=error"));
    int32_t *start = vendor->map_pieces("xxx.x"), *last = start + 4 * IN_A_PIECE;
    tutti_call_t across = sum_of(start + 5, 2 * IN_A_PIECE), within = sum_of(last, IN_A_PIECE);

    fill(vendor, across.dst, across.count, rank);
    EXPECT_OK(tutti_call(team, &across));
    sum_expect(vendor, across.dst, across.count, size);

    across.count = 3 * IN_A_PIECE;
    EXPECT_ERROR(tutti_call(team, &across), TUTTI_ERR_INVALID, "shorter than the count");
    across.count = 4 * IN_A_PIECE + 1; /* it ends in mapped memory again */
    EXPECT_ERROR(tutti_call(team, &across), TUTTI_ERR_INVALID, "shorter than the count");

    fill(vendor, last, IN_A_PIECE, rank);
    EXPECT_OK(tutti_call(team, &within));
    sum_expect(vendor, last, IN_A_PIECE, size);
    EXPECT_OK(tutti_finalize());
}

DEVICE_TEST(virtual, a_buffer_may_cross_mappings_but_no_hole)
{
    run_ranks(2, cross_mappings, (void *)vendor);
}

static void lack_access(int rank, int size, void *argument)
{
    const vendor_t *vendor = argument;
    tutti_team_t *team = join_on_device(vendor, rank, NULL);
    int32_t *local = ramp_upload(vendor, 8, rank);

    vendor->use(3);
    EXPECT_ERROR(tutti_allreduce(team, vendor->map_pieces("x"), local, 8, TUTTI_INT32, TUTTI_SUM),
                 TUTTI_ERR_INVALID, "cuMemSetAccess");
    EXPECT_OK(tutti_allreduce(team, local, local, 8, TUTTI_INT32, TUTTI_SUM));
    sum_expect(vendor, local, 8, size);
    EXPECT_OK(tutti_finalize());
}

TEST(virtual_cuda, that_of_another_device_needs_more_than_peer_access)
{
    const vendor_t *cuda = vendor_of(TUTTI_MEMORY_CUDA);

    require_devices(cuda, 1);
    require_stand_in(cuda);
    run_ranks(2, lack_access, (void *)cuda);
}
