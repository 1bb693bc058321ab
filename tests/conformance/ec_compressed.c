/* What every executor's compressed fold must do: give the bytes of a reference that works out one
 * element at a time. */
#include "reference.h"
#include "subject.h"

#include <fenv.h>
#include <float.h>
#include <math.h>

enum { GROUP = TUTTI_COMPRESSED_ELEMENTS, MOST_INPUTS = 19, GUARD = 0xA5 };

static const tutti_dtype_t dtypes[] = {TUTTI_FLOAT32, TUTTI_FLOAT16, TUTTI_BFLOAT16};

#define FOR_EACH(compression, dtype)                                                               \
    for (tutti_compression_t compression = TUTTI_COMPRESS_INT8;                                    \
         compression <= TUTTI_COMPRESS_BF16; compression++)                                        \
        for (const tutti_dtype_t *dtype = dtypes; dtype != dtypes + 3; dtype++)

/* ---- The reference ---- */

static float limit_of(tutti_compression_t compression)
{
    return compression == TUTTI_COMPRESS_INT8 ? 127 : 448;
}

static int place_of(int element)
{
    return element % 8 * 4 + element / 8;
}

static float read_compressed(tutti_compression_t compression, const uint8_t *group, int element)
{
    if (compression == TUTTI_COMPRESS_BF16)
        return (float)reference_decode(TUTTI_BFLOAT16, get_element(group, 2, element));

    float scale = (float)reference_decode(TUTTI_FLOAT32, get_element(group + GROUP, 2, 0) << 15);
    uint8_t code = group[place_of(element)];
    float value = compression == TUTTI_COMPRESS_FP8
                      ? (float)reference_decode(TUTTI_FLOAT8_E4M3, code)
                  : code == 0 ? NAN
                              : (float)code - 128;

    return value * (1 / limit_of(compression)) * scale;
}

static void write_compressed(tutti_compression_t compression, const float *values, uint8_t *group)
{
    float largest = 0x1p-119F;

    for (int i = 0; i < GROUP; i++)
        largest = isfinite(values[i]) ? fmaxf(largest, fabsf(values[i])) : largest;

    uint64_t scale = reference_encode(TUTTI_FLOAT32, largest) >> 15;
    float factor = limit_of(compression) / (float)reference_decode(TUTTI_FLOAT32, scale << 15);

    for (int i = 0; i < GROUP; i++) {
        float value = values[i], scaled = value * factor;

        if (compression == TUTTI_COMPRESS_BF16)
            set_element(group, 2, i,
                        reference_encode(TUTTI_BFLOAT16,
                                         isfinite(value)
                                             ? copysignf(fminf(fabsf(value), 0x1.FEp127F), value)
                                             : value));
        else if (compression == TUTTI_COMPRESS_FP8)
            group[place_of(i)] =
                isfinite(value) ? (uint8_t)reference_encode(TUTTI_FLOAT8_E4M3, scaled) : 0x7F;
        else
            group[place_of(i)] = isfinite(value) ? (uint8_t)(rintf(scaled) + 128) : 0;
    }
    if (compression != TUTTI_COMPRESS_BF16)
        set_element(group + GROUP, 2, 0, scale);
}

static float read_input(const tutti_compressed_fold_t *fold, int input, size_t at)
{
    size_t width = tutti_dtype_size(fold->dtype);
    const uint8_t *bytes = fold->inputs[input];

    if (input != fold->uncompressed_input)
        return read_compressed(fold->compression,
                               bytes + at / GROUP * tutti_compressed_group_bytes(fold->compression),
                               (int)(at % GROUP));
    return at * width < fold->bytes
               ? (float)reference_decode(fold->dtype, get_element(bytes, width, at))
               : 0;
}

