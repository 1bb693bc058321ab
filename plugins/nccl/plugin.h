/* What the plugin's files share. The functions have the shapes of NCCL's latest version, less the
 * arguments that mean nothing here; versions.c adapts them. */
#pragma once

#include <tutti/channel.h>

#include "abi.h"

/* NCCL's `test` gives a length as an int. */
#define LARGEST_MESSAGE ((size_t)1 << 30)
#define LARGEST_COLLECTIVE ((size_t)512 << 20)

enum { MOST_GROUPED_RECEIVES = 8 }; /* as in NCCL's own InfiniBand transport */

/* ---- plugin.c ---- */

nccl_result_t plugin_init(nccl_logger_fn logger);
nccl_result_t plugin_devices(int *count);
tutti_status_t plugin_device(int index, const tutti_network_device_t **device);

/* The process has one network, which is open while anything holds it, as an init does. */
tutti_status_t plugin_retain(tutti_network_t **network);
void plugin_release(void);

/* Connects in steps, each of which NCCL asks for with the same handle. A channel has a reference.
 */
tutti_status_t plugin_connect(int device, const void *handle, tutti_channel_t **channel);

void plugin_log(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* NCCL's code for a status. An error is logged as that of `call`, unless `*logged` says that the
 * same has been: one failure ends all of a comm's requests, and is worth one line. */
nccl_result_t report_once(tutti_status_t *logged, const char *call, tutti_status_t status);
nccl_result_t report(const char *call, tutti_status_t status);

#define out_of_memory() tutti_fail_errno(ENOMEM, "%s", __func__)

/* ---- net.c ---- */

nccl_result_t net_listen(int device, void *handle, void **listener);
nccl_result_t net_connect(int device, void *handle, void **comm, void **offload);
nccl_result_t net_accept(void *listener, void **comm, void **offload);
nccl_result_t net_register(void *comm, void *buffer, size_t bytes, int pointer, void **region);
nccl_result_t net_deregister(void *comm, void *region);
nccl_result_t net_close(void *comm);
nccl_result_t net_close_listener(void *listener);

/* ---- messages.c ---- */

nccl_result_t net_send(void *comm, void *buffer, size_t bytes, int tag, void *region,
                       void **request);
nccl_result_t net_receive(void *comm, int count, void **buffers, const size_t *bytes,
                          const int *tags, void **regions, void **request);
nccl_result_t net_flush(void *comm, int count, void **buffers, int *bytes, void **regions,
                        void **request);
nccl_result_t net_test(void *request, int *done, int *bytes);

/* ---- window.c ---- */

/* A stretch of the buffer that has a block for each rank, and where its bytes lie. */
typedef struct {
    size_t rank_bytes, offset, bytes;
    const void *parts;
    int part_count;
    nccl_part_t (*part_at)(const void *parts, int index);
} collnet_window_t;

/* Room for a window whose parts do not lie end to end. It is kept for the next. */
typedef struct {
    char *bytes;
    nccl_part_t *parts;
    size_t byte_room, part_room;
    int part_count; /* 0: the window is not here */
} bounce_buffer_t;

/* Each rank's share of the window, and where that starts in it, in elements. */
tutti_status_t window_divide(const collnet_window_t *window, int size, size_t element_bytes,
                             size_t *counts, size_t *offsets);

/* The window in one piece: where it is, or in the bounce buffer. */
tutti_status_t window_locate(const collnet_window_t *window, bounce_buffer_t *bounce, void **start);
void bounce_gather(const bounce_buffer_t *bounce);
void bounce_scatter(const bounce_buffer_t *bounce);
void bounce_free(bounce_buffer_t *bounce);

/* ---- collnet.c ---- */

nccl_result_t collnet_listen(int device, void *handle, void **listener);
nccl_result_t collnet_connect(void **handles, int size, int rank, void *listener, void **comm);
nccl_result_t collnet_can_reduce(int datatype, int op, int *supported);
nccl_result_t collnet_register(void *comm, void *buffer, size_t bytes, int pointer, void **region);
nccl_result_t collnet_deregister(void *comm, void *region);
nccl_result_t collnet_allreduce(void *comm, void *src, void *dst, size_t count, int datatype,
                                int op, void **request);
nccl_result_t collnet_allgather(void *comm, void *src, const collnet_window_t *window,
                                void **request);
nccl_result_t collnet_reduce_scatter(void *comm, const collnet_window_t *window, void *dst,
                                     int datatype, int op, void **request);
nccl_result_t collnet_flush(void *comm, void *buffer, int bytes, void *region, void **request);
nccl_result_t collnet_test(void *request, int *done, int *bytes);
nccl_result_t collnet_close(void *comm);
nccl_result_t collnet_close_listener(void *listener);
