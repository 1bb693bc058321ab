/* The host's side of the device kernels: all of a device's executor but the driver's calls. */
#pragma once

#include "arguments.h"

#include <tutti/ec.h>

enum {
    GROUP_THREADS = 256,
    MOST_INPUTS = 1 << 17,
    INPUT_LIST_BYTES = MOST_INPUTS * sizeof(uint64_t)
};

/* The first member of an executor's context, filled in by its attach. */
typedef struct {
    /* Queues `groups` groups of GROUP_THREADS, in order, and keeps nothing of `arguments`. */
    tutti_status_t (*launch)(void *context, device_kernel_t kernel, unsigned groups,
                             const fold_arguments_t *arguments);
    uint64_t input_list;  /* INPUT_LIST_BYTES of device memory */
    unsigned most_groups; /* enough to fill the device a few times over */
    bool lacks_float64;
} kernel_launcher_t;

/* The names of the kernels' entry points. */
extern const char *const device_kernel_names[KERNEL_COUNT];

/* An executor's `kernel`, `copy` and `fold_compressed`. */
tutti_kernel_fn find_device_kernel(void *context, tutti_dtype_t dtype, tutti_op_t op);
tutti_status_t copy_by_kernel(void *context, void *to, const void *from, size_t bytes,
                              unsigned hints);
tutti_status_t launch_compressed_fold(void *context, const tutti_compressed_fold_t *fold);
