/* Runs a program on components, as far as it can go without waiting. The engine gives it real
 * components, and the checker ones that move symbols. */
#pragma once

#include <tutti/ec.h>
#include <tutti/tl.h>

#include "base/hash.h"
#include "lower/program.h"
#include "transport/table.h"

/* A tag's top bit is clear in a collective's messages, and set in all others. */
#define ENVELOPE_TAG (UINT64_C(1) << (TUTTI_TL_TAG_BITS - 1)) /* opens a send's message */
#define COLLECTIVE_TAG_MASK (ENVELOPE_TAG - 1)
#define WINDOW_TAG (ENVELOPE_TAG | 1)   /* a collective's receiver has caught up */
#define LOOPBACK_TAG (ENVELOPE_TAG | 2) /* a copy that is no COPY */
#define BODY_TAG_SPAN (ENVELOPE_TAG >> 1)
#define BODY_TAG                                                                                   \
    (ENVELOPE_TAG | BODY_TAG_SPAN) /* plus a send's number: the rest of its message                \
                                    */

typedef struct {
    tutti_transfer_t transfer;
    int route;
} flight_t;

/* Bytes since a pair's last acknowledgement. Both ranks count alike. */
typedef struct {
    uint32_t sent, received;
} window_t;

typedef struct {
    /* The owner zeroes the whole, and sets these. */
    route_t routes[MAX_ROUTES];
    const tutti_mc_t *mc;
    const tutti_ec_t *ec;
    void *mc_context, *ec_context;
    int polls; /* how many more times to try an operation that has to wait, before stopping */
    window_t *windows; /* by peer, from interpreter_open_windows; NULL if no route needs them */
    size_t window_bytes;

    /* Room, which only grows. */
    char *scratch;
    size_t scratch_bytes;
    ARRAY(char *) bases;
    ARRAY(const void *) inputs;
    ARRAY(flight_t) flights;

    /* The call under way. */
    const program_t *program;
    const op_t *next; /* after a stop, the operation that waits or failed */
    char *src, *dst, *banks;
    tutti_kernel_fn kernel;
    uint64_t tag;
    size_t pass, position; /* passes made over the program; where the current tile starts */
    size_t landed;         /* flights known to be over */
} interpreter_t;

/* A network takes whatever is sent, so a rank that only sends could fill its peers' memory. Instead
 * one send in each window's worth also waits until its receive is posted, as any send may. */
tutti_status_t interpreter_open_windows(interpreter_t *interpreter, int ranks);

/* Makes room for a program, between calls. It allocates only for one that is larger than before. */
tutti_status_t interpreter_prepare(interpreter_t *interpreter, const program_t *program,
                                   bool with_scratch);

/* `signature` goes into every message, so that unlike calls never exchange data. */
static inline void interpreter_start(interpreter_t *interpreter, const program_t *program,
                                     const void *src, void *dst, char *scratch,
                                     tutti_kernel_fn kernel, uint64_t signature)
{
    char **bases = interpreter->bases.items;

    interpreter->program = program;
    interpreter->next = program->ops.items;
    interpreter->src = bases[BASE_SRC] = (char *)src;
    interpreter->dst = bases[BASE_DST] = dst;
    interpreter->banks = bases[BASE_SCRATCH] = scratch;
    interpreter->kernel = kernel;
    interpreter->tag = signature & COLLECTIVE_TAG_MASK;
    interpreter->pass = interpreter->position = 0;
    interpreter->flights.count = interpreter->landed = 0;
}

/* TUTTI_OK at the end, TUTTI_IN_PROGRESS where it has to wait, TUTTI_ERR_MISMATCH on meeting a
 * message of another call, or a component's error. */
tutti_status_t interpreter_advance(interpreter_t *interpreter);

/* After a stop short of the end: the peer that it was for, or -1. */
int interpreter_awaited(const interpreter_t *interpreter);

void interpreter_free(interpreter_t *interpreter);

/* ---- For a performer, which takes the operations that the interpreter cannot do itself ---- */

/* `bytes` is what the operation covers in the current tile. It is repeated until it is done. */
typedef tutti_status_t (*performer_fn)(void *context, const op_t *op, size_t bytes);

/* As interpreter_advance, with every operation left to `perform`, which may hand it back. Only a
 * performer can do OP_LEND and OP_RECLAIM. */
tutti_status_t interpreter_advance_with(interpreter_t *interpreter, performer_fn perform,
                                        void *context);
tutti_status_t interpreter_execute(interpreter_t *interpreter, const op_t *op, size_t bytes);
int interpreter_awaited_by(const interpreter_t *interpreter, const op_t *op);

void interpreter_post(interpreter_t *interpreter, const op_t *op, size_t bytes,
                      tutti_memory_t memory);
/* Part of that, for a performer that posts a send or receive itself. */
void interpreter_count_in_window(interpreter_t *interpreter, const op_t *op, size_t bytes);

static inline char *interpreter_locate(const interpreter_t *interpreter, place_t place)
{
    return interpreter->bases.items[place.base] + place.offset;
}

static inline uint64_t interpreter_tag_of(const interpreter_t *interpreter, const op_t *op)
{
    if (op->flags & OP_SIZED_TAG)
        return hash_mix(interpreter->tag, op->limit) & COLLECTIVE_TAG_MASK;
    return interpreter->tag;
}

static inline unsigned interpreter_hints_of(const op_t *op)
{
    return op->flags & OP_STREAMING ? TUTTI_COPY_STREAMING : 0;
}

/* Its inputs are the interpreter's own array. */
static inline tutti_fold_t interpreter_fold_of(interpreter_t *interpreter, const op_t *op,
                                               size_t bytes)
{
    const place_t *places = interpreter->program->inputs.items + op->first;

    for (int i = 0; i < op->count; i++)
        interpreter->inputs.items[i] = interpreter_locate(interpreter, places[i]);
    return (tutti_fold_t){
        .inputs = interpreter->inputs.items,
        .input_count = op->count,
        .divisor = op->flags & OP_FINAL ? interpreter->program->ranks : 1,
        .bytes = bytes,
        .output = interpreter_locate(interpreter, op->to),
        .second_output = op->flags & OP_FORWARD ? interpreter_locate(interpreter, op->from) : NULL,
        .hints = interpreter_hints_of(op),
    };
}
