/* Makes a fold of any number of inputs, at any alignment, out of a user's function of two. */
#include "interpreter/user_op.h"

#include <string.h>
#include <sys/param.h>

#include "base/report.h"

enum { HALF_BYTES = USER_FOLD_SCRATCH_BYTES / 2, MOST_ALIGNMENT = 16 };

static bool is_aligned(const user_fold_t *user, const void *pointer)
{
    return (uintptr_t)pointer % MIN(user->element_bytes & -user->element_bytes, MOST_ALIGNMENT) ==
           0;
}

static char *copy_to(char *to, const char *from, size_t bytes)
{
    return to == from ? to : memcpy(to, from, bytes);
}

static tutti_status_t apply(const user_fold_t *user, const char *left, char *right, size_t bytes)
{
    const tutti_user_op_t *op = &user->op->given;
    int done = op->function != NULL;

    if (op->function)
        op->function(left, right, bytes / user->element_bytes, op->context);
    else
        op->fallible_function(left, right, bytes / user->element_bytes, op->context, &done);
    return done ? TUTTI_OK : tutti_fail(TUTTI_ERR_ABORTED, "the op's function has failed");
}

/* The function overwrites its right operand, so each input is first copied to a half of the
 * scratch, by turns. The last goes straight to the output, unless that is still to be read. */
static tutti_status_t fold_piece(const user_fold_t *user, const tutti_fold_t *fold, size_t at,
                                 size_t bytes)
{
    const char *left = (const char *)fold->inputs[0] + at;
    char *output = (char *)fold->output + at;

    if (!is_aligned(user, left))
        left = copy_to(user->scratch, left, bytes);
    for (int i = 1; i < fold->input_count; i++) {
        bool to_output = i + 1 == fold->input_count && output != left && is_aligned(user, output);
        char *right = copy_to(to_output ? output : user->scratch + (size_t)(i % 2) * HALF_BYTES,
                              (const char *)fold->inputs[i] + at, bytes);

        TRY(apply(user, left, right, bytes));
        left = right;
    }
    copy_to(output, left, bytes);
    if (fold->second_output)
        copy_to((char *)fold->second_output + at, output, bytes);
    return TUTTI_OK;
}

tutti_status_t user_fold_kernel(void *context, const tutti_fold_t *fold)
{
    const user_fold_t *user = context;
    size_t piece = HALF_BYTES - HALF_BYTES % user->element_bytes;

    for (size_t at = 0; at < fold->bytes; at += piece)
        TRY(fold_piece(user, fold, at, MIN(piece, fold->bytes - at)));
    return TUTTI_OK;
}
