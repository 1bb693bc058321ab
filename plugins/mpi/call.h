/* A call of one of the functions that the plugin defines, with its arguments as words. */
#pragma once

#include "binding/abi.h"
#include "binding/runtime.h"

enum { MOST_PARAMETERS = 10 };

/* Ends a function with the code of an MPI error, whose handler has run by then. */
#define TRY(call)                                                                                  \
    do {                                                                                           \
        int code_ = (call);                                                                        \
        if (code_ != MPI_SUCCESS)                                                                  \
            return code_;                                                                          \
    } while (0)

/* In a form, each number is a parameter's position, from 1. 0 means that there is no such one. */
typedef struct {
    uint8_t buffer, count, type, counts, places, types;
    bool has_several;  /* a block for each rank */
    bool only_at_root; /* the other ranks' arguments may be junk */
} side_form_t;

typedef struct {
    tutti_collective_t collective;
    side_form_t from, to;
    uint8_t op, root, comm;
} form_t;

typedef struct call call_t;
typedef int (*mpi_fn)(word_t, word_t, word_t, word_t, word_t, word_t, word_t, word_t, word_t,
                      word_t);

typedef struct function {
    const char *name; /* "MPI_Allreduce", for its large-count form too */
    int (*handle)(call_t *call);
    const form_t *form;
    int parameters;
    struct function *plain; /* set in a large-count form */

    /* These are found at the first call. */
    _Atomic bool is_bound;
    mpi_fn next; /* the MPI's PMPI_ function, or NULL */
    char counted_as[32];
} function_t;

struct call {
    function_t *function;
    const void *caller;
    word_t words[1 + MOST_PARAMETERS]; /* by position */
};

static inline handle_t call_handle(const call_t *call, int position)
{
    return abi_handle(call->words[position]);
}

static inline int64_t call_count(const call_t *call, int position)
{
    return call->function->plain ? (int64_t)call->words[position] : (int)call->words[position];
}

/* An entry of an array of counts or displacements. */
static inline int64_t call_entry(const call_t *call, int position, int index)
{
    const void *array = (const void *)call->words[position];

    return call->function->plain ? ((const int64_t *)array)[index] : ((const int *)array)[index];
}

/* Surplus arguments do no harm, since the caller removes them. */
static inline int call_through(mpi_fn function, const call_t *call)
{
    const word_t *word = call->words;

    return function(word[1], word[2], word[3], word[4], word[5], word[6], word[7], word[8], word[9],
                    word[10]);
}
