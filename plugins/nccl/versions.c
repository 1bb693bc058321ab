/* The tables that NCCL looks up, and what adapts each version to the one implementation. */
#include <stdlib.h>

#include "plugin.h"

#define NAME "tutti" /* as NCCL_NET takes it */

/* The speed is what NCCL assumes of an interface that gives none. */
enum { UNKNOWN_MEGABITS = 10000, MOST_COMMS = 65536 };

/* ---- Properties ---- */

#define PROPERTIES_OF(device, collnet)                                                             \
    .name = (device)->name, .pci_path = (device)->pci_path, .guid = (device)->card,                \
    .pointers = pointers_of(device, collnet), .port = (device)->port,                              \
    .megabits = (device)->megabits ? (device)->megabits : UNKNOWN_MEGABITS,                        \
    .most_comms = MOST_COMMS, .most_grouped_receives = MOST_GROUPED_RECEIVES

#define PROPERTIES_SINCE_V11(index)                                                                \
    .member_count = 1, .members = {index}, .largest_message = LARGEST_MESSAGE,                     \
    .largest_collective = LARGEST_COLLECTIVE, .most_joined_requests = 1

static int pointers_of(const tutti_network_device_t *device, bool collnet)
{
    bool cuda = !collnet && device->memories >> TUTTI_MEMORY_CUDA & 1;

    return NCCL_POINTER_HOST | (cuda ? NCCL_POINTER_CUDA : 0);
}

static nccl_result_t describe(int version, bool collnet, int index, void *properties)
{
    const tutti_network_device_t *device;
    tutti_status_t status = plugin_device(index, &device);

    if (status != TUTTI_OK)
        return report("getProperties", status);
    if (version == 8)
        *(nccl_properties_v8_t *)properties =
            (nccl_properties_v8_t){PROPERTIES_OF(device, collnet)};
    else if (version == 11)
        *(nccl_properties_v11_t *)properties =
            (nccl_properties_v11_t){PROPERTIES_OF(device, collnet), PROPERTIES_SINCE_V11(index)};
    else
        *(nccl_properties_v12_t *)properties = (nccl_properties_v12_t){
            PROPERTIES_OF(device, collnet), PROPERTIES_SINCE_V11(index), .rail = -1, .plane = -1};
    return NCCL_SUCCESS;
}

#define DESCRIBER(function, version, collnet)                                                      \
    static nccl_result_t function(int index, void *properties)                                     \
    {                                                                                              \
        return describe(version, collnet, index, properties);                                      \
    }

DESCRIBER(net_properties_v8, 8, false)
DESCRIBER(net_properties_v11, 11, false)
DESCRIBER(net_properties_v12, 12, false)
DESCRIBER(collnet_properties_v8, 8, true)
DESCRIBER(collnet_properties_v11, 11, true)
DESCRIBER(collnet_properties_v12, 12, true)

/* NCCL loads CollNet's table even where that is off, lists its devices first, and keeps the first
 * answer for a device's kinds of memory. So the net gets no CUDA pointer unless this fails. */
static nccl_result_t collnet_init(nccl_logger_fn logger)
{
    const char *asked = getenv("NCCL_COLLNET_ENABLE"); /* NCCL has put its files' settings there */

    return asked && strtoll(asked, NULL, 0) == 1 ? plugin_init(logger) : NCCL_INVALID_USAGE;
}

/* An adapter's job is to drop arguments. */
#pragma GCC diagnostic ignored "-Wunused-parameter"

/* ---- Version 8: sizes are ints, and a negative one becomes too large ---- */

static nccl_result_t send_v8(void *comm, void *buffer, int bytes, int tag, void *region,
                             void **request)
{
    return net_send(comm, buffer, (size_t)bytes, tag, region, request);
}

static nccl_result_t receive_v8(void *comm, int count, void **buffers, int *bytes, int *tags,
                                void **regions, void **request)
{
    size_t widened[MOST_GROUPED_RECEIVES];

    for (int i = 0; i < count && count <= MOST_GROUPED_RECEIVES; i++)
        widened[i] = (size_t)bytes[i];
    return net_receive(comm, count, buffers, widened, tags, regions, request);
}

static nccl_result_t allreduce_v8(void *comm, void *src, void *dst, int count, int datatype, int op,
                                  void *src_region, void *dst_region, void **request)
{
    return collnet_allreduce(comm, src, dst, (size_t)count, datatype, op, request);
}

static nccl_part_t part_v8(const void *parts, int index)
{
    const nccl_part_v8_t *part = (const nccl_part_v8_t *)parts + index;

    return (nccl_part_t){part->region, part->address, part->bytes};
}

static nccl_result_t allgather_v8(void *comm, void *src, int part_count, nccl_part_v8_t *parts,
                                  size_t rank_bytes, size_t offset, size_t bytes, void *src_region,
                                  void **request)
{
    collnet_window_t window = {rank_bytes, offset, bytes, parts, part_count, part_v8};

    return collnet_allgather(comm, src, &window, request);
}

static nccl_result_t reduce_scatter_v8(void *comm, int part_count, nccl_part_v8_t *parts, void *dst,
                                       size_t rank_bytes, size_t offset, size_t bytes, int datatype,
                                       int op, void *dst_region, void **request)
{
    collnet_window_t window = {rank_bytes, offset, bytes, parts, part_count, part_v8};

    return collnet_reduce_scatter(comm, &window, dst, datatype, op, request);
}

