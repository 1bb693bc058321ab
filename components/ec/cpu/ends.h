/* Short loads and stores for instruction sets with no byte masks. A run of 1 to 16 bytes is held as
 * its first and last word, of the largest size that fits. Where the two overlap, the same elements
 * are folded twice, to the same result. */
#pragma once

#include "vector.h"

typedef uint64_t ends_t __attribute__((vector_size(16)));
typedef uint64_t unaligned64_t __attribute__((aligned(1), may_alias));
typedef uint32_t unaligned32_t __attribute__((aligned(1), may_alias));
typedef uint16_t unaligned16_t __attribute__((aligned(1), may_alias));

#define LOAD_ENDS(word, from, bytes)                                                               \
    (ends_t)                                                                                       \
    {                                                                                              \
        *(const word *)(from), *(const word *)((from) + (bytes) - sizeof(word))                    \
    }

#define STORE_ENDS(word, to, bytes, ends)                                                          \
    (*(word *)(to) = (word)(ends)[0], *(word *)((to) + (bytes) - sizeof(word)) = (word)(ends)[1])

INLINE ends_t load_ends(const char *from, size_t bytes)
{
    if (LIKELY(bytes >= 8))
        return LOAD_ENDS(unaligned64_t, from, bytes);
    if (bytes >= 4)
        return LOAD_ENDS(unaligned32_t, from, bytes);
    if (bytes >= 2)
        return LOAD_ENDS(unaligned16_t, from, bytes);
    return LOAD_ENDS(uint8_t, from, bytes);
}

INLINE void store_ends(char *to, size_t bytes, ends_t ends)
{
    if (LIKELY(bytes >= 8))
        STORE_ENDS(unaligned64_t, to, bytes, ends);
    else if (bytes >= 4)
        STORE_ENDS(unaligned32_t, to, bytes, ends);
    else if (bytes >= 2)
        STORE_ENDS(unaligned16_t, to, bytes, ends);
    else
        STORE_ENDS(uint8_t, to, bytes, ends);
}
