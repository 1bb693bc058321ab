/* The kernels for AVX2 with F16C. */
#include "isa.h"

#ifdef __x86_64__
#include <immintrin.h>

#define VECTOR_BYTES 32
#define TARGET __attribute__((target("avx2,f16c")))
#include "ends.h"
#include "kernels.h"

const kernel_table_t avx2_kernels = {EACH_PAIR(TABLE_ENTRY)};

INLINE void stream(char *to, vector_t value)
{
    _mm256_stream_si256((__m256i *)to, (__m256i)value);
}

INLINE void end_streaming(void)
{
    _mm_sfence();
}

INLINE vector_t load_short(const char *from, size_t bytes)
{
    if (bytes <= 16)
        return (vector_t)_mm256_zextsi128_si256((__m128i)load_ends(from, bytes));
    return (vector_t)_mm256_loadu2_m128i((const void *)(from + bytes - 16), (const void *)from);
}

INLINE void store_short(char *to, size_t bytes, vector_t value)
{
    if (bytes <= 16)
        store_ends(to, bytes, (ends_t)_mm256_castsi256_si128((__m256i)value));
    else
        _mm256_storeu2_m128i((void *)(to + bytes - 16), (void *)to, (__m256i)value);
}

INLINE twice_lanes widen_float16(vector_t halves)
{
    return (twice_lanes){_mm256_cvtph_ps(_mm256_castsi256_si128((__m256i)halves)),
                         _mm256_cvtph_ps(_mm256_extracti128_si256((__m256i)halves, 1))};
}

INLINE vector_t round_to_float16(twice_lanes settled)
{
    return (vector_t)_mm256_set_m128i(_mm256_cvtps_ph(settled.high, _MM_FROUND_TO_NEAREST_INT),
                                      _mm256_cvtps_ph(settled.low, _MM_FROUND_TO_NEAREST_INT));
}
#endif
