/* A loan is answerable if its one reader's next message ends up in the very bytes that were lent,
 * as in an allreduce. A reader that has mapped them may then write that message there itself. */
#pragma once

#include "lower/program.h"

/* Sets OP_ANSWERABLE, in a program whose SRC and DST are vectors. Out of place, such a block of SRC
 * is first copied to where its answer goes, and lent from there. */
void answers_mark(program_t *program, bool in_place);
