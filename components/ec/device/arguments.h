/* The device kernels and their one argument, as the host and the device both see them. */
#pragma once

#include <stdint.h>

#include "../compressed_group.h"

/* A kernel serves one format in memory and takes the op as data. Every thread branches alike, which
 * costs little beside the loads, and there are 17 kernels to build and load in place of 90. Some
 * devices lack float64, and refuse a whole module that mentions it. */
#define EACH_BASIC_KERNEL(X)                                                                       \
    X(list_inputs)                                                                                 \
    X(fold_compressed)                                                                             \
    X(fold_uint8)                                                                                  \
    X(fold_uint16)                                                                                 \
    X(fold_uint32)                                                                                 \
    X(fold_uint64)                                                                                 \
    X(fold_e4m3)                                                                                   \
    X(fold_e5m2)                                                                                   \
    X(fold_float16)                                                                                \
    X(fold_bfloat16)                                                                               \
    X(fold_float32)                                                                                \
    X(fold_int16_int32)                                                                            \
    X(fold_int32_int32)                                                                            \
    X(fold_int64_int32)                                                                            \
    X(fold_float32_int32)
#define EACH_FLOAT64_KERNEL(X) X(fold_float64) X(fold_float64_int32)
#define EACH_KERNEL(X) EACH_BASIC_KERNEL(X) EACH_FLOAT64_KERNEL(X)

#define KERNEL_NUMBER(name) KERNEL_##name,
typedef enum { EACH_KERNEL(KERNEL_NUMBER) KERNEL_COUNT } device_kernel_t;
enum { FIRST_FLOAT64_KERNEL = KERNEL_fold_float64 };

enum {
    FOLD_SUM,
    FOLD_PROD,
    FOLD_MIN,
    FOLD_MAX,
    FOLD_AND,
    FOLD_OR,
    FOLD_XOR,
    FOLD_COMPLEX_PROD,
    FOLD_OP_MASK = 0xF,

    FOLD_SIGNED = 0x10, /* of integers, for MIN, MAX and the division */
    FOLD_TRUTH = 0x20   /* each input counts as 0 or 1 */
};

enum { CHUNK_BYTES = 16, DIRECT_INPUTS = 16, ADDRESS_COUNT = DIRECT_INPUTS + 3 };

/* The addresses come first, as integers, which are alike in every language. list_inputs copies
 * `input_count` of `inputs` themselves to `output`; that is how `list` gets filled. */
typedef struct {
    uint64_t inputs[DIRECT_INPUTS];
    uint64_t list; /* with more than DIRECT_INPUTS: where the addresses of all inputs are */
    uint64_t output, second_output;
    uint64_t bytes;
    uint32_t skew; /* the first chunk is this much short, so that the others are aligned */
    uint32_t op;
    int32_t input_count;
    int32_t divisor; /* divides if above 1 */

    /* Of a compressed fold, whose `bytes` are uncompressed ones. */
    int32_t compressed_format, uncompressed_format, output_format;
    int32_t uncompressed_input;
} fold_arguments_t;

#define INPUT_FORMAT(fold, input)                                                                  \
    ((input) == (fold)->uncompressed_input ? (fold)->uncompressed_format                           \
                                           : (fold)->compressed_format)