static void reference_compressed_fold(const tutti_compressed_fold_t *fold)
{
    size_t width = tutti_dtype_size(fold->dtype), count = fold->bytes / width;
    float sums[GROUP];

    for (size_t first = 0; first < count; first += GROUP) {
        for (size_t i = 0; i < GROUP; i++) {
            sums[i] = read_input(fold, 0, first + i);
            for (int input = 1; input < fold->input_count; input++)
                sums[i] += read_input(fold, input, first + i);
            sums[i] /= fold->divisor > 1 ? (float)fold->divisor : 1;
            if (!fold->compresses_output && first + i < count)
                set_element(fold->output, width, first + i, reference_encode(fold->dtype, sums[i]));
        }
        if (fold->compresses_output)
            write_compressed(fold->compression, sums,
                             (uint8_t *)fold->output +
                                 first / GROUP * tutti_compressed_group_bytes(fold->compression));
    }
}

/* ---- Trials ---- */

static size_t bytes_of(const tutti_compressed_fold_t *fold, bool compressed)
{
    size_t groups = (fold->bytes / tutti_dtype_size(fold->dtype) + GROUP - 1) / GROUP;

    return compressed ? groups * tutti_compressed_group_bytes(fold->compression) : fold->bytes;
}

/* Values of one size, of every size, or any bits at all. */
static void draw_values(tutti_dtype_t dtype, void *values, size_t count, int kind)
{
    static const double odd[] = {0,       -0.0,     INFINITY, -INFINITY, NAN,
                                 FLT_MAX, -FLT_MAX, 0x1p-149, 65504};

    for (size_t i = 0; i < count; i++) {
        double value = ldexp((double)(next_random() % 4001) - 2000,
                             kind == 0 ? -8 : -(int)(next_random() % 32));

        if (kind == 1 && next_random() % 64 == 0)
            value = odd[next_random() % (sizeof odd / sizeof *odd)];
        set_element(values, tutti_dtype_size(dtype), i,
                    kind == 2 ? next_random() : reference_encode(dtype, value));
    }
}

static void draw_input(const tutti_compressed_fold_t *fold, int input, char *to, int kind)
{
    tutti_compressed_fold_t compress = *fold;
    void *values = input == fold->uncompressed_input ? to : scratch_memory(fold->bytes);

    draw_values(fold->dtype, values, fold->bytes / tutti_dtype_size(fold->dtype), kind);
    compress.inputs = (const void *[]){values};
    compress.input_count = compress.divisor = 1;
    compress.uncompressed_input = 0;
    compress.compresses_output = true;
    compress.output = to;
    if (values != to)
        reference_compressed_fold(&compress);
}

/* All buffers lie in one, at odd addresses. `onto` is the input that the output is, or -1. */
static void try_fold(const subject_t *subject, tutti_compressed_fold_t fold, int onto)
{
    size_t each = bytes_of(&fold, true) + fold.bytes + 3, bytes = (fold.input_count + 1) * each + 1;
    size_t output = 1 + (onto < 0 ? fold.input_count : onto) * each;
    char *before = memset(scratch_memory(bytes), GUARD, bytes), *wanted = scratch_memory(bytes);
    const void *inputs[MOST_INPUTS];
    int kind = (int)(next_random() % 3);

    for (int i = 0; i < fold.input_count; i++) {
        draw_input(&fold, i, before + 1 + i * each, kind);
        inputs[i] = before + 1 + i * each;
    }
    fold.inputs = inputs;
    fold.output = (char *)memcpy(wanted, before, bytes) + output;
    reference_compressed_fold(&fold);

    char *memory = place(subject, before, bytes);

    for (int i = 0; i < fold.input_count; i++)
        inputs[i] = memory + 1 + i * each;
    fold.output = memory + output;
    fesetround(FE_UPWARD);
    EXPECT_OK(subject->ec->fold_compressed(subject->ec_context, &fold));
    EXPECT_EQUAL(fegetround(), FE_UPWARD);
    fesetround(FE_TONEAREST);
    fetch_and_release(subject, before, memory, bytes);
    for (size_t at = 0; at < bytes; at++)
        EXPECT_THAT(
            before[at] == wanted[at],
            "compression %d of %zu bytes of %s, values of kind %d, %d inputs with %d uncompressed, "
            "output %scompressed: its byte %td is %#x, not %#x",
            fold.compression, fold.bytes, tutti_dtype_name(fold.dtype), kind, fold.input_count,
            fold.uncompressed_input, fold.compresses_output ? "" : "un", (ptrdiff_t)(at - output),
            (uint8_t)before[at], (uint8_t)wanted[at]);
}

