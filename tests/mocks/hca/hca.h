/* tl/hca1 and tl/hca2 drive any RDMA port that a test makes up, and carry the bytes in tl/shm's
 * FIFOs. Variables make them misbehave:
 *
 * - HCA_REFUSES: those of the transports and ports ("hca1,mlx5_0:1") that do not open.
 * - HCA_FABRIC: a number. Ends that differ in it get different domains.
 * - HCA_ISLAND: a number. What goes between ends that differ in it vanishes.
 * - HCA_RAILS: if set, a send between unlike ports fails.
 * - HCA_UNPLUGGED: a port on which every send fails.
 * - HCA_STALLS: for so many ms the first progress blocks, and for 100 more nothing arrives. */
#pragma once

#include <tutti/tl.h>

typedef struct {
    char port[sizeof((tutti_rdma_port_t *)0)->name]; /* "" without RDMA */
    long island;
} hca_place_t;

/* A context. */
typedef struct {
    hca_place_t own, *peers;
    int peer_count;
    void *shm;
    int64_t stalled_until;
} hca_t;
