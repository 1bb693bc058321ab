/* Starts libfabric, and asks it for offers. */
#pragma once

#include <rdma/fabric.h>
#include <tutti/tl.h>

/* Gives libfabric Tutti's defaults, for endpoints of up to `peers`. It reads its variables once for
 * the process, at the first call of library_offers or of an MPI's. */
tutti_status_t library_preset(int peers);

/* For that threading model, where the caller registers all memory or not. Fails only as libfabric
 * does: `*offers` may be NULL. */
tutti_status_t library_offers(enum fi_threading threading, bool registers, struct fi_info **offers);
