/* What an operation's fields stand for in the call under way. */
#pragma once

#include "interpreter/interpreter.h"

static inline char *locate(const interpreter_t *interpreter, location_t location)
{
    return interpreter->bases.items[location.base] + location.offset;
}

static inline uint64_t tag_of(const interpreter_t *interpreter, const op_t *op)
{
    if (__builtin_expect(op->flags & OP_SIZED_TAG, 0))
        return hash_mix(interpreter->tag, op->limit) & COLLECTIVE_TAG_MASK;
    return interpreter->tag;
}

static inline const int *readers_of(const interpreter_t *interpreter, const op_t *op)
{
    return interpreter->program->readers.items + op->first;
}

/* `end` is OP_FROM_DEVICE or OP_TO_DEVICE. */
static inline tutti_memory_t memory_of(const interpreter_t *interpreter, const op_t *op, int end)
{
    return op->flags & end ? interpreter->program->memory.type : TUTTI_MEMORY_HOST;
}
