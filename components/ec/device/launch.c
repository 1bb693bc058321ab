/* Turns a fold into launches: the kernel, its argument and its grid. */
#include "launch.h"

#include "../reductions.h"

#define KERNEL_NAME(name) #name,
const char *const device_kernel_names[KERNEL_COUNT] = {EACH_KERNEL(KERNEL_NAME)};

enum { AVERAGES = 1, ROUNDS = 2 };

typedef struct {
    device_kernel_t kernel;
    uint32_t op, element_bytes, traits;
} kernel_choice_t;

static const kernel_choice_t copying = {KERNEL_fold_uint32, FOLD_OR, 1, 0};

static void set_inputs(fold_arguments_t *arguments, const void *const *inputs, int count)
{
    for (int i = 0; i < count; i++)
        arguments->inputs[i] = (uintptr_t)inputs[i];
    arguments->input_count = count;
}

/* The queue itself writes the list, so it changes only after earlier folds have read it. */
static tutti_status_t list_inputs(kernel_launcher_t *launcher, const void *const *inputs, int count)
{
    tutti_status_t status = TUTTI_OK;

    if (count > MOST_INPUTS)
        return tutti_fail(TUTTI_ERR_UNSUPPORTED,
                          "a device folds at most %d inputs at once, and this call has %d; "
                          "choose another algorithm with TUTTI_TUNE",
                          MOST_INPUTS, count);
    for (int first = 0; first < count && status == TUTTI_OK; first += DIRECT_INPUTS) {
        fold_arguments_t arguments = {.output = launcher->input_list + first * sizeof(uint64_t)};
        int left = count - first;

        set_inputs(&arguments, inputs + first, left < DIRECT_INPUTS ? left : DIRECT_INPUTS);
        status = launcher->launch(launcher, KERNEL_list_inputs, 1, &arguments);
    }
    return status;
}

/* `units` is what there is to share out among the threads. */
static tutti_status_t launch_on_inputs(kernel_launcher_t *launcher, device_kernel_t kernel,
                                       fold_arguments_t *arguments, const void *const *inputs,
                                       uint64_t units)
{
    uint64_t groups = (units - 1) / GROUP_THREADS + 1;

    if (arguments->input_count <= DIRECT_INPUTS) {
        set_inputs(arguments, inputs, arguments->input_count);
    } else {
        tutti_status_t status = list_inputs(launcher, inputs, arguments->input_count);

        if (status != TUTTI_OK)
            return status;
        arguments->list = launcher->input_list;
    }
    return launcher->launch(
        launcher, kernel, groups < launcher->most_groups ? (unsigned)groups : launcher->most_groups,
        arguments);
}

static tutti_status_t launch_fold(kernel_launcher_t *launcher, const tutti_fold_t *fold,
                                  kernel_choice_t choice)
{
    fold_arguments_t arguments = {.output = (uintptr_t)fold->output,
                                  .second_output = (uintptr_t)fold->second_output,
                                  .bytes = fold->bytes,
                                  .input_count = fold->input_count,
                                  .divisor = choice.traits & AVERAGES ? fold->divisor : 0};

    /* A lone input is copied, so that even its NaNs keep their bits. */
    if ((choice.traits & ROUNDS) && fold->input_count == 1 && arguments.divisor <= 1)
        choice = copying;
    arguments.op = choice.op;
    if (arguments.output % choice.element_bytes == 0)
        arguments.skew = arguments.output % CHUNK_BYTES;
    return launch_on_inputs(launcher, choice.kernel, &arguments, fold->inputs,
                            (arguments.skew + arguments.bytes - 1) / CHUNK_BYTES + 1);
}

tutti_status_t launch_compressed_fold(void *context, const tutti_compressed_fold_t *fold)
{
    int compressed = GROUP_OF_COMPRESSION(fold->compression);
    int uncompressed = GROUP_OF_DTYPE(fold->dtype);
    fold_arguments_t arguments = {.output = (uintptr_t)fold->output,
                                  .bytes = fold->bytes,
                                  .input_count = fold->input_count,
                                  .divisor = fold->divisor,
                                  .compressed_format = compressed,
                                  .uncompressed_format = uncompressed,
                                  .output_format =
                                      fold->compresses_output ? compressed : uncompressed,
                                  .uncompressed_input = fold->uncompressed_input};

    return launch_on_inputs(context, KERNEL_fold_compressed, &arguments, fold->inputs,
                            (fold->bytes - 1) / GROUP_BYTES(uncompressed) + 1);
}

tutti_status_t copy_by_kernel(void *context, void *to, const void *from, size_t bytes,
                              unsigned hints)
{
    tutti_fold_t fold = {&from, 1, 0, bytes, to, NULL, hints};

    return bytes > 0 ? launch_fold(context, &fold, copying) : TUTTI_OK;
}

/* ---- The kernels that reductions.h names ---- */

