/* What every executor must do. */
#include "loader/setup.h"
#include "trial.h"

#include <fenv.h>
#include <limits.h>
#include <math.h>

#ifdef __x86_64__
#include <xmmintrin.h>
#endif

#define FOR_EACH_REDUCTION(dtype, op)                                                              \
    for (tutti_dtype_t dtype = 0; tutti_dtype_name(dtype); dtype++)                                \
        for (tutti_op_t op = 0; tutti_op_name(op); op++)                                           \
            if (tutti_op_fits(op, dtype))

/* An odd count, long enough for a head, whole blocks, single vectors and a tail. */
static size_t long_count(tutti_dtype_t dtype)
{
    return 720 / tutti_dtype_size(dtype) | 1;
}

/* ---- Against the reference ---- */

EC_TEST(has_kernels_for_just_the_ops_that_fit)
{
    for (int dtype = -1; dtype <= TUTTI_FLOAT64_INT32 + 1; dtype++)
        for (int op = -1; op <= TUTTI_MAXLOC + 1; op++) {
            bool has = subject->ec->kernel(subject->ec_context, dtype, op) != NULL;
            bool may_lack = subject->ec->memory != TUTTI_MEMORY_HOST;

            EXPECT_THAT(tutti_op_fits(op, dtype) ? has || may_lack : !has, "datatype %d with op %d",
                        dtype, op);
        }
}

EC_TEST(folds_every_datatype_and_op_at_any_length_and_alignment)
{
    FOR_EACH_REDUCTION (dtype, op)
        for (size_t count = 1; count <= long_count(dtype); count += count < 34 ? 1 : count / 8)
            TRY(dtype, op, 2, .divisor = 2, .count = count, .second_output = count % 2 * APART,
                .alignment = next_random() % 2 ? 1 : tutti_dtype_size(dtype));
}

EC_TEST(folds_any_number_of_inputs_from_the_left)
{
    FOR_EACH_REDUCTION (dtype, op)
        for (int inputs = 1; inputs <= 9; inputs += inputs < 5 ? 1 : 4) {
            TRY(dtype, op, inputs, .divisor = inputs, .count = 1);
            TRY(dtype, op, inputs, .divisor = inputs, .count = long_count(dtype));
        }
    TRY(TUTTI_INT32, TUTTI_AVG, 3000, .divisor = 3000, .count = 101, .output = ON_INPUT(2999));
}

EC_TEST(either_output_may_be_any_input)
{
    FOR_EACH_REDUCTION (dtype, op)
        for (int input = 0; input < 3; input++) {
            size_t count = 1 + next_random() % long_count(dtype), size = tutti_dtype_size(dtype);

            TRY(dtype, op, 3, 3, count, .output = ON_INPUT(input), .alignment = size);
            TRY(dtype, op, 3, 3, count, .second_output = ON_INPUT(input), .alignment = size);
            TRY(dtype, op, 1 + input, 3, 3, .output = ON_INPUT(input), .second_output = APART);
        }
}

EC_TEST(streaming_changes_no_result)
{
    FOR_EACH_REDUCTION (dtype, op)
        for (size_t alignment = 1; alignment <= 64; alignment *= 4)
            TRY(dtype, op, 2, 2, long_count(dtype), .alignment = alignment,
                .output = next_random() % 2 ? APART : ON_INPUT(0),
                .second_output = next_random() % 2 * APART, .hints = TUTTI_COPY_STREAMING);
}

EC_TEST(average_divides_by_any_divisor_once)
{
    static const int divisors[] = {0, 1, 3, 7, 128, 255, 256, 65536, 131071, INT_MAX};

    FOR_EACH_REDUCTION (dtype, op)
        for (size_t i = 0; op == TUTTI_AVG && i < sizeof divisors / sizeof *divisors; i++)
            TRY(dtype, op, 1 + i % 3, divisors[i], long_count(dtype));
}

HOST_EC_TEST(folds_touch_nothing_past_their_ends)
{
    size_t page_bytes;
    char *page = fenced_page(&page_bytes);

    FOR_EACH_REDUCTION (dtype, op) {
        tutti_kernel_fn kernel = subject->ec->kernel(subject->ec_context, dtype, op);

        for (size_t bytes = tutti_dtype_size(dtype); bytes < 300;
             bytes += tutti_dtype_size(dtype)) {
            char *last = page + page_bytes - bytes;
            tutti_fold_t fold = {(const void *[]){page, last}, 2, 2, bytes, last, page, 0};

            EXPECT_OK(kernel(subject->ec_context, &fold));
        }
        assert_memory_equal(page, scratch_memory(page_bytes), page_bytes);
    }
}

