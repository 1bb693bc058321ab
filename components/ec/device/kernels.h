/* The one kernel body for devices, and its instances: the file that each compiler is given.
 * -DEACH_BUILT_KERNEL=EACH_FLOAT64_KERNEL, say, builds only some. */
#include "chunk.h"
#include "compressed.h"
#include "formats.h"

INLINE void run_list_inputs(const fold_arguments_t *fold, uint64_t thread, uint64_t threads)
{
    for (uint64_t i = thread; i < (uint64_t)fold->input_count; i += threads)
        AT(uint64_t, fold->output + 8 * i) = fold->inputs[i];
}

/* A thread reads its chunk of every input before it writes, so an output may be an input. Any
 * number of threads covers the fold, and neighbours take neighbouring chunks. */
#define DEFINE_FOLD(format, bits, type)                                                            \
    INLINE void read_##format(const fold_arguments_t *fold, int input, uint64_t at,                \
                              uint32_t bytes, type##_lanes *a)                                     \
    {                                                                                              \
        const int count = 8 * CHUNK_BYTES / (bits);                                                \
        chunk_t chunk = load_chunk(input_address(fold, input) + at, bytes);                        \
                                                                                                   \
        EACH_LANE a[i] = widen_##format(get_##bits(&chunk, i));                                    \
        prepare_##type(a, count, fold->op);                                                        \
    }                                                                                              \
    INLINE chunk_t chunk_of_##format(const fold_arguments_t *fold, uint64_t at, uint32_t bytes)    \
    {                                                                                              \
        const int count = 8 * CHUNK_BYTES / (bits);                                                \
        type##_lanes a[8 * CHUNK_BYTES / (bits)], b[8 * CHUNK_BYTES / (bits)];                     \
        chunk_t result = {{0, 0, 0, 0}};                                                           \
                                                                                                   \
        read_##format(fold, 0, at, bytes, a);                                                      \
        ROLLED_FOR (int input = 1; input < fold->input_count; input++) {                           \
            read_##format(fold, input, at, bytes, b);                                              \
            combine_##type(a, b, count, fold->op);                                                 \
        }                                                                                          \
        finish_##type(a, count, fold->op, fold->divisor);                                          \
        EACH_LANE put_##bits(&result, i, narrow_##format(a[i]));                                   \
        return result;                                                                             \
    }                                                                                              \
    INLINE void run_fold_##format(const fold_arguments_t *fold, uint64_t thread, uint64_t threads) \
    {                                                                                              \
        ROLLED_FOR (uint64_t start = thread * CHUNK_BYTES; start < fold->skew + fold->bytes;       \
                    start += threads * CHUNK_BYTES) {                                              \
            uint64_t at = start > 0 ? start - fold->skew : 0;                                      \
            uint64_t end = start + CHUNK_BYTES - fold->skew;                                       \
            uint32_t bytes = (uint32_t)((end < fold->bytes ? end : fold->bytes) - at);             \
            chunk_t result = chunk_of_##format(fold, at, bytes);                                   \
                                                                                                   \
            store_chunk(fold->output + at, bytes, result);                                         \
            if (fold->second_output)                                                               \
                store_chunk(fold->second_output + at, bytes, result);                              \
        }                                                                                          \
    }

DEFINE_FOLD(uint8, 8, uint8)
DEFINE_FOLD(uint16, 16, uint16)
DEFINE_FOLD(uint32, 32, uint32)
DEFINE_FOLD(uint64, 64, uint64)
DEFINE_FOLD(e4m3, 8, float32)
DEFINE_FOLD(e5m2, 8, float32)
DEFINE_FOLD(float16, 16, float32)
DEFINE_FOLD(bfloat16, 16, float32)
DEFINE_FOLD(float32, 32, float32)
DEFINE_FOLD(float64, 64, float64)

#define DEFINE_PAIR_FOLD(pair, type, bits, value_bits) DEFINE_FOLD(pair, bits, pair)
EACH_PAIR(DEFINE_PAIR_FOLD)

#ifndef EACH_BUILT_KERNEL
#define EACH_BUILT_KERNEL EACH_KERNEL
#endif

EACH_BUILT_KERNEL(DEFINE_ENTRY)
