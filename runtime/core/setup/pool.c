/* Allocations that are freed together. */
#include "core/setup/pool.h"

#include <stdarg.h>
#include <stdio.h>

static void *adopt(pool_t *pool, void *block)
{
    if (block && array_push(&pool->blocks, block))
        return block;
    free(block);
    pool->exhausted = true;
    return NULL;
}

void *pool_allocate(pool_t *pool, size_t bytes)
{
    return adopt(pool, calloc(1, bytes ? bytes : 1));
}

const char *pool_print(pool_t *pool, const char *format, ...)
{
    char *text;
    va_list arguments;

    va_start(arguments, format);
    int length = vasprintf(&text, format, arguments);
    va_end(arguments);
    text = adopt(pool, length < 0 ? NULL : text);
    return text ? text : "";
}

const char *pool_join(pool_t *pool, const char *list, const char *separator, const char *item)
{
    return pool_print(pool, "%s%s%s", list, *list ? separator : "", item);
}

void pool_free(pool_t *pool)
{
    for (size_t i = 0; i < pool->blocks.count; i++)
        free(pool->blocks.items[i]);
    free(pool->blocks.items);
    *pool = (pool_t){0};
}
