/* NCCL's interface to network plugins, at versions 8, 11 and 12. NCCL installs no header for it. */
#pragma once

#include <stddef.h>
#include <stdint.h>

typedef enum {
    NCCL_SUCCESS = 0,
    NCCL_SYSTEM_ERROR = 2,
    NCCL_INVALID_ARGUMENT = 4,
    NCCL_INVALID_USAGE = 5,
    NCCL_REMOTE_ERROR = 6
} nccl_result_t;

enum { NCCL_HANDLE_BYTES = 128, NCCL_MOST_REQUESTS = 32 };
enum { NCCL_COLLNET_HANDLE_BYTES = 120 }; /* all that arrives, before NCCL 2.23 */
enum { NCCL_POINTER_HOST = 1, NCCL_POINTER_CUDA = 2 };
enum { NCCL_LOG_WARN = 2, NCCL_LOG_INFO = 3 };
enum { NCCL_TOPIC_INIT = 0x1, NCCL_TOPIC_NET = 0x10 };

typedef void (*nccl_logger_fn)(int level, unsigned long topics, const char *file, int line,
                               const char *format, ...);

/* ---- A device's properties ---- */

typedef struct {
    const char *name, *pci_path;
    uint64_t guid;
    int pointers, registration_is_global;
    int megabits, port;
    float latency;
    int most_comms, most_grouped_receives, offload, offload_version;
} nccl_properties_v8_t;

/* `members` are the physical devices that this one is made of. */
#define NCCL_PROPERTIES_SINCE_V11(most_members)                                                    \
    const char *name, *pci_path;                                                                   \
    uint64_t guid;                                                                                 \
    int pointers, registration_is_global, forces_flush;                                            \
    int megabits, port;                                                                            \
    float latency;                                                                                 \
    int most_comms, most_grouped_receives, offload, offload_version;                               \
    int member_count, members[most_members];                                                       \
    size_t largest_message, largest_collective;                                                    \
    int most_joined_requests

typedef struct {
    NCCL_PROPERTIES_SINCE_V11(4);
} nccl_properties_v11_t;

typedef struct {
    NCCL_PROPERTIES_SINCE_V11(8);
    int16_t rail, plane; /* -1: unknown */
} nccl_properties_v12_t;

/* ---- One part of a window ---- */

typedef struct {
    void *region, *address;
    uint32_t bytes;
} nccl_part_v8_t;

typedef struct {
    void *region, *address;
    size_t bytes;
} nccl_part_t;

/* ---- The tables. Versions 11 and 12 differ only in the properties. ---- */

typedef struct {
    const char *name;
    nccl_result_t (*init)(nccl_logger_fn logger);
    nccl_result_t (*devices)(int *count);
    nccl_result_t (*properties)(int device, void *properties);
    nccl_result_t (*listen)(int device, void *handle, void **listener);
    nccl_result_t (*connect)(int device, void *handle, void **comm, void **offload);
    nccl_result_t (*accept)(void *listener, void **comm, void **offload);
    nccl_result_t (*register_memory)(void *comm, void *buffer, size_t bytes, int pointer,
                                     void **region);
    void (*register_dma_buffer)(void);
    nccl_result_t (*deregister_memory)(void *comm, void *region);
    nccl_result_t (*send)(void *comm, void *buffer, int bytes, int tag, void *region,
                          void **request);
    nccl_result_t (*receive)(void *comm, int count, void **buffers, int *bytes, int *tags,
                             void **regions, void **request);
    nccl_result_t (*flush)(void *comm, int count, void **buffers, int *bytes, void **regions,
                           void **request);
    nccl_result_t (*test)(void *request, int *done, int *bytes);
    nccl_result_t (*close_send)(void *comm);
    nccl_result_t (*close_receive)(void *comm);
    nccl_result_t (*close_listener)(void *listener);
    void (*offload_region)(void), (*offload_consumed)(void);
} nccl_net_v8_t;

typedef struct {
    const char *name;
    nccl_result_t (*init)(void **context, uint64_t communicator, void *config,
                          nccl_logger_fn logger, void *profiler);
    nccl_result_t (*devices)(int *count);
    nccl_result_t (*properties)(int device, void *properties);
    nccl_result_t (*listen)(void *context, int device, void *handle, void **listener);
    nccl_result_t (*connect)(void *context, int device, void *handle, void **comm, void **offload);
    nccl_result_t (*accept)(void *listener, void **comm, void **offload);
    nccl_result_t (*register_memory)(void *comm, void *buffer, size_t bytes, int pointer,
                                     void **region);
    void (*register_dma_buffer)(void);
    nccl_result_t (*deregister_memory)(void *comm, void *region);
    nccl_result_t (*send)(void *comm, void *buffer, size_t bytes, int tag, void *region,
                          void *profile, void **request);
    nccl_result_t (*receive)(void *comm, int count, void **buffers, size_t *bytes, int *tags,
                             void **regions, void **profiles, void **request);
    nccl_result_t (*flush)(void *comm, int count, void **buffers, int *bytes, void **regions,
                           void **request);
    nccl_result_t (*test)(void *request, int *done, int *bytes);
    nccl_result_t (*close_send)(void *comm);
    nccl_result_t (*close_receive)(void *comm);
    nccl_result_t (*close_listener)(void *listener);
    void (*offload_region)(void), (*offload_consumed)(void), (*merge_devices)(void);
    nccl_result_t (*finalize)(void *context);
    void (*set_attributes)(void);
} nccl_net_t;

