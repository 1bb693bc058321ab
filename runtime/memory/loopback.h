/* A copy by way of the rank's transport to itself, for a team that may do no device work. */
#pragma once

#include "transport/table.h"

/* Transfers that have failed stay with the route until it closes, and so must this. */
typedef struct {
    const route_table_t *routes;
    int rank;
    bool posted;
    tutti_transfer_t receive, send;
} loopback_t;

/* TUTTI_IN_PROGRESS: it is to be repeated, with the same arguments. */
tutti_status_t loopback_copy(loopback_t *loopback, void *to, tutti_memory_t to_memory,
                             const void *from, tutti_memory_t from_memory, size_t bytes);
