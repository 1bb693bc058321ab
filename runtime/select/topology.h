/* A team's hosts and transports, as far as selection depends on them. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* A transport as the cost model sees it. */
typedef struct {
    double latency_ns; /* from a send to its receive */
    double message_ns; /* of the sender's time, for each message */
    double byte_ns;
    size_t slot_bytes;
    int depth;
    bool lends; /* one copy serves every reader, and folds read it in place */
} link_cost_t;

typedef struct {
    int ranks, hosts;
    const int *host_of;        /* as in tutti_shape_t; selection_create copies it */
    link_cost_t local, remote; /* within a host, and between hosts */
    bool crowded; /* somewhere ranks outnumber cores, so every wait costs a task switch */
} topology_t;
