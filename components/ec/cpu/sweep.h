/* How a fold walks its buffers, whatever its datatype and op. */
#pragma once

#include "float_mode.h"
#include "vector.h"

#include <tutti/ec.h>

enum { BLOCK_BYTES = 4 * VECTOR_BYTES };

typedef struct {
    /* The result at offset `at`; all of it, if the fold is shorter than a vector. */
    vector_t (*fold_vector)(const tutti_fold_t *fold, size_t at);
    /* Folds and stores one or more whole blocks. */
    void (*fold_blocks)(const tutti_fold_t *fold, size_t at, size_t end, bool streaming);
    size_t element_bytes;
} kernel_t;

INLINE vector_t load_input(const tutti_fold_t *fold, int index, size_t at)
{
    if (fold->bytes < VECTOR_BYTES)
        return load_short(fold->inputs[index], fold->bytes);
    return load((const char *)fold->inputs[index] + at);
}

INLINE vector_t load_nth(const char *block, size_t index)
{
    return load(block + index * VECTOR_BYTES);
}

INLINE void store_block(char *to, vector_t a, vector_t b, vector_t c, vector_t d)
{
    store(to, a);
    store(to + sizeof a, b);
    store(to + 2 * sizeof a, c);
    store(to + 3 * sizeof a, d);
}

INLINE void stream_block(char *to, vector_t a, vector_t b, vector_t c, vector_t d)
{
    stream(to, a);
    stream(to + sizeof a, b);
    stream(to + 2 * sizeof a, c);
    stream(to + 3 * sizeof a, d);
}

INLINE void finish_block(char *output, char *second_output, size_t at, bool streaming, vector_t a,
                         vector_t b, vector_t c, vector_t d)
{
    if (__builtin_expect(streaming, false))
        stream_block(output + at, a, b, c, d);
    else
        store_block(output + at, a, b, c, d);
    if (second_output)
        store_block(second_output + at, a, b, c, d);
}

INLINE void store_outputs(const tutti_fold_t *fold, size_t at, vector_t result)
{
    store((char *)fold->output + at, result);
    if (fold->second_output)
        store((char *)fold->second_output + at, result);
}

/* The first and the last vector cover the ragged ends, and what lies between is stored at aligned
 * addresses. The two overlap the rest and an output may be an input, so they are folded first and
 * stored last. An output that is not aligned even to its elements never gets aligned. */
OUTLINE void sweep_long(const tutti_fold_t *fold, const kernel_t *kernel)
{
    size_t last = fold->bytes - VECTOR_BYTES;
    size_t skew = -(uintptr_t)fold->output % VECTOR_BYTES;
    bool aligns = (skew & (kernel->element_bytes - 1)) == 0;
    size_t start = aligns ? skew : 0;
    size_t at = start + (fold->bytes - start) / BLOCK_BYTES * BLOCK_BYTES;
    vector_t head = {0}, tail = {0};
    bool ragged = at < fold->bytes;

    if (start > 0)
        head = kernel->fold_vector(fold, 0);
    if (ragged)
        tail = kernel->fold_vector(fold, last);
    if (at > start) {
        bool streaming = aligns && (fold->hints & TUTTI_COPY_STREAMING);

        kernel->fold_blocks(fold, start, at, streaming);
        if (streaming)
            end_streaming();
    }
    for (; at < last; at += VECTOR_BYTES)
        store_outputs(fold, at, kernel->fold_vector(fold, at));
    if (start > 0)
        store_outputs(fold, 0, head);
    if (ragged)
        store_outputs(fold, last, tail);
}

OUTLINE tutti_status_t sweep(const tutti_fold_t *fold, const kernel_t *kernel)
{
    if (fold->bytes >= VECTOR_BYTES) {
        sweep_long(fold, kernel);
        return TUTTI_OK;
    }

    vector_t result = kernel->fold_vector(fold, 0);

    store_short(fold->output, fold->bytes, result);
    if (fold->second_output)
        store_short(fold->second_output, fold->bytes, result);
    return TUTTI_OK;
}

OUTLINE tutti_status_t sweep_in_default_mode(const tutti_fold_t *fold, const kernel_t *kernel)
{
    uint64_t mode = float_mode();

    set_float_mode(DEFAULT_FLOAT_MODE);
    tutti_status_t status = sweep(fold, kernel);
    set_float_mode(mode);
    return status;
}

INLINE tutti_status_t sweep_floats(const tutti_fold_t *fold, const kernel_t *kernel)
{
    if ((float_mode() & ~(uint64_t)FLOAT_MODE_FLAGS) != DEFAULT_FLOAT_MODE)
        return sweep_in_default_mode(fold, kernel);
    return sweep(fold, kernel);
}
