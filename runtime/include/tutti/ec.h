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

/* The outputs are written when it returns. */
typedef tutti_status_t (*tutti_kernel_fn)(void *context, const tutti_fold_t *fold);

typedef struct {
    tutti_component_t component;
    tutti_memory_t memory;

    /* One context for each team, used by one thread at a time. `settings` outlives it. */
    tutti_status_t (*open)(const void *settings, void **context);
    void (*close)(void *context);

    /* NULL where this executor cannot do the pair. */
    tutti_kernel_fn (*kernel)(void *context, tutti_dtype_t dtype, tutti_op_t op);
    tutti_copy_fn copy;
} tutti_ec_t;

#ifdef __cplusplus
}
#endif

#endif
