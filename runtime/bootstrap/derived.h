/* Rendezvous for launchers that name no root: its address is derived from what all ranks know. */
#pragma once

#include "bootstrap/rendezvous.h"
#include "bootstrap/store.h"

/* A rank of a launcher's job. */
typedef struct {
    const join_options_t *options;
    int rank, size;
    bool one_host;
    tutti_status_t failure; /* as in rendezvous_t */
    job_name_t name;
} job_member_t;

/* `job` tells this job from the others on rank 0's `host`. `reserved_port` is never bound. */
tutti_status_t join_derived(const job_member_t *member, const char *host, const char *job,
                            int reserved_port, exchange_t **exchange);

/* The store carries rank 0's address and a random secret. */
tutti_status_t join_by_store(const job_member_t *member, store_share_fn share,
                             exchange_t **exchange);

/* The first host of a Slurm list such as "gpu[03-05,09],login". */
bool first_of_hostlist(const char *list, char *host, size_t host_bytes);
