/* A team's hosts and transports, as far as selection depends on them. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "plan/levels.h"

/* A transport as the cost model sees it. */
typedef struct {
    double latency_ns; /* from a send to its receive */
    double message_ns; /* of the sender's time, for each message */
    double byte_ns;
    size_t slot_bytes;
    int depth;
    bool lends;          /* one copy serves every reader, and folds read it in place */
    double core_byte_ns; /* of a rank's own time, while byte_ns is that of its host's link */
} link_cost_t;

typedef struct {
    int ranks, hosts;
    const int *host_of;        /* as in tutti_shape_t; selection_create copies it */
    const place_t *places;     /* by rank, or NULL; only selection_create reads it */
    link_cost_t local, remote; /* within a host, and between hosts */
    bool crowded;      /* somewhere ranks outnumber cores, so every wait costs a task switch */
    int64_t link_rate; /* of a host's link, in bits a second; 0 leaves it to `remote` */
} topology_t;
