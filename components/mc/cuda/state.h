/* What the files of mc/cuda share. */
#pragma once

#include "../pool.h"
#include "driver.h"

typedef struct {
    tutti_library_watch_t watch;
    int ordinal, device_count;
    CUcontext context;
    CUstream stream;
    /* For each device, its primary context if this has retained it, and whether it is reached. */
    struct {
        CUdevice device;
        CUcontext primary;
        bool reached;
    } * devices;
    pool_t pool;
    spares_t marks;
} cuda_t;

tutti_status_t cuda_count(void *context, int *devices);
tutti_status_t cuda_attach(void *context, tutti_device_t *device);
tutti_status_t cuda_reach(void *context, int ordinal);
tutti_status_t cuda_locate(void *context, int ordinal, char address[TUTTI_PCI_ADDRESS_BYTES]);
void cuda_detach(cuda_t *cuda);

tutti_status_t cuda_mark(void *context, void *stream, void **made);
tutti_status_t cuda_passed(void *context, void *mark);
void cuda_unmark(void *context, void *mark);
void cuda_destroy_marks(cuda_t *cuda);

tutti_status_t cuda_export(void *context, const tutti_allocation_t *allocation,
                           tutti_ipc_handle_t *handle);
tutti_status_t cuda_import(void *context, const tutti_ipc_handle_t *handle, size_t bytes,
                           void **base);
void cuda_unimport(void *context, void *base, size_t bytes);
