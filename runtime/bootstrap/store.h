/* The key-value stores of MPI launchers and Slurm. Rank 0 passes one short text through them. */
#pragma once

#include "base/report.h"

enum { STORE_TEXT_MAX = 240 };

#define STORE_KEY "tutti.root"

/* Collective, and for one use in a process: every rank gets rank 0's `text`, which has no blanks.
 * The launcher takes a second finalize, or none, for a failure, and an MPI library in the same
 * process shares the connection; so it stays open until the process exits. */
typedef tutti_status_t (*store_share_fn)(int rank, char *text, int64_t deadline);

tutti_status_t store_share_by_pmi(int rank, char *text, int64_t deadline);
tutti_status_t store_share_by_pmix(int rank, char *text, int64_t deadline);

/* For a launcher whose variables do not tell the job's size. It is local. */
tutti_status_t store_place_by_pmix(int *rank, int *size, bool *one_host);

/* Without the descriptors or the memory for it, PMIx would look absent, or abort. */
tutti_status_t store_check_pmix(void);

/* Whether this build knows PMIx, and its library loads. */
bool store_has_pmix(void);

#define store_timed_out(rank)                                                                      \
    tutti_fail(TUTTI_ERR_TIMEOUT,                                                                  \
               "timed out while joining: rank %d waited at the launcher for ranks that never "     \
               "called %s; check that all do, or raise TUTTI_TIMEOUT",                             \
               rank, process_term("tutti_init"))
