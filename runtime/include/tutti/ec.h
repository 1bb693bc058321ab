/* An executor (EC) folds several inputs into one output, and copies. */
#ifndef TUTTI_EC_H
#define TUTTI_EC_H

#include <tutti/mc.h>

#ifdef __cplusplus
extern "C" {
#endif

/* output[i] = (inputs[0][i] op inputs[1][i]) op ..., strictly from the left. Small floats
 * accumulate in float32 and are rounded once. Any pointer may have any alignment. An output may be
 * exactly one of the inputs; nothing else overlaps. */
typedef struct {
    const void *const *inputs;
    int input_count; /* 1 or more */
    int divisor;     /* TUTTI_AVG sums, and then divides by this if it is above 1 */
    size_t bytes;    /* of each input: a whole number of elements, and not 0 */
    void *output;
    void *second_output; /* NULL, or one more place for the same result */
    unsigned hints;      /* TUTTI_COPY_STREAMING, of `output` */
} tutti_fold_t;

/* A host executor has written the outputs when it returns. A device's only joins the queue, keeps
 * nothing of `fold`, and is given memory that the device reaches: its own, a peer's, or pinned. */
typedef tutti_status_t (*tutti_kernel_fn)(void *context, const tutti_fold_t *fold);

typedef enum {
    TUTTI_COMPRESS_NONE,
    TUTTI_COMPRESS_INT8,
    TUTTI_COMPRESS_FP8,
    TUTTI_COMPRESS_BF16
} tutti_compression_t;

/* Compressed data is in groups of so many elements, the last of them filled up with zeros. */
#define TUTTI_COMPRESSED_ELEMENTS 32

static inline size_t tutti_compressed_group_bytes(tutti_compression_t compression)
{
    return compression == TUTTI_COMPRESS_BF16 ? 2 * TUTTI_COMPRESSED_ELEMENTS
                                              : TUTTI_COMPRESSED_ELEMENTS + 2;
}

/* A sum as in tutti_fold_t, in float32, of compressed inputs. One input or the output may be
 * uncompressed, so a fold of one input also compresses or decompresses. The output may be exactly
 * an input of its own form. Ranks may differ in their executors, so all must give ec/cpu's bytes.
 */
typedef struct {
    const void *const *inputs;
    int input_count;
    int divisor;
    size_t bytes; /* of an input or output that is uncompressed */
    void *output;
    int uncompressed_input; /* its index, or -1 */
    bool compresses_output;
    tutti_compression_t compression;
    tutti_dtype_t dtype; /* float32, float16 or bfloat16 */
} tutti_compressed_fold_t;

typedef struct {
    tutti_component_t component;
    tutti_memory_t memory;

    /* A context is used by one thread at a time. `settings` outlives it. */
    tutti_status_t (*open)(const void *settings, void **context);
    void (*close)(void *context);

    /* NULL where this executor cannot do the pair. */
    tutti_kernel_fn (*kernel)(void *context, tutti_dtype_t dtype, tutti_op_t op);
    tutti_copy_fn copy; /* between the same kinds of memory as a fold */

    /* For device memory only: follows open, with what the MC has attached to, which outlives the
     * context. It loads every kernel, since loading one later could synchronise the device. */
    tutti_status_t (*attach)(void *context, const tutti_device_t *device);

    /* Optional; TUTTI_COMPRESS needs it. It runs as a kernel does. */
    tutti_status_t (*fold_compressed)(void *context, const tutti_compressed_fold_t *fold);
} tutti_ec_t;

#ifdef __cplusplus
}
#endif

#endif
