/* A format has widen and narrow, between an element's bits and its accumulator. An accumulator has
 * prepare, combine and finish, which work on `count` of them. */
#pragma once

#include "dialect.h"

#include "../element.h"

#define EACH_LANE UNROLLED_FOR (int i = 0; i < count; i++)

#define COMBINE_CASE(number, op)                                                                   \
    case number:                                                                                   \
        EACH_LANE a[i] = op(a[i], b[i]);                                                           \
        break;

/* ---- Integers ---- */

#define BIT_AND(a, b) ((a) & (b))
#define BIT_OR(a, b) ((a) | (b))
#define BIT_XOR(a, b) ((a) ^ (b))

/* Flipping the sign bit gives signed values the order of unsigned ones. A quotient truncates, so it
 * is that of the magnitude; `wide` holds that and the divisor. */
#define DEFINE_INTEGER(type, bits, wide)                                                           \
    INLINE type##_t widen_##type(type##_t code)                                                    \
    {                                                                                              \
        return code;                                                                               \
    }                                                                                              \
    INLINE type##_t narrow_##type(type##_t value)                                                  \
    {                                                                                              \
        return value;                                                                              \
    }                                                                                              \
    INLINE void flip_##type(type##_t *a, int count, uint32_t op)                                   \
    {                                                                                              \
        if (op == (FOLD_SIGNED | FOLD_MIN) || op == (FOLD_SIGNED | FOLD_MAX))                      \
            EACH_LANE a[i] ^= (type##_t)1 << ((bits)-1);                                           \
    }                                                                                              \
    INLINE void prepare_##type(type##_t *a, int count, uint32_t op)                                \
    {                                                                                              \
        if (op & FOLD_TRUTH)                                                                       \
            EACH_LANE a[i] = truth_##type(a[i]);                                                   \
        flip_##type(a, count, op);                                                                 \
    }                                                                                              \
    INLINE void combine_##type(type##_t *a, const type##_t *b, int count, uint32_t op)             \
    {                                                                                              \
        switch (op & FOLD_OP_MASK) {                                                               \
            COMBINE_CASE(FOLD_SUM, sum_##type)                                                     \
            COMBINE_CASE(FOLD_PROD, prod_##type)                                                   \
            COMBINE_CASE(FOLD_MIN, min_##type)                                                     \
            COMBINE_CASE(FOLD_MAX, max_##type)                                                     \
            COMBINE_CASE(FOLD_AND, BIT_AND)                                                        \
            COMBINE_CASE(FOLD_OR, BIT_OR)                                                          \
        default:                                                                                   \
            EACH_LANE a[i] = BIT_XOR(a[i], b[i]);                                                  \
        }                                                                                          \
    }                                                                                              \
    INLINE type##_t divide_##type(type##_t sum, uint32_t op, int32_t divisor)                      \
    {                                                                                              \
        type##_t sign = MASK(type##_t, (op & FOLD_SIGNED) && sum >> ((bits)-1));                   \
        wide magnitude = (type##_t)((sum ^ sign) - sign);                                          \
                                                                                                   \
        return (type##_t)((magnitude / (wide)divisor ^ sign) - sign);                              \
    }                                                                                              \
    INLINE void finish_##type(type##_t *a, int count, uint32_t op, int32_t divisor)                \
    {                                                                                              \
        flip_##type(a, count, op);                                                                 \
        if (divisor > 1)                                                                           \
            EACH_LANE a[i] = divide_##type(a[i], op, divisor);                                     \
    }

DEFINE_INTEGER(uint8, 8, uint32_t)
DEFINE_INTEGER(uint16, 16, uint32_t)
DEFINE_INTEGER(uint32, 32, uint32_t)
DEFINE_INTEGER(uint64, 64, uint64_t)

/* ---- Floats ---- */

/* Complex numbers fill at most four lanes, so formats with more leave their product out. */
#define DEFINE_FLOAT(type, bits)                                                                   \
    INLINE type##_lanes widen_##type(uint##bits##_t code)                                          \
    {                                                                                              \
        return AS(type##_lanes, code);                                                             \
    }                                                                                              \
    INLINE uint##bits##_t narrow_##type(type##_lanes value)                                        \
    {                                                                                              \
        return AS(uint##bits##_t, value);                                                          \
    }                                                                                              \
    INLINE void prepare_##type(const type##_lanes *a, int count, uint32_t op)                      \
    {                                                                                              \
        (void)a, (void)count, (void)op;                                                            \
    }                                                                                              \
    INLINE void combine_##type(type##_lanes *a, const type##_lanes *b, int count, uint32_t op)     \
    {                                                                                              \
        switch (op) {                                                                              \
            COMBINE_CASE(FOLD_SUM, sum_##type)                                                     \
            COMBINE_CASE(FOLD_PROD, prod_##type)                                                   \
            COMBINE_CASE(FOLD_MIN, min_##type)                                                     \
            COMBINE_CASE(FOLD_MAX, max_##type)                                                     \
        default:                                                                                   \
            UNROLLED_FOR (int i = 0; i < (count <= 4 ? count : 0); i += 2) {                       \
                type##_lanes real = a[i] * b[i] - a[i + 1] * b[i + 1];                             \
                                                                                                   \
                a[i + 1] = a[i] * b[i + 1] + a[i + 1] * b[i];                                      \
                a[i] = real;                                                                       \
            }                                                                                      \
        }                                                                                          \
    }                                                                                              \
    INLINE void finish_##type(type##_lanes *a, int count, uint32_t op, int32_t divisor)            \
    {                                                                                              \
        (void)op;                                                                                  \
        if (divisor > 1)                                                                           \
            EACH_LANE a[i] /= (type##_lanes)divisor;                                               \
        EACH_LANE a[i] = settle_##type(a[i]);                                                      \
    }

DEFINE_FLOAT(float32, 32)
DEFINE_FLOAT(float64, 64)

/* ---- Pairs, which take two lanes each, and only FOLD_MIN or FOLD_MAX ---- */

#define COMBINE_PAIRS(op, type, bits)                                                              \
    UNROLLED_FOR (int i = 0; i < count; i += 2) {                                                  \
        type##_lanes left = AS(type##_lanes, a[i]), right = AS(type##_lanes, b[i]);                \
        a[i] = AS(int##bits##_t, op##_##type(left, right));                                        \
        a[i + 1] = op##_index_##type(left, right, a[i + 1], b[i + 1]);                             \
    }

#define settle_int32(value) (value)
#define settle_int64(value) (value)

#define DEFINE_PAIR(pair, type, bits, value_bits)                                                  \
    typedef int##bits##_t pair##_lanes;                                                            \
    INLINE pair##_lanes widen_##pair(uint##bits##_t code)                                          \
    {                                                                                              \
        return AS(pair##_lanes, code);                                                             \
    }                                                                                              \
    INLINE uint##bits##_t narrow_##pair(pair##_lanes word)                                         \
    {                                                                                              \
        return AS(uint##bits##_t, word);                                                           \
    }                                                                                              \
    INLINE void prepare_##pair(pair##_lanes *a, int count, uint32_t op)                            \
    {                                                                                              \
        (void)op;                                                                                  \
        EACH_LANE a[i] = EXTEND_SIGN(bits, i % 2 ? 32 : (value_bits), a[i]);                       \
    }                                                                                              \
    INLINE void combine_##pair(pair##_lanes *a, const pair##_lanes *b, int count, uint32_t op)     \
    {                                                                                              \
        if (op == FOLD_MIN) {                                                                      \
            COMBINE_PAIRS(min, type, bits)                                                         \
        } else {                                                                                   \
            COMBINE_PAIRS(max, type, bits)                                                         \
        }                                                                                          \
    }                                                                                              \
    INLINE void finish_##pair(pair##_lanes *a, int count, uint32_t op, int32_t divisor)            \
    {                                                                                              \
        (void)op, (void)divisor;                                                                   \
        UNROLLED_FOR (int i = 0; i < count; i += 2) {                                              \
            type##_lanes value = settle_##type(AS(type##_lanes, a[i]));                            \
            a[i] = widen_##pair(CLEAR_PADDING(bits, value_bits, value));                           \
            a[i + 1] = widen_##pair(CLEAR_PADDING(bits, 32, a[i + 1]));                            \
        }                                                                                          \
    }

EACH_PAIR(DEFINE_PAIR)

/* ---- Small floats, which accumulate in float32 ---- */

INLINE float widen_bfloat16(uint16_t code)
{
    return AS(float, (uint32_t)code << 16);
}

INLINE uint16_t narrow_bfloat16(float value)
{
    return (uint16_t)(round_to_bfloat16(value) >> 16);
}

INLINE float widen_float16(uint16_t code)
{
    return decode_float16(code);
}

INLINE uint16_t narrow_float16(float value)
{
    return (uint16_t)encode_float16(value);
}

#define DEFINE_FLOAT8(format, scale)                                                               \
    INLINE float widen_##format(uint8_t code)                                                      \
    {                                                                                              \
        return widen_float16(format##_to_float16((uint16_t)(code << 8))) * (scale);                \
    }                                                                                              \
    INLINE uint8_t narrow_##format(float value)                                                    \
    {                                                                                              \
        uint16_t cut = narrow_float16(round_to_odd(value * (1 / (scale))));                        \
                                                                                                   \
        return (uint8_t)(float16_to_##format(cut) >> 8);                                           \
    }

DEFINE_FLOAT8(e4m3, E4M3_SCALE)
DEFINE_FLOAT8(e5m2, E5M2_SCALE)
