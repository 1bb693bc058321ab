/* The one kernel body, and its instances. Each instruction set's file includes this. */
#pragma once

#include "../pairs.h"
#include "formats.h"
#include "sweep.h"

#define DEFINE_FOLD_VECTOR(name, format, type, combine, finish)                                    \
    TARGET static vector_t name##_vector(const tutti_fold_t *fold, size_t at)                      \
    {                                                                                              \
        type##_lanes a = widen_##format(load_input(fold, 0, at));                                  \
        for (int i = 1; i < fold->input_count; i++)                                                \
            a = combine(a, widen_##format(load_input(fold, i, at)));                               \
        return narrow_##format(finish(a, fold->divisor));                                          \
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
            finish_block(fold.output, fold.second_output, at, streaming,                           \
                         narrow_##format(finish(a, fold.divisor)),                                 \
                         narrow_##format(finish(b, fold.divisor)),                                 \
                         narrow_##format(finish(c, fold.divisor)),                                 \
                         narrow_##format(finish(d, fold.divisor)));                                \
            at += BLOCK_BYTES;                                                                     \
        } while (at < end);                                                                        \
    }

/* fold_<name>() evaluates `body`, which chooses the kernel and the way to run it. */
#define DEFINE_KERNEL(name, bytes, format, type, combine, finish, body)                            \
    DEFINE_FOLD_VECTOR(name, format, type, combine, finish)                                        \
    DEFINE_FOLD_BLOCKS(name, format, type, combine, finish)                                        \
    static const kernel_t name##_kernel = {name##_vector, name##_blocks, bytes};                   \
    TARGET static tutti_status_t fold_##name(void *context, const tutti_fold_t *fold)              \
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

#define DEFINE_SIGNED_KERNELS(type, bits)                                                          \
    DEFINE_EXACT(min_##type, (bits) / 8, type, type, min_##type)                                   \
    DEFINE_EXACT(max_##type, (bits) / 8, type, type, max_##type)                                   \
    DEFINE_AVERAGE(avg_##type, (bits) / 8, uint##bits, uint##bits, divide_##type)

#define DEFINE_INTEGER_KERNELS(bits)                                                               \
    DEFINE_EXACT(sum_uint##bits, (bits) / 8, uint##bits, uint##bits, sum_uint##bits)               \
    DEFINE_EXACT(prod_uint##bits, (bits) / 8, uint##bits, uint##bits, prod_uint##bits)             \
    DEFINE_EXACT(land_uint##bits, (bits) / 8, truth##bits, uint32, band_uint32)                    \
    DEFINE_EXACT(lor_uint##bits, (bits) / 8, truth##bits, uint32, bor_uint32)                      \
    DEFINE_EXACT(lxor_uint##bits, (bits) / 8, truth##bits, uint32, bxor_uint32)                    \
    DEFINE_SIGNED_KERNELS(int##bits, bits)                                                         \
    DEFINE_SIGNED_KERNELS(uint##bits, bits)

#define DEFINE_FLOAT_KERNELS(format, bytes, type)                                                  \
    DEFINE_ROUNDED(sum_##format, bytes, format, type, sum_##type)                                  \
    DEFINE_ROUNDED(prod_##format, bytes, format, type, prod_##type)                                \
    DEFINE_ROUNDED(min_##format, bytes, format, type, min_##type)                                  \
    DEFINE_ROUNDED(max_##format, bytes, format, type, max_##type)                                  \
    DEFINE_AVERAGE(avg_##format, bytes, format, type, divide_##type)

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

#define TABLE_ENTRY(dtype, op, name) [dtype][op] = fold_##name,
