/* The operations that send and read references, for the interpreter's switch. `bytes` is what the
 * operation covers in the current tile. */
#pragma once

#include "interpreter/interpreter.h"

tutti_status_t reference_lend(interpreter_t *interpreter, const op_t *op, size_t bytes);

/* The slow branch of OP_PEEK: the message in the base of `to` has another tag than the call's. */
tutti_status_t reference_peek(interpreter_t *interpreter, const op_t *op, size_t bytes,
                              uint64_t tag);

tutti_status_t reference_upload(interpreter_t *interpreter, const op_t *op, size_t bytes);
