/* A compressed fold of one group, for every executor. It works on the lanes of element.h, and its
 * bytes are the same however many those are. The includer also defines:
 *
 *   LANE_COUNT                        at most 8
 *   UNROLLED_FOR                      a loop whose index is a constant in each turn
 *   load_lanes(from, width, count)    `count` numbers of `width` bytes, at most LANE_COUNT, and
 * zeros store_lanes(to, width, count, a)  likewise load_scale, store_scale           the 16 bits at
 * an address largest_lane(a)                   of int32_lanes
 *   float16_in_lanes, float16_of_lanes  as decode_float16 and encode_float16
 *
 * A group of int8 or fp8 is 8 words and a scale. Element i has byte i / 8 of word i % 8, so that no
 * lane needs another's. The scale is the group's largest finite magnitude as a float32, without its
 * sign and its last 15 bits; as it is cut and not rounded, no value ever grows past it. What is not
 * finite has a code of its own, and leaves the scale to its neighbours. A group of bf16 is just 32
 * of those. */
#pragma once

#include "compressed_group.h"
#include "element.h"

enum {
    GROUP_VECTORS = GROUP_ELEMENTS / LANE_COUNT,
    WORD_VECTORS = GROUP_VECTORS / 4,
    SCALE_SHIFT = 15,
    FLOAT32_INFINITY = 0x7F800000,
    LEAST_SCALE = (127 - 119) << 23, /* any code's limit over this is still finite */
    E4M3_REBIAS = (127 - 7) << 23,
    E4M3_LEAST_NORMAL = (127 - 6) << 23 /* as a float32 */
};

#define EACH_VECTOR UNROLLED_FOR (int i = 0; i < GROUP_VECTORS; i++)
#define EACH_WORD UNROLLED_FOR (int word = 0; word < WORD_VECTORS; word++)
#define EACH_BYTE UNROLLED_FOR (int byte = 0; byte < 4; byte++)

INLINE int32_lanes magnitude_of(float32_lanes value)
{
    return AS(int32_lanes, value) & 0x7FFFFFFF;
}

/* ---- Codes, of values up to their limit ---- */

#define INT8_LIMIT 127.0F
#define FP8_LIMIT 448.0F

/* The value plus 128, and 0 for a NaN. The last place of 2^23 is 1, so adding that rounds. */
INLINE uint32_lanes encode_int8(float32_lanes value)
{
    return AS(uint32_lanes, value + (0x1p23F + 128)) & 0xFF &
           MASK(uint32_lanes, magnitude_of(value) < FLOAT32_INFINITY);
}

INLINE float32_lanes decode_int8(uint32_lanes code)
{
    float32_lanes value = AS(float32_lanes, code | 0x4B000000U) - (0x1p23F + 128);

    return AS(float32_lanes, AS(uint32_lanes, value) | MASK(uint32_lanes, code == 0));
}

/* E4M3. The last place of 2^14 is its least value. */
INLINE uint32_lanes encode_fp8(float32_lanes value)
{
    int32_lanes magnitude = magnitude_of(value);
    int32_lanes subnormal = AS(int32_lanes, AS(float32_lanes, magnitude) + 0x1p14F) & 0xF;
    int32_lanes code =
        AS(int32_lanes, ROUND_AT(AS(uint32_lanes, magnitude) - E4M3_REBIAS, 20) >> 20);

    code = SELECT(int32_lanes, magnitude < E4M3_LEAST_NORMAL, subnormal, code);
    return SELECT(uint32_lanes, magnitude < FLOAT32_INFINITY,
                  AS(uint32_lanes, code) | (AS(uint32_lanes, value) >> 24 & 0x80), 0x7F);
}

INLINE float32_lanes decode_fp8(uint32_lanes code)
{
    int32_lanes magnitude = AS(int32_lanes, code & 0x7F);
    int32_lanes bits = (magnitude << 20) + E4M3_REBIAS;
    float32_lanes subnormal = AS(float32_lanes, bits + (1 << 23)) - 0x1p-6F;

    bits = SELECT(int32_lanes, magnitude < 8, AS(int32_lanes, subnormal), bits);
    bits |= MASK(int32_lanes, magnitude == 0x7F);
    return AS(float32_lanes, AS(uint32_lanes, bits) | (code & 0x80) << 24);
}

/* ---- Groups with a scale ---- */

INLINE uint32_t find_scale(const float32_lanes *sums)
{
    int32_lanes largest = {0};

    EACH_VECTOR
    {
        int32_lanes magnitude = magnitude_of(sums[i]);

        largest = max_int32(largest, magnitude & MASK(int32_lanes, magnitude < FLOAT32_INFINITY));
    }

    int32_t bits = largest_lane(largest);

    return (uint32_t)(bits > LEAST_SCALE ? bits : LEAST_SCALE) >> SCALE_SHIFT;
}

INLINE float scale_value(uint32_t scale)
{
    union {
        uint32_t bits;
        float value;
    } same = {scale << SCALE_SHIFT};

    return same.value;
}

