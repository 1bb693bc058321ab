/* Whose function each of a program's calls is meant for. */
#pragma once

#include "call.h"

/* NULL if it is the known MPI's, and so the plugin's to handle. Otherwise it is that of a profiling
 * tool, which then calls the PMPI_ name, or of an MPI that is left alone. */
mpi_fn callers_find_other(const call_t *call, bool by_public_name);
