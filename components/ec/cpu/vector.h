/* Vectors of VECTOR_BYTES bytes, in functions marked TARGET. The includer defines both, and then
 * the few operations below that C's vector extension cannot express. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#define LANES(type) __typeof__(type) __attribute__((vector_size(VECTOR_BYTES)))
#define AS(lanes, value) ((lanes)(value))
#define MASK(lanes, test) ((lanes)(test))
#define INLINE TARGET __attribute__((always_inline, unused)) static inline
#define OUTLINE TARGET __attribute__((noinline)) static

#define LIKELY(test) __builtin_expect(!!(test), 1)
#define UNLIKELY(test) __builtin_expect(!!(test), 0)

#include "../element.h"

/* Bytes as they lie in memory. */
typedef uint32_lanes vector_t;
typedef vector_t unaligned_vector_t __attribute__((aligned(1), may_alias));

/* A vector of 16-bit floats, widened. Lanes are in whatever order narrowing expects. */
typedef struct {
    float32_lanes low, high;
} twice_lanes;

/* A non-temporal store, to an aligned address. */
INLINE void stream(char *to, vector_t value);
INLINE void end_streaming(void);

/* These touch just `bytes` bytes, which are fewer than a vector's. Each element stays whole. */
INLINE vector_t load_short(const char *from, size_t bytes);
INLINE void store_short(char *to, size_t bytes, vector_t value);

/* Not 0 if any lane of either is a NaN. */
INLINE int has_nan_float32(float32_lanes a, float32_lanes b);
INLINE int has_nan_float64(float64_lanes a, float64_lanes b);

/* The first copies each odd lane to the even one below. The second takes the even lanes of `a` and
 * `b` by turns. */
INLINE uint64_lanes odd_lanes_64(uint64_lanes a);
INLINE uint64_lanes even_lanes_64(uint64_lanes a, uint64_lanes b);

INLINE twice_lanes widen_float16(vector_t halves);
INLINE vector_t narrow_float16(twice_lanes settled);

INLINE vector_t load(const char *from)
{
    return *(const unaligned_vector_t *)from;
}

INLINE void store(char *to, vector_t value)
{
    *(unaligned_vector_t *)to = value;
}
