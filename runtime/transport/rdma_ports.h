/* This host's RDMA ports, and which of them are nearest to a rank. */
#pragma once

#include <tutti/tl.h>

#include "base/array.h"

typedef struct {
    tutti_rdma_port_t names;
    char *pci_path; /* NULL for a device in software */
    char link_layer[16];
    double gigabits;
    int distance; /* only its order among the ports counts */
} rdma_port_t;

typedef struct {
    ARRAY(rdma_port_t) usable;
    char absence[512]; /* if none is usable, and the user may have expected one: why */
} rdma_ports_t;

/* Lists, by name, the active ports that `filter`, TUTTI_RDMA_DEVICES, allows. Whatever comes of it,
 * rdma_ports_free follows. */
tutti_status_t rdma_ports_list(const char *filter, rdma_ports_t *ports);
void rdma_ports_free(rdma_ports_t *ports);

/* ---- rdma_distance.c ---- */

/* Sorts them by name, but puts last those that are much slower than the fastest or have another
 * link layer, which mostly serve storage or management. Returns how many come before those. */
size_t rdma_ports_sort_by_name(rdma_ports_t *ports);

/* The same, but by distance: from the PCI function `gpu`, such as "0000:17:00.0", or where that is
 * "" from the cores that this thread may run on. Returns how many are nearest. */
size_t rdma_ports_sort_by_distance(rdma_ports_t *ports, const char *gpu);
