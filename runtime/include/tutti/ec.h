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
} tutti_ec_t;

#ifdef __cplusplus
}
#endif

#endif