/* ---- Versions 11 and 12: each communicator has a context, which here is a reference ---- */

static nccl_result_t give_context(nccl_result_t result, void **context)
{
    static char held;

    *context = result == NCCL_SUCCESS ? &held : NULL;
    return result;
}

static nccl_result_t collnet_init_v11(void **context, uint64_t communicator, nccl_logger_fn logger)
{
    return give_context(collnet_init(logger), context);
}

static nccl_result_t net_init_v11(void **context, uint64_t communicator, void *config,
                                  nccl_logger_fn logger, void *profiler)
{
    return give_context(plugin_init(logger), context);
}

static nccl_result_t finalize_v11(void *context)
{
    if (context)
        plugin_release();
    return NCCL_SUCCESS;
}

static nccl_result_t net_listen_v11(void *context, int device, void *handle, void **listener)
{
    return net_listen(device, handle, listener);
}

static nccl_result_t net_connect_v11(void *context, int device, void *handle, void **comm,
                                     void **offload)
{
    return net_connect(device, handle, comm, offload);
}

static nccl_result_t send_v11(void *comm, void *buffer, size_t bytes, int tag, void *region,
                              void *profile, void **request)
{
    return net_send(comm, buffer, bytes, tag, region, request);
}

static nccl_result_t receive_v11(void *comm, int count, void **buffers, size_t *bytes, int *tags,
                                 void **regions, void **profiles, void **request)
{
    return net_receive(comm, count, buffers, bytes, tags, regions, request);
}

static nccl_result_t collnet_listen_v11(void *context, int device, void *handle, void **listener)
{
    return collnet_listen(device, handle, listener);
}

static nccl_result_t allreduce_v11(void *comm, void *src, void *dst, size_t count, int datatype,
                                   int op, void *src_region, void *dst_region, void **request)
{
    return collnet_allreduce(comm, src, dst, count, datatype, op, request);
}

static nccl_part_t part_v11(const void *parts, int index)
{
    return ((const nccl_part_t *)parts)[index];
}

static nccl_result_t allgather_v11(void *comm, void *src, int part_count, nccl_part_t *parts,
                                   size_t rank_bytes, size_t offset, size_t bytes, void *src_region,
                                   void **request)
{
    collnet_window_t window = {rank_bytes, offset, bytes, parts, part_count, part_v11};

    return collnet_allgather(comm, src, &window, request);
}

static nccl_result_t reduce_scatter_v11(void *comm, int part_count, nccl_part_t *parts, void *dst,
                                        size_t rank_bytes, size_t offset, size_t bytes,
                                        int datatype, int op, void *dst_region, void **request)
{
    collnet_window_t window = {rank_bytes, offset, bytes, parts, part_count, part_v11};

    return collnet_reduce_scatter(comm, &window, dst, datatype, op, request);
}

/* ---- The tables, which NCCL's own declarations have as writable ---- */

#define NET_ENTRIES                                                                                \
    .name = NAME, .devices = plugin_devices, .accept = net_accept,                                 \
    .register_memory = net_register, .deregister_memory = net_deregister, .flush = net_flush,      \
    .test = net_test, .close_send = net_close, .close_receive = net_close,                         \
    .close_listener = net_close_listener

#define NET_ENTRIES_SINCE_V11                                                                      \
    NET_ENTRIES, .init = net_init_v11, .listen = net_listen_v11, .connect = net_connect_v11,       \
                 .send = send_v11, .receive = receive_v11, .finalize = finalize_v11

#define COLLNET_ENTRIES                                                                            \
    .name = NAME, .devices = plugin_devices, .connect = collnet_connect,                           \
    .can_reduce = collnet_can_reduce, .register_memory = collnet_register,                         \
    .deregister_memory = collnet_deregister, .flush = collnet_flush, .test = collnet_test,         \
    .close = collnet_close, .close_listener = collnet_close_listener

#define COLLNET_ENTRIES_SINCE_V11                                                                  \
    COLLNET_ENTRIES, .init = collnet_init_v11, .listen = collnet_listen_v11,                       \
                     .allreduce = allreduce_v11, .allgather = allgather_v11,                       \
                     .reduce_scatter = reduce_scatter_v11, .finalize = finalize_v11

nccl_net_v8_t ncclNetPlugin_v8 = {
    NET_ENTRIES,          .properties = net_properties_v8, .init = plugin_init,
    .listen = net_listen, .connect = net_connect,          .send = send_v8,
    .receive = receive_v8};
nccl_net_t ncclNetPlugin_v11 = {NET_ENTRIES_SINCE_V11, .properties = net_properties_v11};
nccl_net_t ncclNetPlugin_v12 = {NET_ENTRIES_SINCE_V11, .properties = net_properties_v12};

nccl_collnet_v8_t ncclCollNetPlugin_v8 = {COLLNET_ENTRIES,
                                          .properties = collnet_properties_v8,
                                          .init = collnet_init,
                                          .listen = collnet_listen,
                                          .allreduce = allreduce_v8,
                                          .allgather = allgather_v8,
                                          .reduce_scatter = reduce_scatter_v8};
nccl_collnet_t ncclCollNetPlugin_v11 = {COLLNET_ENTRIES_SINCE_V11,
                                        .properties = collnet_properties_v11};
nccl_collnet_t ncclCollNetPlugin_v12 = {COLLNET_ENTRIES_SINCE_V11,
                                        .properties = collnet_properties_v12};
