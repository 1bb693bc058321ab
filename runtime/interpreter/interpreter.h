/* Runs a program on components, as far as it can go without waiting. The engine gives it real
 * components, and the checker ones that move symbols. */
#pragma once

#include "base/hash.h"
#include "lower/program.h"
#include "memory/manager.h"
#include "memory/tags.h"

typedef struct {
    tutti_transfer_t transfer;
    const route_t *route;
} posted_transfer_t;

/* Bytes since a pair's last acknowledgement. Both ranks count alike. */
typedef struct {
    uint32_t sent, received;
} window_t;

typedef struct {
    const route_t *routes;
    const tutti_mc_t *mc; /* these are the host context's */
    const tutti_ec_t *ec;
    void *mc_context, *ec_context;
    int polls; /* the owner sets it: how many more times to try an operation that has to wait */
    window_t *windows; /* by peer; NULL if no route needs them */
    size_t window_bytes;
    memory_manager_t *memory;

    /* These only grow. */
    char *host_scratch; /* a plain program's */
    char *user_scratch; /* for a user_fold_t; NULL until a call has one */
    ARRAY(char *) bases;
    ARRAY(const void *) inputs;
    ARRAY(posted_transfer_t) transfers;

    /* The call under way. */
    const program_t *program;
    const op_t *next; /* after a stop, the operation that waits or failed */
    char *src, *dst, *scratch;
    tutti_kernel_fn kernel;
    void *kernel_context; /* on the host */
    uint64_t tag;
    size_t pass, position; /* passes made over the program; where the current tile starts */
    size_t completed;      /* transfers known to be over */
    int awaited;           /* -1, but just after an operation of memory/ has stopped for a peer */

    bool keeps_in_cache; /* OP_STREAMING is ignored */

    /* It is not plain, or has met a reference. It then waits for things that wake no sleeper, and
     * must be halted if it is cut short. The rest means nothing otherwise. */
    bool uses_memory;
    int stopped_for; /* as in interpreter_awaited */
    device_context_t *device;
    const tutti_allocation_t *mappable[BASE_SLOT]; /* by base; NULL where peers cannot map it */
} interpreter_t;

/* `windowed` is 0, or the size of a team on a network. That takes whatever is sent, so a rank that
 * only sends could fill its peers' memory. Instead one send in each window's worth also waits until
 * its receive is posted, as any send may. interpreter_close follows in any case. */
tutti_status_t interpreter_open(interpreter_t *interpreter, const memory_params_t *params,
                                int windowed);
void interpreter_close(interpreter_t *interpreter);

/* What to lower a program for, that is to run on such buffers. */
program_memory_t interpreter_memory_of(const interpreter_t *interpreter,
                                       const buffer_attributes_t *attributes);

/* What a program is run on. */
typedef struct {
    const void *src;
    void *dst;
    uint64_t signature;   /* it goes into every message, so that unlike calls never exchange data */
    void *kernel_context; /* NULL for the EC's */
} operands_t;

/* `attributes` are those that the program was lowered for, and stay in place while it runs. A plain
 * program does not look at them. It allocates only for one that needs more than any before. */
tutti_status_t interpreter_start(interpreter_t *interpreter, const program_t *program,
                                 tutti_kernel_fn kernel, const operands_t *operands,
                                 const buffer_attributes_t *attributes);

/* Between programs: allocates now what interpreter_start would. */
tutti_status_t interpreter_reserve(interpreter_t *interpreter, const program_t *program,
                                   const buffer_attributes_t *attributes);

/* As interpreter_start, for a plain program that this interpreter has started before. */
static inline void interpreter_restart(interpreter_t *interpreter, const program_t *program,
                                       tutti_kernel_fn kernel, const operands_t *operands)
{
    char **bases = interpreter->bases.items;

    interpreter->program = program;
    interpreter->next = program->ops.items;
    interpreter->src = bases[BASE_SRC] = (char *)operands->src;
    interpreter->dst = bases[BASE_DST] = operands->dst;
    interpreter->scratch = bases[BASE_SCRATCH] = interpreter->host_scratch;
    interpreter->kernel = kernel;
    interpreter->kernel_context = operands->kernel_context ?: interpreter->ec_context;
    interpreter->tag = operands->signature & COLLECTIVE_TAG_MASK;
    interpreter->pass = interpreter->position = 0;
    interpreter->transfers.count = interpreter->completed = 0;
    interpreter->keeps_in_cache = interpreter->uses_memory = false;
}

/* TUTTI_OK at the end, TUTTI_IN_PROGRESS where it has to wait, TUTTI_ERR_MISMATCH on meeting a
 * message of another call, or a component's error. */
tutti_status_t interpreter_advance(interpreter_t *interpreter);

/* After a stop short of the end: the peer that it was for, or -1. */
int interpreter_awaited(const interpreter_t *interpreter);