/* A limit times its inverse is exactly 1, so the scale itself comes back unchanged. */
#define DEFINE_SCALED(format, limit)                                                               \
    INLINE void add_##format(float32_lanes *sums, uint64_t from)                                   \
    {                                                                                              \
        float scale = scale_value(load_scale(from + GROUP_ELEMENTS));                              \
                                                                                                   \
        EACH_WORD                                                                                  \
        {                                                                                          \
            uint32_lanes codes =                                                                   \
                load_lanes(from + 4 * LANE_COUNT * (uint64_t)word, 4, LANE_COUNT);                 \
                                                                                                   \
            EACH_BYTE sums[byte * WORD_VECTORS + word] +=                                          \
                decode_##format(codes >> 8 * byte & 0xFF) * (1 / (limit)) * scale;                 \
        }                                                                                          \
    }                                                                                              \
    INLINE void store_##format(const float32_lanes *sums, uint64_t to)                             \
    {                                                                                              \
        uint32_t scale = find_scale(sums);                                                         \
        float factor = (limit) / scale_value(scale);                                               \
                                                                                                   \
        EACH_WORD                                                                                  \
        {                                                                                          \
            uint32_lanes codes = {0};                                                              \
                                                                                                   \
            EACH_BYTE codes |= encode_##format(sums[byte * WORD_VECTORS + word] * factor)          \
                               << 8 * byte;                                                        \
            store_lanes(to + 4 * LANE_COUNT * (uint64_t)word, 4, LANE_COUNT, codes);               \
        }                                                                                          \
        store_scale(to + GROUP_ELEMENTS, scale);                                                   \
    }

DEFINE_SCALED(int8, INT8_LIMIT)
DEFINE_SCALED(fp8, FP8_LIMIT)

/* ---- Groups of floats, which have `count` elements in memory ---- */

#define DEFINE_FLOATS(format, width, widened, narrowed)                                            \
    INLINE void add_##format(float32_lanes *sums, uint64_t from, int count)                        \
    {                                                                                              \
        EACH_VECTOR                                                                                \
        {                                                                                          \
            uint32_lanes code = load_lanes(from + (width)*LANE_COUNT * (uint64_t)i, width,         \
                                           count - i * LANE_COUNT);                                \
                                                                                                   \
            sums[i] += widened;                                                                    \
        }                                                                                          \
    }                                                                                              \
    INLINE void store_##format(const float32_lanes *sums, uint64_t to, int count)                  \
    {                                                                                              \
        EACH_VECTOR                                                                                \
        {                                                                                          \
            float32_lanes value = settle_float32(sums[i]);                                         \
                                                                                                   \
            store_lanes(to + (width)*LANE_COUNT * (uint64_t)i, width, count - i * LANE_COUNT,      \
                        narrowed);                                                                 \
        }                                                                                          \
    }

DEFINE_FLOATS(float32, 4, AS(float32_lanes, code), AS(uint32_lanes, value))
DEFINE_FLOATS(float16, 2, float16_in_lanes(code), float16_of_lanes(value))
DEFINE_FLOATS(bfloat16, 2, AS(float32_lanes, code << 16), round_to_bfloat16(value) >> 16)

/* A finite value that would round to infinity is cut instead. */
INLINE void store_bf16(float32_lanes *sums, uint64_t to)
{
    EACH_VECTOR
    {
        int32_lanes magnitude = magnitude_of(sums[i]);
        uint32_lanes cut = MASK(uint32_lanes, magnitude > 0x7F7F0000) &
                           MASK(uint32_lanes, magnitude < FLOAT32_INFINITY) & 0xFFFF;

        sums[i] = AS(float32_lanes, AS(uint32_lanes, sums[i]) & ~cut);
    }
    store_bfloat16(sums, to, GROUP_ELEMENTS);
}

/* ---- Any group ---- */

/* Adding to -0 changes nothing. */
INLINE void clear_group(float32_lanes *sums)
{
    uint32_lanes zeros = {0};

    EACH_VECTOR sums[i] = AS(float32_lanes, zeros | 0x80000000U);
}

/* `count` is of the elements that an uncompressed group has. */
INLINE void add_group(float32_lanes *sums, int format, uint64_t from, int count)
{
    if (format == GROUP_INT8)
        add_int8(sums, from);
    else if (format == GROUP_FP8)
        add_fp8(sums, from);
    else if (format == GROUP_FLOAT32)
        add_float32(sums, from, count);
    else if (format == GROUP_FLOAT16)
        add_float16(sums, from, count);
    else
        add_bfloat16(sums, from, format == GROUP_BF16 ? GROUP_ELEMENTS : count);
}

INLINE void store_group(float32_lanes *sums, int divisor, int format, uint64_t to, int count)
{
    if (divisor > 1)
        EACH_VECTOR sums[i] /= (float)divisor;
    if (format == GROUP_INT8)
        store_int8(sums, to);
    else if (format == GROUP_FP8)
        store_fp8(sums, to);
    else if (format == GROUP_BF16)
        store_bf16(sums, to);
    else if (format == GROUP_FLOAT32)
        store_float32(sums, to, count);
    else if (format == GROUP_FLOAT16)
        store_float16(sums, to, count);
    else
        store_bfloat16(sums, to, count);
}