typedef struct {
    const char *name;
    nccl_result_t (*init)(nccl_logger_fn logger);
    nccl_result_t (*devices)(int *count);
    nccl_result_t (*properties)(int device, void *properties);
    nccl_result_t (*listen)(int device, void *handle, void **listener);
    nccl_result_t (*connect)(void **handles, int size, int rank, void *listener, void **comm);
    nccl_result_t (*can_reduce)(int datatype, int op, int *supported);
    nccl_result_t (*register_memory)(void *comm, void *buffer, size_t bytes, int pointer,
                                     void **region);
    void (*register_dma_buffer)(void);
    nccl_result_t (*deregister_memory)(void *comm, void *region);
    nccl_result_t (*allreduce)(void *comm, void *src, void *dst, int count, int datatype, int op,
                               void *src_region, void *dst_region, void **request);
    nccl_result_t (*allgather)(void *comm, void *src, int part_count, nccl_part_v8_t *parts,
                               size_t rank_bytes, size_t offset, size_t bytes, void *src_region,
                               void **request);
    nccl_result_t (*reduce_scatter)(void *comm, int part_count, nccl_part_v8_t *parts, void *dst,
                                    size_t rank_bytes, size_t offset, size_t bytes, int datatype,
                                    int op, void *dst_region, void **request);
    nccl_result_t (*flush)(void *comm, void *buffer, int bytes, void *region, void **request);
    nccl_result_t (*test)(void *request, int *done, int *bytes);
    nccl_result_t (*close)(void *comm);
    nccl_result_t (*close_listener)(void *listener);
} nccl_collnet_v8_t;

typedef struct {
    const char *name;
    nccl_result_t (*init)(void **context, uint64_t communicator, nccl_logger_fn logger);
    nccl_result_t (*devices)(int *count);
    nccl_result_t (*properties)(int device, void *properties);
    nccl_result_t (*listen)(void *context, int device, void *handle, void **listener);
    nccl_result_t (*connect)(void **handles, int size, int rank, void *listener, void **comm);
    nccl_result_t (*can_reduce)(int datatype, int op, int *supported);
    nccl_result_t (*register_memory)(void *comm, void *buffer, size_t bytes, int pointer,
                                     void **region);
    void (*register_dma_buffer)(void);
    nccl_result_t (*deregister_memory)(void *comm, void *region);
    nccl_result_t (*allreduce)(void *comm, void *src, void *dst, size_t count, int datatype, int op,
                               void *src_region, void *dst_region, void **request);
    nccl_result_t (*allgather)(void *comm, void *src, int part_count, nccl_part_t *parts,
                               size_t rank_bytes, size_t offset, size_t bytes, void *src_region,
                               void **request);
    nccl_result_t (*reduce_scatter)(void *comm, int part_count, nccl_part_t *parts, void *dst,
                                    size_t rank_bytes, size_t offset, size_t bytes, int datatype,
                                    int op, void *dst_region, void **request);
    nccl_result_t (*flush)(void *comm, void *buffer, int bytes, void *region, void **request);
    nccl_result_t (*test)(void *request, int *done, int *bytes);
    nccl_result_t (*close)(void *comm);
    nccl_result_t (*close_listener)(void *listener);
    void (*merge_devices)(void);
    nccl_result_t (*finalize)(void *context);
} nccl_collnet_t;

/* The figures are those of NCCL's own headers, on 64-bit machines. */
#define NCCL_PIN(type, member, offset, size)                                                       \
    _Static_assert(offsetof(type, member) == (offset) && sizeof(type) == (size), #type)

NCCL_PIN(nccl_properties_v8_t, megabits, 32, 64);
NCCL_PIN(nccl_properties_v11_t, megabits, 36, 112);
NCCL_PIN(nccl_properties_v11_t, largest_message, 88, 112);
NCCL_PIN(nccl_properties_v12_t, largest_message, 104, 128);
NCCL_PIN(nccl_properties_v12_t, rail, 124, 128);
NCCL_PIN(nccl_part_v8_t, bytes, 16, 24);
NCCL_PIN(nccl_part_t, bytes, 16, 24);
NCCL_PIN(nccl_net_v8_t, test, 104, 152);
NCCL_PIN(nccl_net_t, test, 104, 176);
NCCL_PIN(nccl_net_t, finalize, 160, 176);
NCCL_PIN(nccl_collnet_v8_t, test, 112, 136);
NCCL_PIN(nccl_collnet_t, test, 112, 152);
NCCL_PIN(nccl_collnet_t, finalize, 144, 152);
