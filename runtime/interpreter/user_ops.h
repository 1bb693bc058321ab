/* The process's user ops, by their handles. */
#pragma once

#include "interpreter/user_op.h"

/* It takes over the op's one hold, and gives it a handle that no op has had lately. */
tutti_status_t user_ops_add(user_op_t *op);

/* Both give the caller a hold, or NULL where the handle is no op's. */
user_op_t *user_ops_find(tutti_op_t handle);
user_op_t *user_ops_remove(tutti_op_t handle);
