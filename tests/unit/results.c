/* What reductions give, through whole collectives. */
#include <math.h>

#include "harness/harness.h"

static void known_traps(int rank, int size, void *argument)
{
    uint32_t word = rank ? 0xffffffff : 0;
    int8_t bytes[49];
    unsigned char truths[3] = {0, (unsigned char)(2 * rank), 255};
    float floats[2] = {rank ? NAN : 1, rank ? 1 : NAN};
    int32_t average = rank ? INT32_MAX : 2;

    (void)size;
    (void)argument;
    EXPECT_OK(tutti_allreduce(tutti_world(), &word, &word, 1, TUTTI_UINT32, TUTTI_MIN));
    EXPECT_EQUAL(word, 0);
    memset(bytes, 100, sizeof bytes);
    EXPECT_OK(tutti_allreduce(tutti_world(), bytes, bytes, sizeof bytes, TUTTI_INT8, TUTTI_SUM));
    for (size_t i = 0; i < sizeof bytes; i++)
        EXPECT_EQUAL(bytes[i], -56);
    EXPECT_OK(tutti_allreduce(tutti_world(), truths, truths, 3, TUTTI_BOOL, TUTTI_SUM));
    assert_memory_equal(truths, "\0\1\1", 3);
    EXPECT_OK(tutti_allreduce(tutti_world(), floats, floats, 2, TUTTI_FLOAT32, TUTTI_MAX));
    EXPECT(isnan(floats[0]) && isnan(floats[1]));
    EXPECT_OK(tutti_allreduce(tutti_world(), &average, &average, 1, TUTTI_INT32, TUTTI_AVG));
    EXPECT_EQUAL(average, (INT32_MIN + 1) / 2);
}

TEST(results, integers_wrap_and_nan_spreads)
{
    run_world(2, known_traps);
}

static void lone_average(int rank, int size, void *argument)
{
    float src[1003], dst[1003] = {0};
    unsigned char truth = 7;

    (void)rank;
    (void)size;
    (void)argument;
    for (int i = 0; i < 1003; i++)
        src[i] = 0.1F * (float)(i + 1);
    EXPECT_OK(tutti_allreduce(tutti_world(), src, dst, 1003, TUTTI_FLOAT32, TUTTI_AVG));
    assert_memory_equal(src, dst, sizeof src);
    EXPECT_OK(tutti_allreduce(tutti_world(), &truth, &truth, 1, TUTTI_BOOL, TUTTI_MAX));
    EXPECT_EQUAL(truth, 1);
}

TEST(results, one_rank_gets_its_input_back)
{
    run_world(1, lone_average);
}

/* In bfloat16, 256 + 1 is 256: only a sum that is rounded once gets past it. */
static void round_once(int rank, int size, void *argument)
{
    enum { ONE = 0x3f80, TWO_TO_THE_EIGHTH = 0x4380 };

    (void)argument;
    for (size_t count = 1; count < 3000000; count *= 11) {
        uint16_t *data = scratch_memory(count * sizeof *data);

        for (size_t i = 0; i < count; i++)
            data[i] = (size_t)rank == i % (size_t)size ? TWO_TO_THE_EIGHTH : ONE;
        EXPECT_OK(tutti_allreduce(tutti_world(), data, data, count, TUTTI_BFLOAT16, TUTTI_SUM));
        for (size_t i = 0; i < count; i++)
            EXPECT_EQUAL(data[i], TWO_TO_THE_EIGHTH + (size - 1) / 2);
    }
}

TEST(results, small_floats_are_rounded_once)
{
    run_world(9, round_once);
}

static float awkward(int rank, size_t index)
{
    uint32_t mixed = ((uint32_t)index + 1) * 2654435761U * (2 * (uint32_t)rank + 3);

    return ldexpf((float)(mixed >> 8) - 8e6F, (int)(mixed % 19) - 30);
}

static void expect_left_folds(const float *result, size_t first, size_t count, int size)
{
    for (size_t i = 0; i < count; i++) {
        float sum = awkward(0, first + i);

        for (int rank = 1; rank < size; rank++)
            sum += awkward(rank, first + i);
        EXPECT_THAT(result[i] == sum, "element %zu of %zu is %a, not %a", i, count, result[i], sum);
    }
}

static void reproduce(int rank, int size, void *argument)
{
    (void)argument;
    for (size_t count = 1; count < 60000; count = 7 * count + 3) {
        size_t all = count * (size_t)size;
        float *src = scratch_memory(all * sizeof *src), *dst = scratch_memory(all * sizeof *dst);

        for (size_t i = 0; i < all; i++)
            src[i] = awkward(rank, i);
        EXPECT_OK(tutti_allreduce(tutti_world(), src, dst, all, TUTTI_FLOAT32, TUTTI_SUM));
        expect_left_folds(dst, 0, all, size);
        EXPECT_OK(tutti_reduce_scatter(tutti_world(), src, dst, count, TUTTI_FLOAT32, TUTTI_SUM));
        expect_left_folds(dst, count * (size_t)rank, count, size);
        EXPECT_OK(tutti_reduce(tutti_world(), src, dst, all, TUTTI_FLOAT32, TUTTI_SUM, 4));
        expect_left_folds(dst, 0, rank == 4 ? all : 0, size);
    }
}

TEST(results, reproducible_is_the_left_fold_whatever_is_forced)
{
    run_world(6, reproduce,
              .environment = STRINGS("TUTTI_REPRODUCIBLE=y",
                                     "TUTTI_TUNE=allreduce,reduce_scatter:@ring#reduce:@tree"));
}
