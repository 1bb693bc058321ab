/* Runs a program on components, as far as it can go without waiting. The engine gives it real
 * components, and the checker ones that move symbols. */
#pragma once

#include <tutti/ec.h>
#include <tutti/tl.h>

#include "plan/program.h"

enum { MAX_ROUTES = 8 };

/* A tag's top bit is clear in a collective's messages, and set in those of send and recv. */
#define POINT_TO_POINT_TAG (UINT64_C(1) << (TUTTI_TL_TAG_BITS - 1))
#define COLLECTIVE_TAG_MASK (POINT_TO_POINT_TAG - 1)

typedef struct {
    const tutti_tl_t *tl;
    void *context;
} route_t;

typedef struct {
    tutti_transfer_t transfer;
    int route;
} flight_t;

typedef struct {
    /* The owner zeroes the whole, and sets these. */
    route_t routes[MAX_ROUTES];
    const tutti_mc_t *mc;
    const tutti_ec_t *ec;
    void *mc_context, *ec_context;
    int polls; /* how many more times to try an operation that has to wait, before stopping */

    /* Room, which only grows. */
    char *scratch;
    size_t scratch_bytes;
    ARRAY(char *) bases;
    ARRAY(const void *) inputs;
    ARRAY(flight_t) flights;

    /* The call under way. */
    const program_t *program;
    const op_t *next; /* after a stop, the operation that waits or failed */
    char *src, *dst;
    tutti_kernel_fn kernel;
    uint64_t tag;
    size_t pass, position; /* passes made over the program; where the current tile starts */
    size_t landed;         /* flights known to be over */
} interpreter_t;

/* Makes room for a program, between calls. It allocates only for one that is larger than before. */
tutti_status_t interpreter_prepare(interpreter_t *interpreter, const program_t *program);

/* `signature` goes into every message, so that unlike calls never exchange data. */
static inline void interpreter_start(interpreter_t *interpreter, const program_t *program,
                                     const void *src, void *dst, tutti_kernel_fn kernel,
                                     uint64_t signature)
{
    char **bases = interpreter->bases.items;

    interpreter->program = program;
    interpreter->next = program->ops.items;
    interpreter->src = bases[BASE_SRC] = (char *)src;
    interpreter->dst = bases[BASE_DST] = dst;
    bases[BASE_SCRATCH] = interpreter->scratch;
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
