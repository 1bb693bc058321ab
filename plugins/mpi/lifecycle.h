/* The plugin's life, from the process's first MPI call to MPI_Finalize. */
#pragma once

#include "call.h"

typedef enum {
    UNEXAMINED,
    LEFT_ALONE, /* the MPI is unknown, or Tutti is missing */
    PASSING_ON, /* before MPI_Init, and after MPI_Finalize */
    SERVING
} stage_t;

extern _Atomic stage_t lifecycle_stage;

/* A duplicate of MPI_COMM_SELF whose errors return, for the plugin's own calls. */
extern handle_t private_self;

void lifecycle_examine(void);
int lifecycle_init(call_t *call); /* for MPI_Init and MPI_Init_thread */
