/* Passes that rewrite a lowered program, in this order. False: out of memory. */
#pragma once

#include "lower/program.h"

/* For a program on mappable host memory, whose SRC and DST are vectors. */
bool lower_write_back(program_t *program, bool in_place);

/* For any program that is not plain. */
bool lower_for_memory(program_t *program);