EC_TEST(copies_any_size_at_any_alignment)
{
    check_copies(subject);
}

/* Random bits, and enough of them that each thread of a stand-in takes several turns. */
DEVICE_EC_TEST(gives_the_bits_of_ec_cpu)
{
    enum { INPUTS = 3, BYTES = 80 << 10 };
    subject_t cpu = open_subject(TUTTI_KIND_EC, "cpu", NULL);
    char *values = scratch_memory(INPUTS * BYTES), *wanted = scratch_memory(BYTES);
    char *actual = scratch_memory(BYTES);

    for (size_t i = 0; i < INPUTS * BYTES / 8; i++)
        set_element(values, 8, i, next_random());

    char *inputs = place(subject, values, INPUTS * BYTES);

    FOR_EACH_REDUCTION (dtype, op) {
        tutti_kernel_fn kernel = subject->ec->kernel(subject->ec_context, dtype, op);
        tutti_fold_t fold = {(const void *[]){values, values + BYTES, values + 2 * BYTES},
                             INPUTS,
                             INPUTS,
                             BYTES,
                             wanted,
                             NULL,
                             0};

        if (!kernel)
            continue;
        EXPECT_OK(cpu.ec->kernel(cpu.ec_context, dtype, op)(cpu.ec_context, &fold));
        fold.inputs = (const void *[]){inputs, inputs + BYTES, inputs + 2 * BYTES};
        fold.output = place(subject, values, BYTES);
        EXPECT_OK(kernel(subject->ec_context, &fold));
        fetch_and_release(subject, actual, fold.output, BYTES);
        EXPECT_THAT(memcmp(actual, wanted, BYTES) == 0, "%s of %s differs", tutti_op_name(op),
                    tutti_dtype_name(dtype));
    }
    close_subject(&cpu);
}

/* ---- Every value of the small types ---- */

enum { CODES = 1 << 16 };

EC_TEST(folds_every_two_8_bit_floats)
{
    uint8_t *values = scratch_memory(2 * CODES);

    for (size_t i = 0; i < CODES; i++) {
        values[i] = (uint8_t)i;
        values[CODES + i] = (uint8_t)(i >> 8);
    }
    FOR_EACH_REDUCTION (dtype, op)
        if (dtype == TUTTI_FLOAT8_E4M3 || dtype == TUTTI_FLOAT8_E5M2)
            TRY(dtype, op, 2, 3, CODES, values);
}

/* Adds to every code nothing, half its last place, and that with a little more and a little less.
 */
static void check_every_rounding(const subject_t *subject, tutti_dtype_t dtype)
{
    size_t size = tutti_dtype_size(dtype), codes = (size_t)1 << 8 * size;
    void *values = scratch_memory(3 * codes * size);

    for (int nudge = -1; nudge <= 2; nudge++) {
        for (size_t code = 0; code < codes; code++) {
            double step = reference_decode(dtype, code | 1) - reference_decode(dtype, code & ~1U);
            double half = nudge == 2 ? -0.0 : step / 2;

            set_element(values, size, code, code);
            set_element(values, size, codes + code, reference_encode(dtype, half));
            set_element(values, size, 2 * codes + code,
                        reference_encode(dtype, half * nudge / 512));
        }
        TRY(dtype, TUTTI_SUM, 3, 0, codes, values);
    }
    for (int divisor = 2; divisor < 1 << 12; divisor = divisor * divisor - 1)
        TRY(dtype, TUTTI_AVG, 1, divisor, codes, values);
}

EC_TEST(rounds_every_small_float_to_nearest_even)
{
    check_every_rounding(subject, TUTTI_FLOAT16);
    check_every_rounding(subject, TUTTI_BFLOAT16);
    check_every_rounding(subject, TUTTI_FLOAT8_E4M3);
    check_every_rounding(subject, TUTTI_FLOAT8_E5M2);
}

/* ---- Known answers, which also hold the reference to account ---- */

/* Each input repeats one code over 49 elements. */
static void expect_fold(const subject_t *subject, tutti_dtype_t dtype, tutti_op_t op,
                        const uint64_t *codes, int inputs, uint64_t wanted)
{
    enum { COUNT = 49 };
    size_t size = tutti_dtype_size(dtype);
    void *values = scratch_memory(inputs * COUNT * size), *result = scratch_memory(COUNT * size);

    for (int i = 0; i < inputs * COUNT; i++)
        set_element(values, size, i, codes[i / COUNT]);
    TRY(dtype, op, inputs, inputs, COUNT, values, .result = result);
    for (size_t i = 0; i < COUNT; i++)
        EXPECT_EQUAL(get_element(result, size, i), wanted);
}

