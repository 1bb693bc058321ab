/* The compressed fold. A group has too few words for AVX-512, so only the other instruction sets'
 * files include this. */
#pragma once

#include "float_mode.h"
#include "vector.h"

#include <string.h>
#include <tutti/ec.h>

#define LANE_COUNT (VECTOR_BYTES / 4)
#define UNROLLED_FOR _Pragma("GCC unroll 8") for

typedef uint16_t halves_t __attribute__((vector_size(VECTOR_BYTES / 2)));

/* The includer defines these too. The last two have the float16 in each lane's lower half. */
INLINE uint32_lanes widen_halves(halves_t halves);
INLINE halves_t narrow_halves(uint32_lanes words);
INLINE int32_t largest_lane(int32_lanes a);
INLINE float32_lanes float16_in_lanes(uint32_lanes code);
INLINE uint32_lanes float16_of_lanes(float32_lanes settled);

INLINE size_t bytes_in_lanes(int width, int count)
{
    return (size_t)width * (size_t)(count < 0 ? 0 : count < LANE_COUNT ? count : LANE_COUNT);
}

INLINE uint32_lanes load_lanes(uint64_t from, int width, int count)
{
    uint32_lanes words = {0};
    halves_t halves = {0};

    memcpy(width == 4 ? (void *)&words : &halves, (const void *)(uintptr_t)from,
           bytes_in_lanes(width, count));
    return width == 4 ? words : widen_halves(halves);
}

INLINE void store_lanes(uint64_t to, int width, int count, uint32_lanes words)
{
    halves_t halves = narrow_halves(words);

    memcpy((void *)(uintptr_t)to, width == 4 ? (void *)&words : &halves,
           bytes_in_lanes(width, count));
}

INLINE uint32_t load_scale(uint64_t from)
{
    uint16_t scale;

    memcpy(&scale, (const void *)(uintptr_t)from, sizeof scale);
    return scale;
}

INLINE void store_scale(uint64_t to, uint32_t scale)
{
    memcpy((void *)(uintptr_t)to, &(uint16_t){(uint16_t)scale}, sizeof(uint16_t));
}

#include "../compress.h"

_Static_assert(GROUP_ELEMENTS == TUTTI_COMPRESSED_ELEMENTS, "the devices' header repeats it");

INLINE void fold_group(const tutti_compressed_fold_t *fold, int compressed, int uncompressed,
                       size_t group, int count)
{
    float32_lanes sums[GROUP_VECTORS];

    clear_group(sums);
    for (int input = 0; input < fold->input_count; input++) {
        int format = input == fold->uncompressed_input ? uncompressed : compressed;

        add_group(sums, format, (uintptr_t)fold->inputs[input] + group * GROUP_BYTES(format),
                  count);
    }

    int format = fold->compresses_output ? compressed : uncompressed;

    store_group(sums, fold->divisor, format, (uintptr_t)fold->output + group * GROUP_BYTES(format),
                count);
}

/* The fold is copied, or each store would force its fields to be read again. */
OUTLINE void fold_groups(const tutti_compressed_fold_t *shared)
{
    const tutti_compressed_fold_t fold = *shared;
    int compressed = GROUP_OF_COMPRESSION(fold.compression);
    int uncompressed = GROUP_OF_DTYPE(fold.dtype);
    size_t count = fold.bytes / (GROUP_BYTES(uncompressed) / GROUP_ELEMENTS);

    for (size_t group = 0; group < count / GROUP_ELEMENTS; group++)
        fold_group(&fold, compressed, uncompressed, group, GROUP_ELEMENTS);
    if (count % GROUP_ELEMENTS > 0)
        fold_group(&fold, compressed, uncompressed, count / GROUP_ELEMENTS,
                   (int)(count % GROUP_ELEMENTS));
}

static inline void fold_in_default_mode(const tutti_compressed_fold_t *fold)
{
    uint64_t mode = float_mode();

    set_float_mode(DEFAULT_FLOAT_MODE);
    fold_groups(fold);
    set_float_mode(mode);
}
