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

/* A stream as in tutti_call_t. */
static inline CUstream cuda_stream(void *stream)
{
    return stream ?: CU_STREAM_LEGACY;
}

tutti_status_t cuda_count(void *context, int *devices);
tutti_status_t cuda_attach(void *context, tutti_device_t *device);
tutti_status_t cuda_reach(void *context, int ordinal);
tutti_status_t cuda_locate(void *context, int ordinal, char address[TUTTI_PCI_ADDRESS_BYTES]);
void cuda_detach(cuda_t *cuda);

tutti_status_t cuda_mark(void *context, void *stream, void **made);
tutti_status_t cuda_passed(void *context, void *mark);
void cuda_unmark(void *context, void *mark);
void cuda_destroy_marks(cuda_t *cuda);
tutti_status_t cuda_move_mark(void *context, void *stream, void **mark, bool external);
tutti_status_t cuda_await_mark(void *context, void *stream, void *mark, bool external);

tutti_status_t cuda_examine(void *context, void *stream, uint64_t *capture);
tutti_status_t cuda_retain(void *context, void *stream, void (*release)(void *), void *argument);
tutti_status_t cuda_copy_on(void *context, void *stream, void *to, const void *from, size_t bytes);
tutti_status_t cuda_write_flag(void *context, void *stream, uint32_t *flag, uint32_t value);
tutti_status_t cuda_await_flag(void *context, void *stream, const int64_t *flag);

tutti_status_t cuda_export(void *context, const tutti_allocation_t *allocation,
                           tutti_ipc_handle_t *handle);
tutti_status_t cuda_import(void *context, const tutti_ipc_handle_t *handle, size_t bytes,
                           void **base);
void cuda_unimport(void *context, void *base, size_t bytes);
