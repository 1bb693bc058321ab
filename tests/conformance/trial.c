/* Lays a fold's buffers out in one arena, runs it, and compares the whole arena. */
#include "trial.h"

enum { MARGIN = 128 };

/* Random bits alone would rarely be zero, extreme, equal, or close enough to round. */
static uint64_t awkward_value(tutti_dtype_t dtype)
{
    uint64_t top = 1ULL << (8 * tutti_dtype_size(dtype) - 1), bits = next_random();
    uint64_t sign = next_random() % 2 ? top : 0;

    switch (next_random() % 8) {
    case 0:
        return sign;
    case 1:
        return sign | bits % 4;
    case 2:
        return sign | (top - 1 - bits % 3);
    case 3:
        return bits;
    case 4:
        return reference_is_float(dtype) ? sign | reference_encode(dtype, 1e300 * 1e300)
                                         : bits << 8;
    default:
        return reference_is_float(dtype)
                   ? sign | reference_encode(dtype, (double)(bits >> 11) * 0x1p-51)
                   : bits;
    }
}

/* With padding of any bits. */
static void fill_pairs(tutti_dtype_t dtype, char *input, size_t bytes)
{
    tutti_dtype_t part = reference_part(dtype);
    size_t half = tutti_dtype_size(dtype) / 2;

    for (char *pair = input; pair < input + bytes; pair += 2 * half) {
        set_element(pair, half, 0, next_random());
        set_element(pair, half, 1, next_random());
        set_element(pair, tutti_dtype_size(part), 0, awkward_value(part));
        set_element(pair + half, sizeof(int32_t), 0, awkward_value(TUTTI_INT32));
    }
}

static void fill_input(const fold_trial_t *trial, int index, char *input, size_t bytes)
{
    tutti_dtype_t part = reference_part(trial->dtype);
    size_t part_bytes = tutti_dtype_size(part);

    if (trial->values)
        memcpy(input, (const char *)trial->values + index * bytes, bytes);
    else if (reference_is_pair(trial->dtype))
        fill_pairs(trial->dtype, input, bytes);
    else
        for (size_t i = 0; i < bytes / part_bytes; i++)
            set_element(input, part_bytes, i, awkward_value(part));
}

/* `offsets` has the inputs' places in the arena, and then two spare ones for the outputs. */
static tutti_fold_t describe(const fold_trial_t *trial, char *arena, const size_t *offsets,
                             const void **inputs)
{
    int count = trial->input_count, first = trial->output, second = trial->second_output;

    for (int i = 0; i < count; i++)
        inputs[i] = arena + offsets[i];
    return (tutti_fold_t){
        .inputs = inputs,
        .input_count = count,
        .divisor = trial->divisor,
        .bytes = trial->count * tutti_dtype_size(trial->dtype),
        .output = arena + offsets[first > APART ? first - ON_FIRST_INPUT : count],
        .second_output =
            second ? arena + offsets[second > APART ? second - ON_FIRST_INPUT : count + 1] : NULL,
        .hints = trial->hints,
    };
}

static void expect_same(const fold_trial_t *trial, const char *actual, const char *wanted,
                        size_t bytes, size_t output)
{
    size_t at = 0;

    if (memcmp(actual, wanted, bytes) == 0)
        return;
    while (actual[at] == wanted[at])
        at++;
    FAIL("%s of %d x %zu %s (divisor %d, outputs %d and %d, hints %u, output at %zu): byte %td of "
         "the output is 0x%02x, not 0x%02x",
         tutti_op_name(trial->op), trial->input_count, trial->count, tutti_dtype_name(trial->dtype),
         trial->divisor, trial->output, trial->second_output, trial->hints, output,
         (ptrdiff_t)(at - output), (uint8_t)actual[at], (uint8_t)wanted[at]);
}

static void apply_reference(const fold_trial_t *trial, tutti_fold_t fold, void *spare)
{
    void *output = fold.output;

    fold.output = spare;
    reference_fold(trial->dtype, trial->op, &fold);
    memcpy(output, spare, fold.bytes);
    if (fold.second_output)
        memcpy(fold.second_output, spare, fold.bytes);
}

void run_trial(const subject_t *subject, const fold_trial_t *trial)
{
    tutti_kernel_fn kernel = subject->ec->kernel(subject->ec_context, trial->dtype, trial->op);

    if (!kernel)
        return;

    size_t bytes = trial->count * tutti_dtype_size(trial->dtype), buffers = trial->input_count + 2;
    size_t stride = (bytes / MARGIN + 3) * MARGIN, total = buffers * stride;
    size_t alignment = trial->alignment ? trial->alignment : 64;
    size_t *offsets = test_malloc(buffers * sizeof *offsets);
    const void **inputs = test_malloc(buffers * sizeof *inputs);
    char *wanted = memset(test_malloc(2 * total), 0xA5, total), *actual = wanted + total;

    for (size_t i = 0; i < buffers; i++)
        offsets[i] = i * stride + MARGIN + next_random() % 64 / alignment * alignment;
    for (int i = 0; i < trial->input_count; i++)
        fill_input(trial, i, wanted + offsets[i], bytes);

    char *arena = place(subject, wanted, total);
    tutti_fold_t fold = describe(trial, arena, offsets, inputs);
    size_t output = (char *)fold.output - arena;

    EXPECT_OK(kernel(subject->ec_context, &fold));
    apply_reference(trial, describe(trial, wanted, offsets, inputs), actual);
    fetch_and_release(subject, actual, arena, total);
    expect_same(trial, actual, wanted, total, output);
    if (trial->result)
        memcpy(trial->result, actual + output, bytes);
    test_free(wanted);
    test_free(inputs);
    test_free(offsets);
}
