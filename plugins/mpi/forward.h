/* Calls that go on to the MPI. */
#pragma once

#include "call.h"

void forward_bind(function_t *function);
int forward(call_t *call);
int forward_to_nothing(const call_t *call);
int pass_on(call_t *call); /* forwards a collective, and counts it for TUTTI_STATS */