#define DEFINE_LAUNCH(name, format, op, element_bytes, traits)                                     \
    static tutti_status_t launch_##name(void *context, const tutti_fold_t *fold)                   \
    {                                                                                              \
        return launch_fold(context, fold,                                                          \
                           (kernel_choice_t){KERNEL_fold_##format, op, element_bytes, traits});    \
    }

#define DEFINE_LAUNCHES_BY_SIGN(type, bits, sign)                                                  \
    DEFINE_LAUNCH(min_##type, uint##bits, FOLD_MIN | (sign), (bits) / 8, 0)                        \
    DEFINE_LAUNCH(max_##type, uint##bits, FOLD_MAX | (sign), (bits) / 8, 0)                        \
    DEFINE_LAUNCH(avg_##type, uint##bits, FOLD_SUM | (sign), (bits) / 8, AVERAGES)

#define DEFINE_INTEGER_LAUNCHES(bits)                                                              \
    DEFINE_LAUNCH(sum_uint##bits, uint##bits, FOLD_SUM, (bits) / 8, 0)                             \
    DEFINE_LAUNCH(prod_uint##bits, uint##bits, FOLD_PROD, (bits) / 8, 0)                           \
    DEFINE_LAUNCH(land_uint##bits, uint##bits, FOLD_AND | FOLD_TRUTH, (bits) / 8, 0)               \
    DEFINE_LAUNCH(lor_uint##bits, uint##bits, FOLD_OR | FOLD_TRUTH, (bits) / 8, 0)                 \
    DEFINE_LAUNCH(lxor_uint##bits, uint##bits, FOLD_XOR | FOLD_TRUTH, (bits) / 8, 0)               \
    DEFINE_LAUNCHES_BY_SIGN(int##bits, bits, FOLD_SIGNED)                                          \
    DEFINE_LAUNCHES_BY_SIGN(uint##bits, bits, 0)

#define DEFINE_FLOAT_LAUNCHES(format, bytes)                                                       \
    DEFINE_LAUNCH(sum_##format, format, FOLD_SUM, bytes, ROUNDS)                                   \
    DEFINE_LAUNCH(prod_##format, format, FOLD_PROD, bytes, ROUNDS)                                 \
    DEFINE_LAUNCH(min_##format, format, FOLD_MIN, bytes, ROUNDS)                                   \
    DEFINE_LAUNCH(max_##format, format, FOLD_MAX, bytes, ROUNDS)                                   \
    DEFINE_LAUNCH(avg_##format, format, FOLD_SUM, bytes, ROUNDS | AVERAGES)

#define DEFINE_PAIR_LAUNCHES(pair, bytes)                                                          \
    DEFINE_LAUNCH(minloc_##pair, pair, FOLD_MIN, bytes, ROUNDS)                                    \
    DEFINE_LAUNCH(maxloc_##pair, pair, FOLD_MAX, bytes, ROUNDS)

DEFINE_LAUNCH(band_bytes, uint32, FOLD_AND, 1, 0)
DEFINE_LAUNCH(bor_bytes, uint32, FOLD_OR, 1, 0)
DEFINE_LAUNCH(bxor_bytes, uint32, FOLD_XOR, 1, 0)
DEFINE_INTEGER_LAUNCHES(8)
DEFINE_INTEGER_LAUNCHES(16)
DEFINE_INTEGER_LAUNCHES(32)
DEFINE_INTEGER_LAUNCHES(64)
DEFINE_FLOAT_LAUNCHES(e4m3, 1)
DEFINE_FLOAT_LAUNCHES(e5m2, 1)
DEFINE_FLOAT_LAUNCHES(float16, 2)
DEFINE_FLOAT_LAUNCHES(bfloat16, 2)
DEFINE_FLOAT_LAUNCHES(float32, 4)
DEFINE_FLOAT_LAUNCHES(float64, 8)
DEFINE_LAUNCH(prod_complex64, float32, FOLD_COMPLEX_PROD, 8, ROUNDS)
DEFINE_LAUNCH(prod_complex128, float64, FOLD_COMPLEX_PROD, 16, ROUNDS)
DEFINE_PAIR_LAUNCHES(int16_int32, 8)
DEFINE_PAIR_LAUNCHES(int32_int32, 8)
DEFINE_PAIR_LAUNCHES(int64_int32, 16)
DEFINE_PAIR_LAUNCHES(float32_int32, 8)
DEFINE_PAIR_LAUNCHES(float64_int32, 16)

#define TABLE_ENTRY(dtype, op, name) [dtype][op] = launch_##name,

tutti_kernel_fn find_device_kernel(void *context, tutti_dtype_t dtype, tutti_op_t op)
{
    static const tutti_kernel_fn table[DTYPE_LIMIT][OP_LIMIT] = {EACH_REDUCTION(TABLE_ENTRY)};
    const kernel_launcher_t *launcher = context;

    if ((unsigned)dtype >= DTYPE_LIMIT || (unsigned)op >= OP_LIMIT)
        return NULL;
    if (launcher->lacks_float64 &&
        (dtype == TUTTI_FLOAT64 || dtype == TUTTI_COMPLEX128 || dtype == TUTTI_FLOAT64_INT32))
        return NULL;
    return table[dtype][op];
}