#define EXPECT_FOLD(dtype, op, wanted, ...)                                                        \
    expect_fold(subject, dtype, op, (const uint64_t[]){__VA_ARGS__},                               \
                sizeof((const uint64_t[]){__VA_ARGS__}) / sizeof(uint64_t), wanted)

EC_TEST(min_of_uint32_0_and_0xffffffff_is_0)
{
    EXPECT_FOLD(TUTTI_UINT32, TUTTI_MIN, 0, 0, 0xFFFFFFFF);
    EXPECT_FOLD(TUTTI_INT32, TUTTI_MIN, 0xFFFFFFFF, 0, 0xFFFFFFFF);
}

EC_TEST(int8_100_plus_100_is_minus_56_everywhere)
{
    EXPECT_FOLD(TUTTI_INT8, TUTTI_SUM, (uint8_t)-56, 100, 100);
}

EC_TEST(integer_average_truncates_the_wrapped_sum)
{
    EXPECT_FOLD(TUTTI_INT8, TUTTI_AVG, (uint8_t)-27, 100, 101);
    EXPECT_FOLD(TUTTI_UINT8, TUTTI_AVG, 72, 200, 201);
}

EC_TEST(average_of_one_input_is_that_input_tail_included)
{
    EXPECT_FOLD(TUTTI_INT64, TUTTI_AVG, INT64_MAX, INT64_MAX);
    EXPECT_FOLD(TUTTI_FLOAT32, TUTTI_AVG, 0x3F800001, 0x3F800001);
    EXPECT_FOLD(TUTTI_FLOAT16, TUTTI_AVG, 0xFC01, 0xFC01);
}

EC_TEST(truth_is_0_or_1_even_for_one_input)
{
    EXPECT_FOLD(TUTTI_BOOL, TUTTI_SUM, 1, 0x80);
    EXPECT_FOLD(TUTTI_BOOL, TUTTI_BAND, 1, 2, 4);
    EXPECT_FOLD(TUTTI_INT64, TUTTI_LOR, 1, 1ULL << 40);
    EXPECT_FOLD(TUTTI_UINT16, TUTTI_LXOR, 0, 0x100, 2);
}

EC_TEST(min_and_max_keep_nan_and_order_zeros)
{
    EXPECT_FOLD(TUTTI_FLOAT32, TUTTI_MIN, 0x7FC00000, 0x3F800000, 0xFF800123, 0xFF800000);
    EXPECT_FOLD(TUTTI_FLOAT32, TUTTI_MAX, 0x7FC00000, 0xFFC00123, 0x7F800000);
    EXPECT_FOLD(TUTTI_FLOAT32, TUTTI_MIN, 0x80000000, 0, 0x80000000, 0);
    EXPECT_FOLD(TUTTI_FLOAT32, TUTTI_MAX, 0, 0x80000000, 0, 0x80000000);
}

/* Of 8 bytes. */
#define PAIR(value, index) ((uint64_t)(uint32_t)(index) << 32 | (value))

EC_TEST(a_tie_takes_the_lowest_index)
{
    EXPECT_FOLD(TUTTI_INT32_INT32, TUTTI_MINLOC, PAIR(5, 2), PAIR(5, 3), PAIR(6, 0), PAIR(5, 2));
    EXPECT_FOLD(TUTTI_INT32_INT32, TUTTI_MAXLOC, PAIR(6, -1), PAIR(6, 1), PAIR(6, -1), PAIR(5, -2));
}

EC_TEST(padding_decides_nothing_and_becomes_zero)
{
    EXPECT_FOLD(TUTTI_INT16_INT32, TUTTI_MINLOC, PAIR(0xFFFF, 1), PAIR(0x8000FFFF, 2),
                PAIR(0x7000FFFF, 1), PAIR(0x80000001, 0));
}

EC_TEST(pairs_keep_the_first_nan_and_take_zeros_as_equal)
{
    EXPECT_FOLD(TUTTI_FLOAT32_INT32, TUTTI_MINLOC, PAIR(0x7FC00000, 1), PAIR(0xFF800000, 0),
                PAIR(0x7FC00001, 2), PAIR(0xFF800123, 1));
    EXPECT_FOLD(TUTTI_FLOAT32_INT32, TUTTI_MINLOC, PAIR(0x80000000, 1), PAIR(0x80000000, 2),
                PAIR(0, 1));
    EXPECT_FOLD(TUTTI_FLOAT32_INT32, TUTTI_MAXLOC, PAIR(0, 1), PAIR(0x80000000, 1), PAIR(0, 2));
}

