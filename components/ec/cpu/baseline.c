/* The kernels for what every processor of the architecture has: SSE2 on x86-64, NEON on Arm. */
#include "isa.h"

#if defined(__x86_64__)
#include <emmintrin.h>
#elif defined(__aarch64__)
#include <arm_neon.h>
#endif

#define VECTOR_BYTES 16
#define TARGET
#include "compressed.h"
#include "ends.h"
#include "kernels.h"

const kernel_table_t baseline_kernels = {{EACH_REDUCTION(TABLE_ENTRY)}, fold_in_default_mode};

#ifdef __x86_64__
INLINE void stream(char *to, vector_t value)
{
    _mm_stream_si128((__m128i *)to, (__m128i)value);
}

INLINE void end_streaming(void)
{
    _mm_sfence();
}

INLINE int has_nan_float32(float32_lanes a, float32_lanes b)
{
    return _mm_movemask_ps(_mm_cmpunord_ps(a, b));
}

INLINE int has_nan_float64(float64_lanes a, float64_lanes b)
{
    return _mm_movemask_pd(_mm_cmpunord_pd(a, b));
}
#else
INLINE void stream(char *to, vector_t value)
{
    store(to, value);
}

INLINE void end_streaming(void)
{
}

INLINE bool any_lane(uint64_lanes mask)
{
    return mask[0] | mask[1];
}

INLINE int has_nan_float32(float32_lanes a, float32_lanes b)
{
    return any_lane((uint64_lanes)((a != a) | (b != b)));
}

INLINE int has_nan_float64(float64_lanes a, float64_lanes b)
{
    return any_lane((uint64_lanes)((a != a) | (b != b)));
}
#endif

INLINE uint64_lanes odd_lanes_64(uint64_lanes a)
{
    return (uint64_lanes){a[1], a[1]};
}

INLINE uint64_lanes even_lanes_64(uint64_lanes a, uint64_lanes b)
{
    return (uint64_lanes){a[0], b[0]};
}

INLINE vector_t load_short(const char *from, size_t bytes)
{
    return (vector_t)load_ends(from, bytes);
}

INLINE void store_short(char *to, size_t bytes, vector_t value)
{
    store_ends(to, bytes, (ends_t)value);
}

INLINE uint32_lanes widen_halves(halves_t halves)
{
    return __builtin_convertvector(halves, uint32_lanes);
}

INLINE halves_t narrow_halves(uint32_lanes words)
{
    return __builtin_convertvector(words, halves_t);
}

INLINE int32_t largest_lane(int32_lanes a)
{
    a = max_int32(a, (int32_lanes){a[2], a[3], a[0], a[1]});
    return a[0] > a[1] ? a[0] : a[1];
}

INLINE float32_lanes float16_in_lanes(uint32_lanes code)
{
    return decode_float16(code);
}

INLINE uint32_lanes float16_of_lanes(float32_lanes settled)
{
    return encode_float16(settled);
}

#ifdef __aarch64__
INLINE twice_lanes widen_float16(vector_t halves)
{
    return (twice_lanes){vcvt_f32_f16(vget_low_f16((float16x8_t)halves)),
                         vcvt_high_f32_f16((float16x8_t)halves)};
}

INLINE vector_t narrow_float16(twice_lanes settled)
{
    return (vector_t)vcvt_high_f16_f32(vcvt_f16_f32(settled.low), settled.high);
}
#else
/* These are long enough that a call costs little, and inlining them much compile time. */
OUTLINE float32_lanes decode_lower_halves(vector_t halves)
{
    return decode_float16(halves);
}

OUTLINE vector_t encode_halves(float32_lanes low, float32_lanes high)
{
    return encode_float16(low) | encode_float16(high) << 16;
}

INLINE twice_lanes widen_float16(vector_t halves)
{
    return (twice_lanes){decode_lower_halves(halves), decode_lower_halves(halves >> 16)};
}

INLINE vector_t narrow_float16(twice_lanes settled)
{
    return encode_halves(settled.low, settled.high);
}
#endif
