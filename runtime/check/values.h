/* What the checker's first pass keeps in a block: a rank's contribution, or a tree of folds. */
#pragma once

#include "check/check.h"

/* 0 is no value; the contributions follow, and then the folds. */
typedef uint32_t value_t;

typedef struct {
    symbol_t symbol;
    size_t first_operand;
    int operand_count;
    int block, contributions;
    int first_rank; /* of a fold that is a run of ranks in their order; else NOWHERE */
    bool final;
} fold_node_t;

typedef struct {
    int size, blocks;
    ARRAY(fold_node_t) folds;
    ARRAY(value_t) operands, unvisited;
    ARRAY(bool) seen;
} values_t;

static inline value_t value_contributed(const values_t *values, int rank, int block)
{
    return 1 + (value_t)rank * (value_t)values->blocks + (value_t)block;
}

/* NULL for a contribution. */
static inline const fold_node_t *value_fold(const values_t *values, value_t value)
{
    value_t first_fold = value_contributed(values, values->size, 0);

    return value < first_fold ? NULL : &values->folds.items[value - first_fold];
}

/* Whose contribution it is. */
static inline int value_rank(const values_t *values, value_t value)
{
    return (int)((value - 1) / (value_t)values->blocks);
}

/* Which block of the ranks' data it stands for. */
int value_block(const values_t *values, value_t value);
symbol_t value_symbol(const values_t *values, value_t value);

/* 0: out of memory. */
value_t values_fold(values_t *values, const value_t *operands, int count, bool final);

/* A rank whose contribution the value holds too often, or else one that it lacks, or NOWHERE. */
typedef struct {
    int rank;
    enum { FLAW_LACKING, FLAW_DOUBLED, FLAW_UNWANTED } kind;
} flaw_t;

/* The value should be of the first `ranks`. False: out of memory. */
bool values_audit(values_t *values, value_t value, int ranks, flaw_t *flaw);

/* Whether it is one fold of contributions, in rank order from rank 0. */
bool value_is_single_fold(const values_t *values, value_t value);

void values_free(values_t *values);
