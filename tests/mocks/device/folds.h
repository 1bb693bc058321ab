/* The executors' kernels on the simulated device: the host compiler's build of the same body. */
#pragma once

#include "../../../components/ec/device/arguments.h"
#include "device.h"

int sim_find_kernel(const char *name); /* its device_kernel_t, or -1 */

/* Queues it on that many threads, which run one after another, the last first. */
void sim_launch_fold(sim_queue_t *queue, device_kernel_t kernel, const fold_arguments_t *arguments,
                     uint64_t threads);

/* What runs a kernel once its addresses are the host's. A stand-in may put in another. */
extern void (*sim_fold_runner)(device_kernel_t kernel, const fold_arguments_t *fold,
                               uint64_t threads);
