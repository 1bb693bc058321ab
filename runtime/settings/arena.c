/* Allocations that are freed together. */
#include "settings/arena.h"

#include <stdarg.h>
#include <stdio.h>

static void *adopt(arena_t *arena, void *block)
{
    if (block && array_push(&arena->blocks, block))
        return block;
    free(block);
    arena->exhausted = true;
    return NULL;
}

void *arena_allocate(arena_t *arena, size_t bytes)
{
    return adopt(arena, calloc(1, bytes ? bytes : 1));
}

const char *arena_print(arena_t *arena, const char *format, ...)
{
    char *text;
    va_list arguments;

    va_start(arguments, format);
    int length = vasprintf(&text, format, arguments);
    va_end(arguments);
    text = adopt(arena, length < 0 ? NULL : text);
    return text ? text : "";
}

const char *arena_join(arena_t *arena, const char *list, const char *separator, const char *item)
{
    return arena_print(arena, "%s%s%s", list, *list ? separator : "", item);
}

void arena_free(arena_t *arena)
{
    for (size_t i = 0; i < arena->blocks.count; i++)
        free(arena->blocks.items[i]);
    free(arena->blocks.items);
    *arena = (arena_t){0};
}