EC_TEST(compressed_folds_give_the_bytes_of_the_reference)
{
    FOR_EACH (compression, dtype)
        for (size_t count = 1; count < 3000; count += count < 34 ? 1 : count) {
            int inputs = count == 33 ? MOST_INPUTS : 1 + (int)(next_random() % 4);
            tutti_compressed_fold_t fold = {.input_count = inputs,
                                            .divisor = (int)(next_random() % 4),
                                            .bytes = count * tutti_dtype_size(*dtype),
                                            .uncompressed_input =
                                                (int)(next_random() % (inputs + 1)) - 1,
                                            .compresses_output = next_random() % 2,
                                            .compression = compression,
                                            .dtype = *dtype};
            int onto = (int)(next_random() % inputs);

            try_fold(subject, fold,
                     (onto == fold.uncompressed_input) == fold.compresses_output ? -1 : onto);
        }
}

HOST_EC_TEST(compressed_folds_touch_nothing_past_their_ends)
{
    size_t page_bytes;
    char *page = fenced_page(&page_bytes), *end = page + page_bytes;

    FOR_EACH (compression, dtype)
        for (size_t count = 1; count <= 2 * GROUP; count++)
            for (int compresses = 0; compresses < 2; compresses++) {
                tutti_compressed_fold_t fold = {.input_count = 1,
                                                .bytes = count * tutti_dtype_size(*dtype),
                                                .uncompressed_input = compresses - 1,
                                                .compresses_output = compresses,
                                                .compression = compression,
                                                .dtype = *dtype};

                fold.inputs = (const void *[]){end - bytes_of(&fold, !compresses)};
                fold.output = page;
                EXPECT_OK(subject->ec->fold_compressed(subject->ec_context, &fold));
                fold.inputs = (const void *[]){page};
                fold.output = end - bytes_of(&fold, compresses);
                EXPECT_OK(subject->ec->fold_compressed(subject->ec_context, &fold));
            }
}

/* Known answers, which also hold the reference to account. */
HOST_EC_TEST(compression_keeps_the_largest_value_and_shows_what_is_not_finite)
{
    const float values[2][GROUP] = {{-3, 1.5F, 0, INFINITY, NAN}, {FLT_MAX}};
    const float halves[] = {[TUTTI_COMPRESS_INT8] = 64 * (1 / 127.0F) * 3,
                            [TUTTI_COMPRESS_FP8] = 1.5F,
                            [TUTTI_COMPRESS_BF16] = 1.5F};

    for (int compression = TUTTI_COMPRESS_INT8; compression <= TUTTI_COMPRESS_BF16; compression++) {
        float back[2][GROUP];
        char compressed[4 * GROUP];
        tutti_compressed_fold_t there = {(const void *[]){values},
                                         1,
                                         1,
                                         sizeof values,
                                         compressed,
                                         0,
                                         true,
                                         compression,
                                         TUTTI_FLOAT32};
        tutti_compressed_fold_t again = {(const void *[]){compressed},
                                         1,
                                         1,
                                         sizeof values,
                                         back,
                                         -1,
                                         false,
                                         compression,
                                         TUTTI_FLOAT32};

        EXPECT_OK(subject->ec->fold_compressed(subject->ec_context, &there));
        EXPECT_OK(subject->ec->fold_compressed(subject->ec_context, &again));
        EXPECT(back[0][0] == -3 && back[0][1] == halves[compression] && back[0][2] == 0);
        EXPECT(!isfinite(back[0][3]) && isnan(back[0][4]));
        EXPECT(isfinite(back[1][0]) && back[1][0] > FLT_MAX * 0.99F);
    }
}
