/* Makes and destroys users' ops. */
#include "base/abi.h"
#include "base/hash.h"
#include "base/report.h"
#include "health/recorder/op_identity.h"
#include "interpreter/user_ops.h"

static tutti_status_t check_description(const tutti_user_op_t *given)
{
    TRY(abi_check_size("tutti_user_op_t", given->size, sizeof *given));
    if (!given->function == !given->fallible_function)
        return tutti_fail(TUTTI_ERR_INVALID,
                          "an op needs either a function or a fallible_function");
    if (given->element_bytes > TUTTI_MAX_OP_ELEMENT_BYTES)
        return tutti_fail(TUTTI_ERR_INVALID, "an op's element has %zu bytes, and the limit is %d",
                          given->element_bytes, TUTTI_MAX_OP_ELEMENT_BYTES);
    return TUTTI_OK;
}

tutti_status_t tutti_op_create(const tutti_user_op_t *user_op, tutti_op_t *op)
{
    if (!user_op || !op)
        return tutti_fail(TUTTI_ERR_INVALID, "tutti_op_create: an argument is NULL");
    TRY(check_description(user_op));

    const char *name = user_op->name ?: "unnamed";
    user_op_t *made = malloc(sizeof *made);
    if (!made)
        return out_of_memory();
    *made = (user_op_t){
        *user_op, .identity = op_identity_make(name, user_op->element_bytes, user_op->commutes),
        .name_hash = hash_bytes(0, name, strlen(name)), .holders = 1};
    made->given.name = NULL;

    tutti_status_t status = user_ops_add(made);
    if (status == TUTTI_OK)
        *op = made->handle;
    else
        free(made);
    return status;
}

tutti_status_t tutti_op_destroy(tutti_op_t op)
{
    user_op_t *removed = user_ops_remove(op);

    if (!removed)
        return tutti_fail(TUTTI_ERR_INVALID, "%d is no user's op, or has been destroyed", (int)op);
    user_op_release(removed);
    return TUTTI_OK;
}
