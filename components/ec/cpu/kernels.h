/* The one kernel body, and its instances. Each instruction set's file includes this. */
#pragma once

#include "../reductions.h"
#include "formats.h"
#include "sweep.h"

/* A vector at a time, and then what is left. */
#define DEFINE_FOLD_SPAN(name, format, type, combine, finish)                                      \
    INLINE void name##_vector(const tutti_fold_t *fold, size_t at, size_t bytes)                   \
    {                                                                                              \
        type##_lanes a = widen_##format(load_input(fold, 0, at, bytes));                           \
        for (int i = 1; i < fold->input_count; i++)                                                \
            a = combine(a, widen_##format(load_input(fold, i, at, bytes)));                        \
        store_outputs(fold, at, bytes, narrow_##format(settle_##type(finish(a, fold->divisor))));  \
    }                                                                                              \
    OUTLINE void name##_span(const tutti_fold_t *fold, size_t at, size_t end)                      \
    {                                                                                              \
        for (; end - at >= VECTOR_BYTES; at += VECTOR_BYTES)                                       \
            name##_vector(fold, at, VECTOR_BYTES);                                                 \
        if (LIKELY(at < end))                                                                      \
            name##_vector(fold, at, end - at);                                                     \
    }

/* A block stays in registers while every input is folded into it, so memory is passed over once.
 * The fold is copied, or each store would force its fields to be read again. */
#define DEFINE_FOLD_BLOCKS(name, format, type, combine, finish)                                    \
    TARGET static void name##_blocks(const tutti_fold_t *shared, size_t at, size_t end,            \
                                     bool streaming)                                               \
    {                                                                                              \
        const tutti_fold_t fold = *shared;                                                         \
        const char *first = fold.inputs[0];                                                        \
        do {                                                                                       \
            type##_lanes a = widen_##format(load_nth(first + at, 0));                              \
            type##_lanes b = widen_##format(load_nth(first + at, 1));                              \
            type##_lanes c = widen_##format(load_nth(first + at, 2));                              \
            type##_lanes d = widen_##format(load_nth(first + at, 3));                              \
            for (int i = 1; i < fold.input_count; i++) {                                           \
                const char *next = (const char *)fold.inputs[i] + at;                              \
                a = combine(a, widen_##format(load_nth(next, 0)));                                 \
                b = combine(b, widen_##format(load_nth(next, 1)));                                 \
                c = combine(c, widen_##format(load_nth(next, 2)));                                 \
                d = combine(d, widen_##format(load_nth(next, 3)));                                 \
            }                                                                                      \
            a = finish(a, fold.divisor), b = finish(b, fold.divisor);                              \
            c = finish(c, fold.divisor), d = finish(d, fold.divisor);                              \
            if (UNLIKELY(has_nan_##type(a, b) | has_nan_##type(c, d))) {                           \
                a = settle_##type(a), b = settle_##type(b);                                        \
                c = settle_##type(c), d = settle_##type(d);                                        \
            }                                                                                      \
            finish_block(fold.output, fold.second_output, at, streaming, narrow_##format(a),       \
                         narrow_##format(b), narrow_##format(c), narrow_##format(d));              \
            at += BLOCK_BYTES;                                                                     \
        } while (at < end);                                                                        \
    }

/* fold_<name>() evaluates `body`, which chooses the kernel and the way to run it. */
#define DEFINE_KERNEL(name, bytes, format, type, combine, finish, body)                            \
    DEFINE_FOLD_SPAN(name, format, type, combine, finish)                                          \
    DEFINE_FOLD_BLOCKS(name, format, type, combine, finish)                                        \
    static const kernel_t name##_kernel = {name##_span, name##_blocks, bytes};                     \
    OUTLINE tutti_status_t fold_##name(void *context, const tutti_fold_t *fold)                    \
    {                                                                                              \
        (void)context;                                                                             \
        return body;                                                                               \
    }

#define UNDIVIDED(sum, divisor) (sum)

#define DEFINE_EXACT(name, bytes, format, type, combine)                                           \
    DEFINE_KERNEL(name, bytes, format, type, combine, UNDIVIDED, sweep(fold, &name##_kernel))

/* A lone input is copied, so that even its NaNs keep their bits. */
#define DEFINE_ROUNDED(name, bytes, format, type, combine)                                         \
    DEFINE_KERNEL(name, bytes, format, type, combine, UNDIVIDED,                                   \
                  fold->input_count > 1 ? sweep_floats(fold, &name##_kernel)                       \
                                        : fold_bor_bytes(context, fold))

#define DEFINE_AVERAGE(name, bytes, format, type, divide)                                          \
    DEFINE_KERNEL(name, bytes, format, type, sum_##type, divide,                                   \
                  fold->divisor > 1 ? sweep_floats(fold, &name##_kernel)                           \
                                    : fold_sum_##format(context, fold))

#define DEFINE_KERNELS_BY_SIGN(type, bits)                                                         \
    DEFINE_EXACT(min_##type, (bits) / 8, type, type, min_##type)                                   \
    DEFINE_EXACT(max_##type, (bits) / 8, type, type, max_##type)                                   \
    DEFINE_AVERAGE(avg_##type, (bits) / 8, uint##bits, uint##bits, divide_##type)

#define DEFINE_INTEGER_KERNELS(bits)                                                               \
    DEFINE_EXACT(sum_uint##bits, (bits) / 8, uint##bits, uint##bits, sum_uint##bits)               \
    DEFINE_EXACT(prod_uint##bits, (bits) / 8, uint##bits, uint##bits, prod_uint##bits)             \
    DEFINE_EXACT(land_uint##bits, (bits) / 8, truth##bits, uint32, band_uint32)                    \
    DEFINE_EXACT(lor_uint##bits, (bits) / 8, truth##bits, uint32, bor_uint32)                      \
    DEFINE_EXACT(lxor_uint##bits, (bits) / 8, truth##bits, uint32, bxor_uint32)                    \
    DEFINE_KERNELS_BY_SIGN(int##bits, bits)                                                        \
    DEFINE_KERNELS_BY_SIGN(uint##bits, bits)

#define DEFINE_FLOAT_KERNELS(format, bytes, type)                                                  \
    DEFINE_ROUNDED(sum_##format, bytes, format, type, sum_##type)                                  \
    DEFINE_ROUNDED(prod_##format, bytes, format, type, prod_##type)                                \
    DEFINE_ROUNDED(min_##format, bytes, format, type, min_##type)                                  \
    DEFINE_ROUNDED(max_##format, bytes, format, type, max_##type)                                  \
    DEFINE_AVERAGE(avg_##format, bytes, format, type, divide_##type)

#define DEFINE_PAIR_KERNELS(pair, type, bits, value_bits)                                          \
    DEFINE_ROUNDED(minloc_##pair, (bits) / 4, pair, pair, minloc_##pair)                           \
    DEFINE_ROUNDED(maxloc_##pair, (bits) / 4, pair, pair, maxloc_##pair)

DEFINE_EXACT(band_bytes, 1, uint32, uint32, band_uint32)
DEFINE_EXACT(bor_bytes, 1, uint32, uint32, bor_uint32)
DEFINE_EXACT(bxor_bytes, 1, uint32, uint32, bxor_uint32)
DEFINE_INTEGER_KERNELS(8)
DEFINE_INTEGER_KERNELS(16)
DEFINE_INTEGER_KERNELS(32)
DEFINE_INTEGER_KERNELS(64)
DEFINE_FLOAT_KERNELS(e4m3, 1, fourfold)
DEFINE_FLOAT_KERNELS(e5m2, 1, fourfold)
DEFINE_FLOAT_KERNELS(float16, 2, twice)
DEFINE_FLOAT_KERNELS(bfloat16, 2, twice)
DEFINE_FLOAT_KERNELS(float32, 4, float32)
DEFINE_FLOAT_KERNELS(float64, 8, float64)
DEFINE_ROUNDED(prod_complex64, 8, float32, float32, prod_complex64)
DEFINE_ROUNDED(prod_complex128, 16, float64, float64, prod_complex128)
EACH_PAIR(DEFINE_PAIR_KERNELS)

#define TABLE_ENTRY(dtype, op, name) [dtype][op] = fold_##name,
