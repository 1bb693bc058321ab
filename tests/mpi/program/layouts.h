/* Random datatypes of one signature. */
#pragma once

#include "program.h"

/* A committed type that holds `count` of `base`, which overlap neither each other nor those of the
 * next item. It is `base` itself, or is made by up to three constructors whose inputs are freed. */
MPI_Datatype layout_create(random_t *random, MPI_Datatype base, int count);

void layout_free(MPI_Datatype type); /* unless it is predefined */
MPI_Aint extent_of(MPI_Datatype type);

/* Widens the range to the bytes of `count` items at `offset`. */
void layout_cover(MPI_Datatype type, MPI_Aint offset, int count, MPI_Aint *low, MPI_Aint *high);
