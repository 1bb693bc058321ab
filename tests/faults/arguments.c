/* A bad argument gets a clear error, and changes nothing. */
#include <math.h>

#include "harness/exercise.h"

#define REFUSED(call, part) EXPECT_ERROR(call, TUTTI_ERR_INVALID, part)

static int data[64];

/* The same calls succeed first where they can, so that the cache must refuse them too. */
static void warm_up(tutti_team_t *team)
{
    EXPECT_OK(tutti_allreduce(team, data, data + 8, 8, TUTTI_INT32, TUTTI_SUM));
    EXPECT_OK(tutti_allreduce(team, data, data, 8, TUTTI_INT32, TUTTI_SUM));
    EXPECT_OK(tutti_allgather(team, data + 16, data, 4, TUTTI_INT32));
    EXPECT_OK(tutti_bcast(team, data, 1, TUTTI_INT32, 0));
}

static void bad_values(tutti_team_t *team)
{
    REFUSED(tutti_allreduce(team, data, data, 8, (tutti_dtype_t)22, TUTTI_SUM),
            "22 is no datatype");
    REFUSED(tutti_allgather(team, data, data + 8, 1, (tutti_dtype_t)-1), "-1 is no datatype");
    REFUSED(tutti_allreduce(team, data, data, 8, (tutti_dtype_t)(TUTTI_INT32 + 32), TUTTI_SUM),
            "no datatype");
    REFUSED(tutti_allreduce(team, data, data, 8, TUTTI_INT32, (tutti_op_t)13), "13 is no op");
    REFUSED(tutti_allreduce(team, data, data, 1, TUTTI_FLOAT32, TUTTI_BAND),
            "band does not fit the datatype float32");
    REFUSED(tutti_reduce(team, data, data, 0, TUTTI_COMPLEX64, TUTTI_MIN, 0), "does not fit");
    REFUSED(tutti_bcast(team, data, 1, TUTTI_INT32, 2), "root 2 is out of range for a team of 2");
    REFUSED(tutti_gather(team, data, data + 8, 1, TUTTI_INT32, -1), "root -1");
    REFUSED(tutti_send(team, data, 1, TUTTI_INT32, TUTTI_ANY_PEER, 0), "peer -1");
    REFUSED(tutti_recv(team, data, 1, TUTTI_INT32, -2, 0), "peer -2");
    REFUSED(tutti_recv(team, data, 1, TUTTI_INT32, 1, -1), "tag -1");
    REFUSED(tutti_allreduce(team, data, data, SIZE_MAX / 4 + 2, TUTTI_INT32, TUTTI_SUM),
            "overflows");
    REFUSED(tutti_alltoall(team, data, data, SIZE_MAX / 2 + 1, TUTTI_INT8), "overflows");
    REFUSED(tutti_send(team, data, SIZE_MAX, TUTTI_INT8, 1, 0), "overflows");
}

static void bad_pointers(tutti_team_t *team)
{
    REFUSED(tutti_allreduce(team, NULL, data, 8, TUTTI_INT32, TUTTI_SUM), "src is NULL");
    REFUSED(tutti_allreduce(team, data, NULL, 8, TUTTI_INT32, TUTTI_SUM), "dst is NULL");
    REFUSED(tutti_allreduce(team, NULL, NULL, 8, TUTTI_INT32, TUTTI_SUM), "is NULL");
    REFUSED(tutti_bcast(team, NULL, 1, TUTTI_INT32, 0), "the buffer is NULL");
    REFUSED(tutti_allreduce(team, data, data + 7, 8, TUTTI_INT32, TUTTI_SUM), "overlap");
    REFUSED(tutti_allreduce(team, (char *)data + 31, data, 8, TUTTI_INT32, TUTTI_SUM), "overlap");
    REFUSED(tutti_allgather(team, data + 4, data, 4, TUTTI_INT32), "overlap");
    REFUSED(tutti_reduce_scatter(team, data, data + 1, 4, TUTTI_INT32, TUTTI_SUM), "overlap");
    REFUSED(tutti_alltoall(team, data, data + 4, 4, TUTTI_INT32), "overlap");
}

static void bad_arrays(tutti_team_t *team)
{
    const size_t twos[] = {2, 2}, apart[] = {0, 4}, close[] = {0, 1}, huge[] = {2, SIZE_MAX - 1};

    REFUSED(tutti_allgatherv(team, data + 9, data, NULL, apart, TUTTI_INT32), "NULL");
    REFUSED(tutti_allgatherv(team, data + 9, data, twos, NULL, TUTTI_INT32), "NULL");
    REFUSED(tutti_allgatherv(team, data + 9, data, twos, close, TUTTI_INT32),
            "blocks of dst overlap");
    REFUSED(tutti_allgatherv(team, data + 3, data, twos, apart, TUTTI_INT32),
            "src and dst overlap");
    REFUSED(tutti_allgatherv(team, data + 9, data, twos, huge, TUTTI_INT32), "overflows");
    REFUSED(tutti_reduce_scatterv(team, data, data + 9, huge, TUTTI_INT8, TUTTI_SUM), "overflows");
    REFUSED(tutti_alltoallv(team, data, twos, apart, data + 1, twos, apart, TUTTI_INT32),
            "overlap");
    REFUSED(tutti_alltoallv(team, data, twos, close, data, twos, apart, TUTTI_INT32), "overlap");
    REFUSED(tutti_alltoallv(team, data, twos, apart, data + 9, close, apart, TUTTI_INT32),
            "sends itself 2 elements, but receives 0");

    tutti_call_t call = {sizeof call, TUTTI_ALLGATHER, TUTTI_INT32,         .src = data + 9,
                         .dst = data, .count = 2,      .dst_offsets = close};
    REFUSED(tutti_call(team, &call), "blocks of dst overlap");
    call.dst_offsets = huge;
    REFUSED(tutti_call(team, &call), "overflows");
    call = (tutti_call_t){sizeof call,
                          TUTTI_REDUCE_SCATTER,
                          TUTTI_INT32,
                          .src = data,
                          .dst = data + tutti_team_rank(team),
                          .count = 2,
                          .src_offsets = close};
    REFUSED(tutti_call(team, &call), "src and dst overlap");
}

