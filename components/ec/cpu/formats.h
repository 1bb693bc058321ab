/* How each datatype gets from memory into an accumulator and back, a vector at a time. A format has
 * widen and narrow; an accumulator has its ops, divide, has_nan and settle. */
#pragma once

#include "vector.h"

#define COUNT_LANES(lanes) (sizeof(lanes) / sizeof((lanes)[0]))

/* ---- Types that accumulate as they are ---- */

#define DEFINE_FORMAT(format, type, widened)                                                       \
    INLINE type##_lanes widen_##format(vector_t value)                                             \
    {                                                                                              \
        return (type##_lanes)(widened);                                                            \
    }                                                                                              \
    INLINE vector_t narrow_##format(type##_lanes value)                                            \
    {                                                                                              \
        return (vector_t)value;                                                                    \
    }

/* `exact` holds the divisor, and truncates to the true quotient. It is a float where one is wide
 * enough, since processors divide vectors of those. */
#define DEFINE_INTEGER(type, bits, exact)                                                          \
    DEFINE_FORMAT(type, type, value)                                                               \
    INLINE int has_nan_##type(type##_lanes a, type##_lanes b)                                      \
    {                                                                                              \
        (void)a, (void)b;                                                                          \
        return 0;                                                                                  \
    }                                                                                              \
    INLINE type##_lanes settle_##type(type##_lanes a)                                              \
    {                                                                                              \
        return a;                                                                                  \
    }                                                                                              \
    OUTLINE uint##bits##_lanes divide_##type(uint##bits##_lanes sum, int divisor)                  \
    {                                                                                              \
        type##_lanes lanes = (type##_lanes)sum;                                                    \
        for (size_t i = 0; i < COUNT_LANES(lanes); i++)                                            \
            lanes[i] = (type##_t)((exact)lanes[i] / (exact)divisor);                               \
        return (uint##bits##_lanes)lanes;                                                          \
    }

#define DEFINE_INTEGERS(bits, signed_exact, unsigned_exact)                                        \
    DEFINE_INTEGER(int##bits, bits, signed_exact)                                                  \
    DEFINE_INTEGER(uint##bits, bits, unsigned_exact)                                               \
    DEFINE_FORMAT(truth##bits, uint32, truth_uint##bits((uint##bits##_lanes)value))

DEFINE_INTEGERS(8, float, float)
DEFINE_INTEGERS(16, float, float)
DEFINE_INTEGERS(32, double, double)
DEFINE_INTEGERS(64, int64_t, uint64_t)

/* The complex product is (ac - bd, ad + bc), on lanes that alternate real and imaginary parts. */
#define DEFINE_FLOAT(type, scalar, complex)                                                        \
    DEFINE_FORMAT(type, type, value)                                                               \
    INLINE type##_lanes divide_##type(type##_lanes sum, int divisor)                               \
    {                                                                                              \
        return sum / (scalar)divisor;                                                              \
    }                                                                                              \
    OUTLINE type##_lanes prod_##complex(type##_lanes a, type##_lanes b)                            \
    {                                                                                              \
        type##_lanes real = a, imaginary = a, swapped = b, signs = b;                              \
        _Pragma("GCC unroll 16") for (size_t i = 0; i < COUNT_LANES(a); i++)                       \
        {                                                                                          \
            real[i] = a[i & ~1U];                                                                  \
            imaginary[i] = a[i | 1];                                                               \
            swapped[i] = b[i ^ 1];                                                                 \
            signs[i] = i & 1 ? 1 : -1;                                                             \
        }                                                                                          \
        return real * b + imaginary * signs * swapped;                                             \
    }

DEFINE_FLOAT(float32, float, complex64)
DEFINE_FLOAT(float64, double, complex128)

/* ---- Pairs, whose values and indices both accumulate in the even lanes ---- */

#define DEFINE_PAIR_OP(op, pair, type)                                                             \
    DEFINE_OP(op##loc, pair,                                                                       \
              ((pair##_lanes){op##_##type(a.value, b.value),                                       \
                              op##_index_##type(a.value, b.value, a.index, b.index)}))

#define DEFINE_PAIR(pair, type, bits, value_bits)                                                  \
    typedef struct {                                                                               \
        type##_lanes value;                                                                        \
        int##bits##_lanes index;                                                                   \
    } pair##_lanes;                                                                                \
    DEFINE_PAIR_OP(min, pair, type)                                                                \
    DEFINE_PAIR_OP(max, pair, type)                                                                \
    INLINE pair##_lanes widen_##pair(vector_t words)                                               \
    {                                                                                              \
        return (pair##_lanes){(type##_lanes)EXTEND_SIGN(bits, value_bits, words),                  \
                              EXTEND_SIGN(bits, 32, odd_lanes_##bits((uint64_lanes)words))};       \
    }                                                                                              \
    INLINE vector_t narrow_##pair(pair##_lanes a)                                                  \
    {                                                                                              \
        return (vector_t)even_lanes_##bits((uint64_lanes)CLEAR_PADDING(bits, value_bits, a.value), \
                                           (uint64_lanes)CLEAR_PADDING(bits, 32, a.index));        \
    }                                                                                              \
    INLINE int has_nan_##pair(pair##_lanes a, pair##_lanes b)                                      \
    {                                                                                              \
        return has_nan_##type(a.value, b.value);                                                   \
    }                                                                                              \
    INLINE pair##_lanes settle_##pair(pair##_lanes a)                                              \
    {                                                                                              \
        return (pair##_lanes){settle_##type(a.value), a.index};                                    \
    }

/* As odd_lanes_64 and even_lanes_64, for lanes of 32 bits. */
INLINE uint64_lanes odd_lanes_32(uint64_lanes a)
{
    return a >> 32;
}

INLINE uint64_lanes even_lanes_32(uint64_lanes a, uint64_lanes b)
{
    return (a & UINT32_MAX) | b << 32;
}

EACH_PAIR(DEFINE_PAIR)

/* ---- Small floats, whose vector widens to two or four of float32 ---- */

typedef struct {
    twice_lanes low, high;
} fourfold_lanes;

#define DEFINE_WIDE_OP(op, wide, half)                                                             \
    DEFINE_OP(op, wide, ((wide##_lanes){op##_##half(a.low, b.low), op##_##half(a.high, b.high)}))

#define DEFINE_WIDE(wide, half)                                                                    \
    DEFINE_WIDE_OP(sum, wide, half)                                                                \
    DEFINE_WIDE_OP(prod, wide, half)                                                               \
    DEFINE_WIDE_OP(min, wide, half)                                                                \
    DEFINE_WIDE_OP(max, wide, half)                                                                \
    INLINE int has_nan_##wide(wide##_lanes a, wide##_lanes b)                                      \
    {                                                                                              \
        return has_nan_##half(a.low, a.high) | has_nan_##half(b.low, b.high);                      \
    }                                                                                              \
    INLINE wide##_lanes settle_##wide(wide##_lanes a)                                              \
    {                                                                                              \
        return (wide##_lanes){settle_##half(a.low), settle_##half(a.high)};                        \
    }                                                                                              \
    INLINE wide##_lanes divide_##wide(wide##_lanes sum, int divisor)                               \
    {                                                                                              \
        return (wide##_lanes){divide_##half(sum.low, divisor), divide_##half(sum.high, divisor)};  \
    }

DEFINE_WIDE(twice, float32)
DEFINE_WIDE(fourfold, twice)

/* Splitting into even and odd elements needs no shuffle. */
INLINE twice_lanes widen_bfloat16(vector_t value)
{
    return (twice_lanes){(float32_lanes)(value << 16), (float32_lanes)(value & 0xFFFF0000)};
}

INLINE vector_t narrow_bfloat16(twice_lanes value)
{
    return round_to_bfloat16(value.low) >> 16 | (round_to_bfloat16(value.high) & 0xFFFF0000);
}

INLINE twice_lanes widen_scaled(uint16_lanes halves, float scale)
{
    twice_lanes value = widen_float16((vector_t)halves);

    return (twice_lanes){value.low * scale, value.high * scale};
}

/* Even and odd elements each take the upper byte of 16-bit lanes in turn. */
#define DEFINE_FLOAT8(format, scale)                                                               \
    INLINE fourfold_lanes widen_##format(vector_t value)                                           \
    {                                                                                              \
        uint16_lanes even = (uint16_lanes)value << 8, odd = (uint16_lanes)value;                   \
        return (fourfold_lanes){widen_scaled(format##_to_float16(even), scale),                    \
                                widen_scaled(format##_to_float16(odd), scale)};                    \
    }                                                                                              \
    OUTLINE uint16_lanes encode_##format(float32_lanes low, float32_lanes high)                    \
    {                                                                                              \
        twice_lanes cut = {round_to_odd(low / (scale)), round_to_odd(high / (scale))};             \
        return float16_to_##format((uint16_lanes)narrow_float16(cut));                             \
    }                                                                                              \
    INLINE vector_t narrow_##format(fourfold_lanes value)                                          \
    {                                                                                              \
        return (vector_t)(encode_##format(value.low.low, value.low.high) >> 8 |                    \
                          encode_##format(value.high.low, value.high.high));                       \
    }

DEFINE_FLOAT8(e4m3, E4M3_SCALE)
DEFINE_FLOAT8(e5m2, E5M2_SCALE)
