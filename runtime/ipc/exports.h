/* The allocations whose handles a process has sent. No driver says when memory is freed, so they
 * are looked up again, by turns, in any team's calls. */
#pragma once

#include <tutti.h>

#include "ipc/process.h"

tutti_status_t ipc_exports_add(ipc_process_t *process, ipc_export_t added);

/* Sets `*ended` if the allocation has been freed, and its reader told so. */
typedef tutti_status_t (*ipc_check_fn)(void *exporter, const ipc_export_t *checked, bool *ended);

/* Checks up to `most` of them, from `*next` on. */
tutti_status_t ipc_exports_sweep(ipc_process_t *process, size_t *next, size_t most,
                                 ipc_check_fn check, void *exporter);

/* Its readers unmap these as their ends of the team go. */
void ipc_exports_drop(ipc_process_t *process, const void *exporter);
