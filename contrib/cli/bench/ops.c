/* The ops of `tutti bench`: the library's, and two that it makes as a program would. Those work on
 * each byte, and so fit every datatype. */
#include "bench.h"

static void add_bytes(const void *left, void *right, size_t count, void *context)
{
    const uint8_t *restrict a = left;
    uint8_t *restrict b = right;

    for (size_t i = 0, bytes = count * *(const size_t *)context; i < bytes; i++)
        b[i] += a[i];
}

/* A byte is the map x -> mx + c modulo 16, with m above c. An odd m loses nothing of the others. */
static void compose_bytes(const void *left, void *right, size_t count, void *context)
{
    const uint8_t *restrict a = left;
    uint8_t *restrict b = right;

    for (size_t i = 0, bytes = count * *(const size_t *)context; i < bytes; i++) {
        unsigned m = b[i] >> 4 | 1;

        b[i] = (uint8_t)(m * (a[i] >> 4 | 1) << 4 | (m * a[i] + b[i]) % 16);
    }
}

static const bench_user_op_t user_ops[] = {{"user", add_bytes, true},
                                           {"user_ordered", compose_bytes, false}};

const bench_user_op_t *bench_user_op(int index)
{
    int builtins = 0;

    while (tutti_op_name(builtins))
        builtins++;
    index -= builtins;
    return index >= 0 && index < (int)(sizeof user_ops / sizeof *user_ops) ? &user_ops[index]
                                                                           : NULL;
}

const char *bench_op_name(int index)
{
    return bench_user_op(index) ? bench_user_op(index)->name : tutti_op_name(index);
}

bool bench_op_fits(int index, const tutti_collective_info_t *collective, tutti_dtype_t dtype)
{
    if (!collective->reduces || bench_user_op(index))
        return true;
    return tutti_op_fits(index, dtype) && !(collective->prefix && index == TUTTI_AVG);
}

tutti_status_t case_open_op(bench_case_t *row, int index)
{
    row->op = index;
    row->user_op = bench_user_op(index);
    row->element_bytes = tutti_dtype_size(row->dtype);
    if (!row->user_op)
        return TUTTI_OK;
    return tutti_op_create(&(tutti_user_op_t){.size = sizeof(tutti_user_op_t),
                                              .name = row->user_op->name,
                                              .function = row->user_op->function,
                                              .context = &row->element_bytes,
                                              .commutes = row->user_op->commutes},
                           &row->op);
}

void case_close_op(const bench_case_t *row)
{
    if (row->user_op)
        tutti_op_destroy(row->op);
}

const char *case_op_name(const bench_case_t *row)
{
    return row->user_op ? row->user_op->name : tutti_op_name(row->op);
}
