/* The plugin's life, from the process's first MPI call to MPI_Finalize. */
#pragma once

#include "call.h"

typedef enum {
    NO_KNOWN_MPI,
    PASSING_ON, /* before MPI_Init, and after MPI_Finalize */
    SERVING
} stage_t;

extern _Atomic stage_t lifecycle_stage;

/* A duplicate of MPI_COMM_SELF whose errors return, for the plugin's own calls. */
extern handle_t private_self;

/* Until one is known: looks at the MPI that has `function`. */
void lifecycle_examine(void *scope, const void *function);

int lifecycle_finalize(call_t *call);
int lifecycle_init(call_t *call); /* for MPI_Init and MPI_Init_thread */
