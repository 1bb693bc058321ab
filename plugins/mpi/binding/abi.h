/* What differs between the three ABIs: handles, constants and error classes. */
#pragma once

#include "library.h"

typedef enum { OPEN_MPI, MPICH, STANDARD_ABI } abi_kind_t;

/* A predefined handle: the end of Open MPI's symbol, and the two others' numbers. */
typedef struct {
    const char *symbol;
    uint32_t mpich, standard;
} constant_t;

enum { MPI_SUCCESS = 0, MPI_UNDEFINED = -32766, MPI_MAX_OBJECT_NAME = 128 };

typedef struct {
    int buffer, count, type, root, argument, truncate, other, no_memory, not_same;
} error_classes_t;

typedef struct {
    abi_kind_t kind;
    word_t in_place;
    void *status_ignore;
    int root; /* MPI_ROOT */
    error_classes_t error;
    handle_t world, self, null_comm, null_type, null_op, byte, integer, bitwise_or;
} abi_t;

extern abi_t abi;

bool abi_detect(void *scope);               /* false for an MPI that is none of the three */
handle_t abi_constant(constant_t constant); /* 0 if this MPI lacks it */

/* The upper half of an int's word is undefined. */
static inline handle_t abi_handle(word_t word)
{
    return abi.kind == MPICH ? (handle_t)(int)word : word;
}

static inline handle_t abi_load_handle(const void *array, int index)
{
    return abi.kind == MPICH ? (handle_t)((const int *)array)[index]
                             : ((const handle_t *)array)[index];
}

static inline void abi_store_handle(void *array, int index, handle_t handle)
{
    if (abi.kind == MPICH)
        ((int *)array)[index] = (int)handle;
    else
        ((handle_t *)array)[index] = handle;
}
