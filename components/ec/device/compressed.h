/* The device's compressed fold, in which a thread holds a whole group in registers. A network slow
 * enough to compress for leaves no need to share a group among threads. */
#pragma once

#include "dialect.h"

#include "../element.h"

#define LANE_COUNT 1

INLINE uint32_t load_lanes(uint64_t from, int width, int count)
{
    uint32_t value = 0;

    if (count > 0)
        UNROLLED_FOR (int i = 0; i < width; i++)
            value |= (uint32_t)AT(const uint8_t, from + i) << 8 * i;
    return value;
}

INLINE void store_lanes(uint64_t to, int width, int count, uint32_t value)
{
    if (count > 0)
        UNROLLED_FOR (int i = 0; i < width; i++)
            AT(uint8_t, to + i) = (uint8_t)(value >> 8 * i);
}

#define load_scale(from) load_lanes(from, 2, 1)
#define store_scale(to, scale) store_lanes(to, 2, 1, scale)
#define largest_lane(a) (a)
#define float16_in_lanes decode_float16
#define float16_of_lanes encode_float16

#include "../compress.h"

INLINE void run_fold_compressed(const fold_arguments_t *fold, uint64_t thread, uint64_t threads)
{
    uint64_t elements = fold->bytes / (GROUP_BYTES(fold->uncompressed_format) / GROUP_ELEMENTS);

    ROLLED_FOR (uint64_t group = thread; group * GROUP_ELEMENTS < elements; group += threads) {
        uint64_t left = elements - group * GROUP_ELEMENTS;
        int count = left < GROUP_ELEMENTS ? (int)left : GROUP_ELEMENTS;
        float sums[GROUP_VECTORS];

        clear_group(sums);
        ROLLED_FOR (int input = 0; input < fold->input_count; input++) {
            int format = INPUT_FORMAT(fold, input);

            add_group(sums, format, input_address(fold, input) + group * GROUP_BYTES(format),
                      count);
        }
        store_group(sums, fold->divisor, fold->output_format,
                    fold->output + group * GROUP_BYTES(fold->output_format), count);
    }
}
