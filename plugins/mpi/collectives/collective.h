/* One blocking collective, on its way from MPI's arguments to Tutti's. */
#pragma once

#include "../communicators.h"
#include "sides.h"

typedef struct collective collective_t;

struct collective {
    call_t *call;
    const form_t *form;
    communicator_t *communicator;
    int root;
    side_t from, to;

    /* Packs what is staged, and fills the descriptor's buffers and counts. It raises nothing. */
    int (*prepare)(collective_t *collective);
    tutti_call_t descriptor;
};

int collective_serve(call_t *call); /* handles each blocking collective's function */
int collective_repeat(communicator_t *communicator, const repeat_t *repeat);

/* For the two kinds, whose files read the sides. */
int moves_serve(collective_t *collective);
int reductions_serve(collective_t *collective);

/* Stages, calls Tutti, unpacks, and closes both sides. */
int collective_run(collective_t *collective, const layout_t *element, size_t element_bytes);

/* Aborts the team and raises the error: the peers are in the call, and would wait for ever. */
int collective_fail_alone(collective_t *collective, int code) __attribute__((cold));

static inline bool collective_has_side(const collective_t *collective, const side_form_t *side)
{
    return side->buffer &&
           (!side->only_at_root || collective->root == collective->communicator->rank);
}