static void bad_descriptors(tutti_team_t *team)
{
    tutti_call_t call = {.size = sizeof call};
    tutti_request_t *request;

    REFUSED(tutti_call(team, NULL), "NULL");
    REFUSED(tutti_call(team, &(tutti_call_t){0}), "size");
    REFUSED(tutti_call(team, &(tutti_call_t){sizeof call, .collective = 32}), "no collective");
    REFUSED(tutti_call(team, &(tutti_call_t){sizeof call, .memory = 9}), "no memory type");
    REFUSED(tutti_call(team, &(tutti_call_t){sizeof call, .timeout = -1}), "timeout");
    REFUSED(tutti_post(team, &(tutti_call_t){sizeof call, .timeout = NAN}, &request), "timeout");
    REFUSED(tutti_post(team, &call, NULL), "NULL");
    REFUSED(tutti_call(team, &(tutti_call_t){.size = sizeof call + 8}), "rebuild");
    REFUSED(tutti_post(team, &(tutti_call_t){.size = sizeof call - 8}, &request), "rebuild");
    REFUSED(tutti_team_ipc_statistics(team, &(tutti_ipc_statistics_t){.size = 8}), "rebuild");
}

static void err_on_one_rank(int rank, int size, void *argument)
{
    int before[64];

    (void)size;
    (void)argument;
    for (int pass = 0; pass < 2; pass++) {
        memcpy(before, data, sizeof data);
        if (rank == 0) {
            bad_values(tutti_world());
            bad_pointers(tutti_world());
            bad_arrays(tutti_world());
            bad_descriptors(tutti_world());
        }
        assert_memory_equal(before, data, sizeof data);
        exercise_all(tutti_world(), 10);
        data[0] = 5;
        warm_up(tutti_world());
    }
}

TEST(arguments, bad_ones_are_refused_and_the_team_goes_on)
{
    run_world(2, err_on_one_rank);
}

static void odd_but_right(int rank, int size, void *argument)
{
    const size_t counts[] = {1, 2, 3}, offsets[] = {10, 5, 0};
    const size_t ones[] = {1, 1, 1}, even[] = {0, 2, 4}, odd[] = {1, 3, 5}, same[] = {7, 7, 7};
    const size_t lone[] = {0, 1, 0}, wild[] = {SIZE_MAX, 0, SIZE_MAX};
    tutti_team_t *team = tutti_world();
    int gathered[12];

    (void)size;
    (void)argument;
    for (size_t i = 0; i < 12; i++)
        gathered[i] = i - offsets[rank] < counts[rank] ? rank : -1;
    EXPECT_OK(
        tutti_allgatherv(team, gathered + offsets[rank], gathered, counts, offsets, TUTTI_INT32));
    assert_memory_equal(gathered, ((int[]){2, 2, 2, -1, -1, 1, 1, -1, -1, -1, 0, -1}),
                        sizeof gathered);

    for (int i = 0; i < 8; i++)
        data[i] = 10 * rank + i;
    EXPECT_OK(tutti_alltoallv(team, data, ones, even, data, ones, odd, TUTTI_INT32));
    EXPECT(data[1] == 2 * rank && data[5] == 20 + 2 * rank && data[4] == 10 * rank + 4);
    EXPECT_OK(tutti_alltoallv(team, data, ones, same, data, ones, even, TUTTI_INT32));
    EXPECT(data[0] == 7 && data[2] == 17 && data[4] == 27);

    EXPECT_OK(tutti_allgatherv(team, rank == 1 ? &rank : NULL, data, lone, wild, TUTTI_INT32));
    EXPECT_EQUAL(data[0], 1);
    EXPECT_OK(tutti_reduce(team, &rank, rank == 0 ? data : NULL, 1, TUTTI_INT32, TUTTI_SUM, 0));
    EXPECT_EQUAL(data[0], rank == 0 ? 3 : 1);
    EXPECT_OK(tutti_allreduce(team, NULL, NULL, 0, TUTTI_INT32, TUTTI_SUM));
}

TEST(arguments, gaps_interleaved_blocks_and_unused_buffers_are_fine)
{
    run_world(3, odd_but_right);
}
