/* The kernels for AVX2 with F16C. */
#include "isa.h"

#ifdef __x86_64__
#include <immintrin.h>

#define VECTOR_BYTES 32
#define TARGET __attribute__((target("avx2,f16c")))
#include "compressed.h"
#include "ends.h"
#include "kernels.h"

const kernel_table_t avx2_kernels = {{EACH_REDUCTION(TABLE_ENTRY)}, avx2_fold_compressed};

void avx2_fold_compressed(const tutti_compressed_fold_t *fold)
{
    fold_in_default_mode(fold);
}

INLINE void stream(char *to, vector_t value)
{
    _mm256_stream_si256((__m256i *)to, (__m256i)value);
}

INLINE void end_streaming(void)
{
    _mm_sfence();
}

INLINE uint64_lanes odd_lanes_64(uint64_lanes a)
{
    return (uint64_lanes)_mm256_unpackhi_epi64((__m256i)a, (__m256i)a);
}

INLINE uint64_lanes even_lanes_64(uint64_lanes a, uint64_lanes b)
{
    return (uint64_lanes)_mm256_unpacklo_epi64((__m256i)a, (__m256i)b);
}

INLINE vector_t load_short(const char *from, size_t bytes)
{
    if (LIKELY(bytes <= 16))
        return (vector_t)_mm256_zextsi128_si256((__m128i)load_ends(from, bytes));
    return (vector_t)_mm256_loadu2_m128i((const void *)(from + bytes - 16), (const void *)from);
}

INLINE void store_short(char *to, size_t bytes, vector_t value)
{
    if (LIKELY(bytes <= 16))
        store_ends(to, bytes, (ends_t)_mm256_castsi256_si128((__m256i)value));
    else
        _mm256_storeu2_m128i((void *)(to + bytes - 16), (void *)to, (__m256i)value);
}

INLINE int has_nan_float32(float32_lanes a, float32_lanes b)
{
    return _mm256_movemask_ps(_mm256_cmp_ps(a, b, _CMP_UNORD_Q));
}

INLINE int has_nan_float64(float64_lanes a, float64_lanes b)
{
    return _mm256_movemask_pd(_mm256_cmp_pd(a, b, _CMP_UNORD_Q));
}

/* Written by lanes, so that the compiler converts each half straight from memory. */
INLINE twice_lanes widen_float16(vector_t halves)
{
    typedef LANES(__int128) int128_lanes;
    int128_lanes both = (int128_lanes)halves;

    return (twice_lanes){_mm256_cvtph_ps((__m128i)both[0]), _mm256_cvtph_ps((__m128i)both[1])};
}

INLINE vector_t narrow_float16(twice_lanes settled)
{
    return (vector_t)_mm256_set_m128i(_mm256_cvtps_ph(settled.high, _MM_FROUND_TO_NEAREST_INT),
                                      _mm256_cvtps_ph(settled.low, _MM_FROUND_TO_NEAREST_INT));
}

INLINE uint32_lanes widen_halves(halves_t halves)
{
    return (uint32_lanes)_mm256_cvtepu16_epi32((__m128i)halves);
}

INLINE halves_t narrow_halves(uint32_lanes words)
{
    return (halves_t)_mm_packus_epi32(_mm256_castsi256_si128((__m256i)words),
                                      _mm256_extracti128_si256((__m256i)words, 1));
}

INLINE int32_t largest_lane(int32_lanes a)
{
    __m128i four =
        _mm_max_epi32(_mm256_castsi256_si128((__m256i)a), _mm256_extracti128_si256((__m256i)a, 1));
    __m128i two = _mm_max_epi32(four, _mm_shuffle_epi32(four, 0x4E));

    return _mm_cvtsi128_si32(_mm_max_epi32(two, _mm_shuffle_epi32(two, 0xB1)));
}

INLINE float32_lanes float16_in_lanes(uint32_lanes code)
{
    return _mm256_cvtph_ps((__m128i)narrow_halves(code));
}

INLINE uint32_lanes float16_of_lanes(float32_lanes settled)
{
    return widen_halves((halves_t)_mm256_cvtps_ph(settled, _MM_FROUND_TO_NEAREST_INT));
}
#endif
