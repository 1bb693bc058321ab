/* How much memory an RDMA device may still pin, under `ulimit -l`. */
#pragma once

#include <sys/resource.h>
#include <tutti/component.h>

#define LOCKING_CURE "raise it, as by `ulimit -l unlimited` or Docker's `--ulimit memlock=-1`"

/* In bytes, or RLIM_INFINITY. */
rlim_t locking_limit(void);

/* Fails unless a device could pin that much more. This passes a port over, and fails no team. */
tutti_status_t locking_check(size_t bytes);
