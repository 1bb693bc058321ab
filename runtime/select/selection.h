/* The score table: which candidate serves a call. It is a pure function of what all ranks know
 * alike, and changed only by a tuner, on all ranks at once. A collective is priced at its first
 * use. */
#pragma once

#include "loader/setup.h"
#include "plan/plan.h"

/* A transport as the cost model sees it. */
typedef struct {
    double latency_ns; /* from a send to its receive */
    double message_ns; /* of the sender's time, for each message */
    double byte_ns;
    size_t slot_bytes;
    int depth;
    bool lends; /* one copy serves every reader, and folds read it in place */
} link_t;

typedef struct {
    int ranks, hosts;
    const int *host_of;   /* as in tutti_shape_t; selection_create copies it */
    link_t local, remote; /* within a host, and between hosts */
    bool crowded;         /* somewhere ranks outnumber cores, so every wait costs a task switch */
} topology_t;

typedef struct {
    tutti_candidate_t candidate;
    const char *cl;
    plan_outline_t outline;
    uint64_t fingerprint; /* of all ranks' plans, where this rank has proved them; else 0 */
} choice_t;

typedef struct selection selection_t;

/* Parses TUTTI_TUNE and checks its names, so that a mistake shows before any rank waits. */
tutti_status_t selection_validate(setup_t *setup);

/* With `speak`, it warns once of each forced algorithm that cannot serve the team. */
tutti_status_t selection_create(setup_t *setup, const topology_t *topology, bool speak,
                                selection_t **selection);
void selection_destroy(selection_t *selection);

/* `count` is the call's; for allgatherv and reduce_scatterv the sum of the counts, and for
 * alltoallv ignored. The choice lives as long as the selection. One from outside the tree is proved
 * first. */
tutti_status_t selection_choose(selection_t *selection, tutti_collective_t collective, size_t count,
                                tutti_dtype_t dtype, tutti_memory_t memory,
                                const choice_t **choice);
