/* An idle buffer holds the link to the next of its size. */
#include "buffers.h"

#include <stdint.h>
#include <stdlib.h>

#define SMALLEST_BUFFER ((size_t)128)
#define MOST_BUFFER_BYTES ((size_t)16 << 20)

/* Buffers come in powers of two. SIZE_CLASSES: too large to keep. */
static int class_of(size_t bytes)
{
    int class = 0;

    if (bytes > MOST_BUFFER_BYTES)
        return SIZE_CLASSES;
    while (SMALLEST_BUFFER << class < bytes)
        class ++;
    return class;
}

void *buffer_take(buffer_pool_t *pool, size_t bytes)
{
    int class = class_of(bytes);

    if (class == SIZE_CLASSES)
        return bytes < PTRDIFF_MAX ? malloc(bytes) : NULL;

    void **buffer = pool->idle[class];
    if (!buffer)
        return malloc(SMALLEST_BUFFER << class);
    pool->idle[class] = *buffer;
    pool->idle_bytes -= SMALLEST_BUFFER << class;
    return buffer;
}

void buffer_return(buffer_pool_t *pool, void *memory, size_t bytes)
{
    int class = class_of(bytes);

    if (class == SIZE_CLASSES || pool->idle_bytes >= MOST_BUFFER_BYTES) {
        free(memory);
        return;
    }
    *(void **)memory = pool->idle[class];
    pool->idle[class] = memory;
    pool->idle_bytes += SMALLEST_BUFFER << class;
}

void buffer_pool_free(buffer_pool_t *pool)
{
    for (int class = 0; class < SIZE_CLASSES; class ++)
        for (void **buffer; (buffer = pool->idle[class]); free(buffer))
            pool->idle[class] = *buffer;
}
