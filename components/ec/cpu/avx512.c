/* The kernels for AVX-512 (F, BW, DQ and VL). */
#include "isa.h"

#ifdef __x86_64__
#include <immintrin.h>

#define VECTOR_BYTES 64
#define TARGET __attribute__((target("avx512f,avx512bw,avx512dq,avx512vl")))
#include "kernels.h"

const kernel_table_t avx512_kernels = {{EACH_REDUCTION(TABLE_ENTRY)}, avx2_fold_compressed};

INLINE void stream(char *to, vector_t value)
{
    _mm512_stream_si512((__m512i *)to, (__m512i)value);
}

INLINE void end_streaming(void)
{
    _mm_sfence();
}

INLINE uint64_lanes odd_lanes_64(uint64_lanes a)
{
    return (uint64_lanes)_mm512_unpackhi_epi64((__m512i)a, (__m512i)a);
}

INLINE uint64_lanes even_lanes_64(uint64_lanes a, uint64_lanes b)
{
    return (uint64_lanes)_mm512_unpacklo_epi64((__m512i)a, (__m512i)b);
}

INLINE vector_t load_short(const char *from, size_t bytes)
{
    return (vector_t)_mm512_maskz_loadu_epi8((1ULL << bytes) - 1, from);
}

INLINE void store_short(char *to, size_t bytes, vector_t value)
{
    _mm512_mask_storeu_epi8(to, (1ULL << bytes) - 1, (__m512i)value);
}

INLINE int has_nan_float32(float32_lanes a, float32_lanes b)
{
    return _mm512_cmp_ps_mask(a, b, _CMP_UNORD_Q);
}

INLINE int has_nan_float64(float64_lanes a, float64_lanes b)
{
    return _mm512_cmp_pd_mask(a, b, _CMP_UNORD_Q);
}

INLINE twice_lanes widen_float16(vector_t halves)
{
    return (twice_lanes){_mm512_cvtph_ps(_mm512_castsi512_si256((__m512i)halves)),
                         _mm512_cvtph_ps(_mm512_extracti64x4_epi64((__m512i)halves, 1))};
}

INLINE vector_t narrow_float16(twice_lanes settled)
{
    __m256i low = _mm512_cvtps_ph(settled.low, _MM_FROUND_TO_NEAREST_INT);
    __m256i high = _mm512_cvtps_ph(settled.high, _MM_FROUND_TO_NEAREST_INT);

    return (vector_t)_mm512_inserti64x4(_mm512_castsi256_si512(low), high, 1);
}
#endif
