/* How a fold walks its buffers, whatever its datatype and op. */
#pragma once

#include "float_mode.h"
#include "vector.h"

#include <tutti/ec.h>

enum { BLOCK_BYTES = 4 * VECTOR_BYTES };

typedef struct {
    /* Each folds and stores the bytes from `at` to `end`: any elements, or whole blocks. */
    void (*fold_span)(const tutti_fold_t *fold, size_t at, size_t end);
    void (*fold_blocks)(const tutti_fold_t *fold, size_t at, size_t end, bool streaming);
    size_t element_bytes;
} kernel_t;

/* `bytes` is at most a vector's. */
INLINE vector_t load_input(const tutti_fold_t *fold, int index, size_t at, size_t bytes)
{
    const char *from = (const char *)fold->inputs[index] + at;

    return bytes == VECTOR_BYTES ? load(from) : load_short(from, bytes);
}

INLINE void store_output(char *to, size_t bytes, vector_t value)
{
    if (bytes == VECTOR_BYTES)
        store(to, value);
    else
        store_short(to, bytes, value);
}

INLINE void store_outputs(const tutti_fold_t *fold, size_t at, size_t bytes, vector_t value)
{
    store_output((char *)fold->output + at, bytes, value);
    if (fold->second_output)
        store_output((char *)fold->second_output + at, bytes, value);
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
    if (UNLIKELY(streaming))
        stream_block(output + at, a, b, c, d);
    else
        store_block(output + at, a, b, c, d);
    if (second_output)
        store_block(second_output + at, a, b, c, d);
}

/* Blocks start where the output is aligned, which streaming needs. An output that is not aligned
 * even to its elements has no such place. */
OUTLINE void sweep_long(const tutti_fold_t *fold, const kernel_t *kernel)
{
    size_t skew = -(uintptr_t)fold->output % VECTOR_BYTES;
    bool aligns = (skew & (kernel->element_bytes - 1)) == 0;
    bool streaming = aligns && (fold->hints & TUTTI_COPY_STREAMING);
    size_t start = aligns ? skew : 0, end = fold->bytes - (fold->bytes - start) % BLOCK_BYTES;

    if (start > 0)
        kernel->fold_span(fold, 0, start);
    kernel->fold_blocks(fold, start, end, streaming);
    if (end < fold->bytes)
        kernel->fold_span(fold, end, fold->bytes);
    if (streaming)
        end_streaming();
}

INLINE tutti_status_t sweep(const tutti_fold_t *fold, const kernel_t *kernel)
{
    if (LIKELY(fold->bytes < 2 * BLOCK_BYTES))
        kernel->fold_span(fold, 0, fold->bytes);
    else
        sweep_long(fold, kernel);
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
    if (UNLIKELY((float_mode() & ~(uint64_t)FLOAT_MODE_FLAGS) != DEFAULT_FLOAT_MODE))
        return sweep_in_default_mode(fold, kernel);
    return sweep(fold, kernel);
}
