/* What each op and conversion does to one element, for every executor. The code works on "lanes",
 * which are a vector on a CPU and can be one scalar on a device. The includer defines:
 *
 *   LANES(type)         lanes of a scalar type
 *   AS(lanes, value)    the same bits as other lanes of the same size
 *   MASK(lanes, test)   all ones where a comparison holds, and else zero
 *   INLINE              what precedes each function
 *
 * It must be compiled without contraction, since a fused multiply-add rounds differently. */
#pragma once

#include <stdint.h>

#ifdef __FAST_MATH__
#error "reductions depend on IEEE 754 arithmetic: build without -ffast-math and -Ofast"
#endif

typedef LANES(int8_t) int8_lanes;
typedef LANES(uint8_t) uint8_lanes;
typedef LANES(int16_t) int16_lanes;
typedef LANES(uint16_t) uint16_lanes;
typedef LANES(int32_t) int32_lanes;
typedef LANES(uint32_t) uint32_lanes;
typedef LANES(int64_t) int64_lanes;
typedef LANES(uint64_t) uint64_lanes;
typedef LANES(float) float32_lanes;
typedef LANES(double) float64_lanes;

#define SELECT(lanes, test, yes, no) ((MASK(lanes, test) & (yes)) | (~MASK(lanes, test) & (no)))

#define DEFINE_OP(op, type, result)                                                                \
    INLINE type##_lanes op##_##type(type##_lanes a, type##_lanes b)                                \
    {                                                                                              \
        return result;                                                                             \
    }

/* ---- Integers ---- */