/* In each, 1 is half the last place of the first input. */
EC_TEST(small_floats_round_once)
{
    EXPECT_FOLD(TUTTI_FLOAT16, TUTTI_SUM, 0x6801, 0x6800, 0x3C00, 0x3C00);
    EXPECT_FOLD(TUTTI_BFLOAT16, TUTTI_SUM, 0x4381, 0x4380, 0x3F80, 0x3F80);
    EXPECT_FOLD(TUTTI_FLOAT8_E4M3, TUTTI_SUM, 0x59, 0x58, 0x38, 0x38);
    EXPECT_FOLD(TUTTI_FLOAT8_E5M2, TUTTI_SUM, 0x49, 0x48, 0x3C, 0x3C);
}

EC_TEST(small_floats_overflow_only_in_the_result)
{
    EXPECT_FOLD(TUTTI_FLOAT16, TUTTI_AVG, 0x7BFF, 0x7BFF, 0x7BFF);
    EXPECT_FOLD(TUTTI_FLOAT16, TUTTI_SUM, 0x7C00, 0x7BFF, 0x7BFF);
    EXPECT_FOLD(TUTTI_FLOAT8_E5M2, TUTTI_SUM, 0xFC, 0xFB, 0xFB);
    EXPECT_FOLD(TUTTI_FLOAT8_E4M3, TUTTI_SUM, 0x7E, 0x7E, 0x58); /* 448 + 16 */
    EXPECT_FOLD(TUTTI_FLOAT8_E4M3, TUTTI_SUM, 0x7F, 0x7E, 0x59); /* 448 + 18 */
}

/* Rounds up, flushes subnormals, and traps where the processor can. */
static void enter_odd_float_mode(void)
{
    fesetround(FE_UPWARD);
    feenableexcept(FE_INVALID | FE_OVERFLOW);
#if defined(__x86_64__)
    _mm_setcsr(_mm_getcsr() | 0x8040);
#elif defined(__aarch64__)
    __asm__ volatile("msr fpcr, %0" : : "r"(1UL << 24 | FE_UPWARD));
#endif
}

EC_TEST(the_callers_float_mode_is_ignored_and_kept)
{
    const float values[2][4] = {{0x1p-149F, 1, INFINITY, 3e38F},
                                {0x1p-149F, 1e-9F, -INFINITY, 3e38F}};
    const float wanted[4] = {0x1p-148F, 1, NAN, INFINITY};
    volatile float one = 1, tiny = 1e-9F, sum;
    float actual[2][4];
    char *memory = place(subject, values, sizeof values);
    tutti_fold_t fold = {
        (const void *[]){memory, memory + sizeof wanted}, 2, 0, sizeof wanted, memory, NULL, 0};
    tutti_kernel_fn kernel = subject->ec->kernel(subject->ec_context, TUTTI_FLOAT32, TUTTI_SUM);

    enter_odd_float_mode();
    tutti_status_t status = kernel(subject->ec_context, &fold);
    sum = one + tiny;
    fesetenv(FE_DFL_ENV);

    fetch_and_release(subject, actual, memory, sizeof actual);
    EXPECT_OK(status);
    EXPECT(sum > 1);
    assert_memory_equal(actual, wanted, sizeof wanted);
}

/* ---- ec/cpu's choice of instruction set ---- */

static tutti_status_t open_cpu_executor(const char *isa)
{
    tutti_config_t config = TUTTI_CONFIG_INIT;
    const component_t *found;
    setup_t *setup;
    void *context;
    int count;

    config.settings = STRINGS("TUTTI_ECS=cpu", scratch_text("TUTTI_EC_CPU_ISA=%s", isa));
    EXPECT_OK(setup_create(&config, &setup));
    EXPECT_OK(setup_components(setup, TUTTI_KIND_EC, false, &found, &count));
    EXPECT_EQUAL(count, 1);

    const tutti_ec_t *executor = (const tutti_ec_t *)found->descriptor;
    tutti_status_t status = executor->open(found->settings, &context);

    if (status == TUTTI_OK)
        executor->close(context);
    setup_release(setup);
    return status;
}

/* Without this, an instruction set that was wrongly refused would only be skipped. */
TEST(ec_cpu, opens_just_the_instruction_sets_that_the_processor_has)
{
    static const char *const needs[][2] = {{"avx2", " avx2"}, {"avx512", " avx512bw"}};
    const char *processor = read_file("/proc/cpuinfo");

    EXPECT_OK(open_cpu_executor("auto"));
    EXPECT_OK(open_cpu_executor("baseline"));
    for (size_t i = 0; i < sizeof needs / sizeof *needs; i++)
        if (strstr(processor, needs[i][1]))
            EXPECT_OK(open_cpu_executor(needs[i][0]));
        else
            EXPECT_ERROR(open_cpu_executor(needs[i][0]), TUTTI_ERR_CONFIG, "TUTTI_EC_CPU_ISA");
}
