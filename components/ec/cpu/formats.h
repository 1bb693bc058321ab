/* How each datatype gets from memory into an accumulator and back, a vector at a time. A format has
 * widen_<format>() and narrow_<format>(); an accumulator has its ops and divide_<accumulator>(). */
#pragma once

#include "vector.h"

#define COUNT_LANES(lanes) (sizeof(lanes) / sizeof((lanes)[0]))

/* ---- Types that accumulate as they are ---- */

#define DEFINE_FORMAT(format, type, widened, narrowed)                                             \
    INLINE type##_lanes widen_##format(vector_t value)                                             \
    {                                                                                              \
        return (type##_lanes)(widened);                                                            \
    }                                                                                              \
    INLINE vector_t narrow_##format(type##_lanes value)                                            \
    {                                                                                              \
        return (vector_t)(narrowed);                                                               \
    }

/* `exact` holds the divisor, and truncates to the true quotient. It is a float where one is wide
 * enough, since processors divide vectors of those. */
#define DEFINE_INTEGER(type, bits, exact)                                                          \
    DEFINE_FORMAT(type, type, value, value)                                                        \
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
    DEFINE_FORMAT(truth##bits, uint32, truth_uint##bits((uint##bits##_lanes)value), value)

DEFINE_INTEGERS(8, float, float)
DEFINE_INTEGERS(16, float, float)
DEFINE_INTEGERS(32, double, double)
DEFINE_INTEGERS(64, int64_t, uint64_t)

/* The complex product is (ac - bd, ad + bc), on lanes that alternate real and imaginary parts. */
#define DEFINE_FLOAT(type, scalar, complex)                                                        \
    DEFINE_FORMAT(type, type, value, settle_##type(value))                                         \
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
    INLINE wide##_lanes divide_##wide(wide##_lanes sum, int divisor)                               \
    {                                                                                              \
        return (wide##_lanes){divide_##half(sum.low, divisor), divide_##half(sum.high, divisor)};  \
    }

DEFINE_WIDE(twice, float32)
DEFINE_WIDE(fourfold, twice)

INLINE vector_t narrow_float16(twice_lanes value)
{
    return round_to_float16((twice_lanes){settle_float32(value.low), settle_float32(value.high)});
}

/* Splitting into even and odd elements needs no shuffle. */
INLINE twice_lanes widen_bfloat16(vector_t value)
{
    return (twice_lanes){(float32_lanes)(value << 16), (float32_lanes)(value & 0xFFFF0000)};
}

INLINE vector_t narrow_bfloat16(twice_lanes value)
{
    return round_to_bfloat16(settle_float32(value.low)) >> 16 |
           (round_to_bfloat16(settle_float32(value.high)) & 0xFFFF0000);
}

INLINE twice_lanes widen_scaled(uint16_lanes halves, float scale)
{
    twice_lanes value = widen_float16((vector_t)halves);

    return (twice_lanes){value.low * scale, value.high * scale};
}

INLINE uint16_lanes narrow_scaled(twice_lanes value, float scale)
{
    return (uint16_lanes)narrow_float16(
        (twice_lanes){round_to_odd(value.low / scale), round_to_odd(value.high / scale)});
}

#define DEFINE_FLOAT8(format, scale)                                                               \
    INLINE fourfold_lanes widen_##format(vector_t value)                                           \
    {                                                                                              \
        return (fourfold_lanes){                                                                   \
            widen_scaled(format##_to_float16((uint16_lanes)value << 8), scale),                    \
            widen_scaled(format##_to_float16((uint16_lanes)value), scale)};                        \
    }                                                                                              \
    OUTLINE vector_t narrow_##format(fourfold_lanes value)                                         \
    {                                                                                              \
        return (vector_t)(float16_to_##format(narrow_scaled(value.low, scale)) >> 8 |              \
                          float16_to_##format(narrow_scaled(value.high, scale)));                  \
    }

DEFINE_FLOAT8(e4m3, E4M3_SCALE)
DEFINE_FLOAT8(e5m2, E5M2_SCALE)
