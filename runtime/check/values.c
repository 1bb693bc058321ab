/* The trees of folds that the checker's first pass builds, and what it asks of them. */
#include "check/values.h"

int value_block(const values_t *values, value_t value)
{
    const fold_node_t *fold = value_fold(values, value);

    return fold ? fold->block : (int)((value - 1) % (value_t)values->blocks);
}

symbol_t value_symbol(const values_t *values, value_t value)
{
    const fold_node_t *fold = value_fold(values, value);

    return fold ? fold->symbol : symbol_of_rank(value_rank(values, value));
}

value_t values_fold(values_t *values, const value_t *operands, int count, bool final)
{
    fold_node_t fold = {.symbol = symbol_of_fold(final && values->size > 1),
                        .first_operand = values->operands.count,
                        .operand_count = count,
                        .block = value_block(values, operands[0]),
                        .final = final};

    for (int i = 0; i < count; i++) {
        const fold_node_t *inner = value_fold(values, operands[i]);
        int first = inner ? inner->first_rank : value_rank(values, operands[i]);

        if (i == 0)
            fold.first_rank = first;
        else if (fold.first_rank == NOWHERE || first != fold.first_rank + fold.contributions)
            fold.first_rank = NOWHERE;
        fold.contributions += inner ? inner->contributions : 1;
        fold.symbol = symbol_join(fold.symbol, value_symbol(values, operands[i]));
        if (!array_push(&values->operands, operands[i]))
            return 0;
    }
    if (!array_push(&values->folds, fold))
        return 0;
    return value_contributed(values, values->size, 0) + (value_t)values->folds.count - 1;
}

bool values_audit(values_t *values, value_t value, int ranks, flaw_t *flaw)
{
    values->unvisited.count = 0;
    if (!array_reserve(&values->seen, (size_t)values->size) ||
        !array_push(&values->unvisited, value))
        return false;

    bool *seen = memset(values->seen.items, 0, (size_t)values->size);

    while (values->unvisited.count > 0) {
        value = values->unvisited.items[--values->unvisited.count];

        const fold_node_t *fold = value_fold(values, value);

        if (!fold) {
            flaw->rank = value_rank(values, value);
            flaw->kind = flaw->rank < ranks ? FLAW_DOUBLED : FLAW_UNWANTED;
            if (seen[flaw->rank] || flaw->rank >= ranks)
                return true;
            seen[flaw->rank] = true;
        }
        for (int i = 0; fold && i < fold->operand_count; i++)
            if (!array_push(&values->unvisited, values->operands.items[fold->first_operand + i]))
                return false;
    }

    const bool *unseen = memchr(seen, false, (size_t)ranks);

    *flaw = (flaw_t){unseen ? (int)(unseen - seen) : NOWHERE, FLAW_LACKING};
    return true;
}

bool value_is_single_fold(const values_t *values, value_t value)
{
    const fold_node_t *fold = value_fold(values, value);

    for (int rank = 0; fold && rank < fold->operand_count; rank++)
        if (values->operands.items[fold->first_operand + rank] !=
            value_contributed(values, rank, fold->block))
            return false;
    return fold != NULL;
}

void values_free(values_t *values)
{
    free(values->folds.items);
    free(values->operands.items);
    free(values->unvisited.items);
    free(values->seen.items);
}
