/* A user's op, and the kernel that folds by its function. */
#pragma once

#include <stdatomic.h>
#include <stdlib.h>
#include <tutti/ec.h>

/* Its handle and each prepared call hold it. */
typedef struct {
    tutti_user_op_t given; /* without the name */
    tutti_op_t handle;
    uint32_t identity; /* as a call's record has it */
    uint64_t name_hash;
    _Atomic int holders;
} user_op_t;

/* It takes NULL. */
static inline void user_op_release(user_op_t *op)
{
    if (op && --op->holders == 0)
        free(op);
}

enum { USER_FOLD_SCRATCH_BYTES = 128 << 10 };

/* The context of user_fold_kernel. */
typedef struct {
    user_op_t *op;
    size_t element_bytes;
    char *scratch; /* aligned as by malloc, and used by one fold at a time */
} user_fold_t;

tutti_status_t user_fold_kernel(void *context, const tutti_fold_t *fold);