/* Sums and products are unsigned for both signs: the bits are the same, and wrapping is defined. */
#define DEFINE_INTEGER_OPS(bits)                                                                   \
    DEFINE_OP(sum, uint##bits, a + b)                                                              \
    DEFINE_OP(prod, uint##bits, (1U * a * b))                                                      \
    DEFINE_OP(min, uint##bits, SELECT(uint##bits##_lanes, a < b, a, b))                            \
    DEFINE_OP(max, uint##bits, SELECT(uint##bits##_lanes, a > b, a, b))                            \
    DEFINE_OP(min, int##bits, SELECT(int##bits##_lanes, a < b, a, b))                              \
    DEFINE_OP(max, int##bits, SELECT(int##bits##_lanes, a > b, a, b))                              \
    INLINE uint##bits##_lanes truth_uint##bits(uint##bits##_lanes a)                               \
    {                                                                                              \
        return MASK(uint##bits##_lanes, a != 0) & 1;                                               \
    }

DEFINE_INTEGER_OPS(8)
DEFINE_INTEGER_OPS(16)
DEFINE_INTEGER_OPS(32)
DEFINE_INTEGER_OPS(64)

/* These serve every width, and on truth values they are the logical ops. */
DEFINE_OP(band, uint32, (a & b))
DEFINE_OP(bor, uint32, a | b)
DEFINE_OP(bxor, uint32, a ^ b)

/* ---- Floats ---- */

/* MIN drops the greater operand and ORs what is left. Where neither is greater, either one is a
 * NaN, and so is the result, or they are equal, and unlike zeros give -0.
 *
 * Which NaN an operation yields depends on the processor and on the order in which the compiler put
 * the operands, so every result is settled on one. */
#define DEFINE_FLOAT_OPS(type, word, quiet_nan)                                                    \
    DEFINE_OP(sum, type, a + b)                                                                    \
    DEFINE_OP(prod, type, (a * b))                                                                 \
    INLINE type##_lanes min_##type(type##_lanes a, type##_lanes b)                                 \
    {                                                                                              \
        return AS(type##_lanes,                                                                    \
                  (AS(word, a) & ~MASK(word, a > b)) | (AS(word, b) & ~MASK(word, b > a)));        \
    }                                                                                              \
    DEFINE_OP(max, type, -min_##type(-a, -b))                                                      \
    INLINE type##_lanes settle_##type(type##_lanes a)                                              \
    {                                                                                              \
        return AS(type##_lanes, SELECT(word, a != a, quiet_nan, AS(word, a)));                     \
    }

DEFINE_FLOAT_OPS(float32, uint32_lanes, 0x7FC00000U)
DEFINE_FLOAT_OPS(float64, uint64_lanes, 0x7FF8000000000000U)

/* ---- Pairs ---- */

/* The value of MINLOC is that of MIN, and this is its index: the lower one, unless one value beats
 * the other. A NaN beats any number, and neither of two NaNs, or of two zeros, beats the other. */
#define DEFINE_INDEX_OP(op, type, word, is_no_better)                                              \
    INLINE word op##_index_##type(type##_lanes a, type##_lanes b, word i, word j)                  \
    {                                                                                              \
        word a_wins = ~MASK(word, a is_no_better b) & MASK(word, b == b);                          \
        word b_wins = ~MASK(word, b is_no_better a) & MASK(word, a == a);                          \
        word takes_j = b_wins | (~a_wins & MASK(word, j < i));                                     \
        return (takes_j & j) | (~takes_j & i);                                                     \
    }

#define DEFINE_INDEX_OPS(type, word)                                                               \
    DEFINE_INDEX_OP(min, type, word, >=)                                                           \
    DEFINE_INDEX_OP(max, type, word, <=)

DEFINE_INDEX_OPS(int32, int32_lanes)
DEFINE_INDEX_OPS(int64, int64_lanes)
DEFINE_INDEX_OPS(float32, int32_lanes)
DEFINE_INDEX_OPS(float64, int64_lanes)

/* A pair is two words of one width. X(pair, type, bits, value_bits) gives the type as which its
 * value is compared, that width, and how much of the first word is no padding. */
#define EACH_PAIR(X)                                                                               \
    X(int16_int32, int32, 32, 16)                                                                  \
    X(int32_int32, int32, 32, 32)                                                                  \
    X(int64_int32, int64, 64, 64)                                                                  \
    X(float32_int32, float32, 32, 32)                                                              \
    X(float64_int32, float64, 64, 64)

/* Of a word whose low `used` bits are a number: its padding becomes the sign, or zeros. */
#define EXTEND_SIGN(bits, used, word)                                                              \
    (AS(int##bits##_lanes, AS(uint##bits##_lanes, word) << ((bits) - (used))) >> ((bits) - (used)))
#define CLEAR_PADDING(bits, used, word)                                                            \
    (AS(uint##bits##_lanes, word) & ~(uint##bits##_t)0 >> ((bits) - (used)))

/* ---- Small floats. Narrowing rounds to nearest even, and takes settled values. ---- */

/* Adds what carries into bit `low_bits` exactly when rounding there goes up. */
#define ROUND_AT(bits, low_bits) ((bits) + ((1 << ((low_bits)-1)) - 1) + ((bits) >> (low_bits)&1))

/* The upper half of the result is the bfloat16. */
INLINE uint32_lanes round_to_bfloat16(float32_lanes value)
{
    return ROUND_AT(AS(uint32_lanes, value), 16);
}

enum {
    FLOAT16_REBIAS = (127 - 15) << 23,
    FLOAT16_LEAST_NORMAL = (127 - 14) << 23, /* as a float32 */
    FLOAT16_INFINITY = 0x7C00,
    FLOAT16_NAN = 0x7E00
};

/* For processors with no instruction for it. The float16 is the lower half of `code`. */
INLINE float32_lanes decode_float16(uint32_lanes code)
{
    int32_lanes magnitude = AS(int32_lanes, code & 0x7FFF);
    int32_lanes bits = (magnitude << 13) + FLOAT16_REBIAS;
    float32_lanes subnormal = AS(float32_lanes, bits + (1 << 23)) - 0x1p-14F;

    bits = SELECT(int32_lanes, magnitude < 0x400, AS(int32_lanes, subnormal), bits);
    bits |= MASK(int32_lanes, magnitude >= FLOAT16_INFINITY) & 0x7F800000;
    return AS(float32_lanes, AS(uint32_lanes, bits) | (code & 0x8000) << 16);
}

INLINE uint32_lanes encode_float16(float32_lanes value)
{
    int32_lanes magnitude = AS(int32_lanes, value) & 0x7FFFFFFF;
    /* The last place of 0.5 is the least float16, so this sum rounds a subnormal. */
    int32_lanes subnormal = AS(int32_lanes, AS(float32_lanes, magnitude) + 0.5F) & 0x7FF;
    int32_lanes code = ROUND_AT(magnitude - FLOAT16_REBIAS, 13) >> 13;

    code = SELECT(int32_lanes, magnitude < FLOAT16_LEAST_NORMAL, subnormal, code);
    code = SELECT(int32_lanes, code > FLOAT16_INFINITY, FLOAT16_INFINITY, code);
    code |= MASK(int32_lanes, magnitude > 0x7F800000) & FLOAT16_NAN;
    return AS(uint32_lanes, code) | (AS(uint32_lanes, value) >> 16 & 0x8000);
}

/* The 8-bit floats travel by way of float16, as the upper byte of 16-bit lanes. E5M2 is the upper
 * byte of a float16. E4M3 fits one likewise, a bit lower down and so E4M3_SCALE times too small. */
#define E4M3_SCALE 256.0F
#define E5M2_SCALE 1.0F

INLINE uint16_lanes e5m2_to_float16(uint16_lanes code)
{
    return code & 0xFF00;
}

INLINE uint16_lanes e4m3_to_float16(uint16_lanes code)
{
    uint16_lanes magnitude = code & 0x7F00;

    return (code & 0x8000) | magnitude >> 1 | (MASK(uint16_lanes, magnitude == 0x7F00) & 0x7C00);
}

/* Keeps five bits of fraction, the last of them set if anything was cut. That fits a float16 and
 * rounds to 8 bits as the whole value would, so the way through float16 rounds only once. */
INLINE float32_lanes round_to_odd(float32_lanes value)
{
    const uint32_t cut = (1U << 18) - 1;
    uint32_lanes bits = AS(uint32_lanes, value);

    return AS(float32_lanes, (bits | ((bits & cut) + cut)) & ~cut);
}

INLINE uint16_lanes float16_to_e5m2(uint16_lanes float16)
{
    return ROUND_AT(float16, 8) & 0xFF00;
}

/* E4M3 has no infinity, so what rounds past 448 becomes its NaN. */
INLINE uint16_lanes float16_to_e4m3(uint16_lanes float16)
{
    uint16_lanes code = ROUND_AT(float16 & 0x7FFF, 7) >> 7;

    return SELECT(uint16_lanes, AS(int16_lanes, code) >= 0x7F, 0x7F00,
                  (float16 & 0x8000) | code << 8);
}
