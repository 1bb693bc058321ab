/* The collectives that reduce, on any operands. */
#pragma once

#include "program.h"

enum { REDUCE, ALLREDUCE, REDUCE_SCATTER_BLOCK, REDUCE_SCATTER, SCAN, EXSCAN, REDUCTIONS };

/* The operands that the ranks from `first` to `last` have at one index, folded in that order. */
typedef struct {
    int first, last, index;
} fold_t;

typedef struct {
    const char *name;
    MPI_Datatype type;
    MPI_Op op;
    void (*put)(void *element, fold_t fold);
    bool (*take)(void *element, fold_t fold); /* compares it, and poisons the bytes that it has */
    bool is_passed_on;
} operands_t;

/* Makes one call, and checks the result and all bytes around it. `count` is that of one block, or
 * the greatest if they differ. `number` chooses the root, the blocks and the form of the call. */
void reduce_and_compare(const operands_t *operands, int reduction, bool in_place, int count,
                        int number);
