/* Gives the tables of version 8 the latest shape. */
#include "host.h"

#pragma GCC diagnostic ignored "-Wunused-parameter"

enum { MOST_PARTS = 8 };

const nccl_net_v8_t *net_v8;
const nccl_collnet_v8_t *collnet_v8;

static nccl_result_t listen_v8(void *context, int device, void *handle, void **listener)
{
    return (context == &net_v8 ? net_v8->listen : collnet_v8->listen)(device, handle, listener);
}

static nccl_result_t connect_v8(void *context, int device, void *handle, void **comm,
                                void **offload)
{
    return net_v8->connect(device, handle, comm, offload);
}

static nccl_result_t send_v8(void *comm, void *buffer, size_t bytes, int tag, void *region,
                             void *profile, void **request)
{
    return net_v8->send(comm, buffer, (int)bytes, tag, region, request);
}

static nccl_result_t receive_v8(void *comm, int count, void **buffers, size_t *bytes, int *tags,
                                void **regions, void **profiles, void **request)
{
    int narrowed[MOST_PARTS];

    for (int i = 0; i < count && count <= MOST_PARTS; i++)
        narrowed[i] = (int)bytes[i];
    return net_v8->receive(comm, count, buffers, narrowed, tags, regions, request);
}

static nccl_result_t allreduce_v8(void *comm, void *src, void *dst, size_t count, int datatype,
                                  int op, void *src_region, void *dst_region, void **request)
{
    return collnet_v8->allreduce(comm, src, dst, (int)count, datatype, op, src_region, dst_region,
                                 request);
}

/* The padding after a part's size is left dirty, as it is on NCCL's stack. */
static nccl_part_v8_t *narrow(const nccl_part_t *parts, int count, nccl_part_v8_t *narrowed)
{
    memset(narrowed, 0xFF, MOST_PARTS * sizeof *narrowed);
    for (int i = 0; i < count; i++) {
        narrowed[i].address = parts[i].address;
        narrowed[i].bytes = (uint32_t)parts[i].bytes;
    }
    return narrowed;
}

static nccl_result_t allgather_v8(void *comm, void *src, int count, nccl_part_t *parts,
                                  size_t rank_bytes, size_t offset, size_t bytes, void *region,
                                  void **request)
{
    nccl_part_v8_t narrowed[MOST_PARTS];

    return collnet_v8->allgather(comm, src, count, narrow(parts, count, narrowed), rank_bytes,
                                 offset, bytes, region, request);
}

static nccl_result_t reduce_scatter_v8(void *comm, int count, nccl_part_t *parts, void *dst,
                                       size_t rank_bytes, size_t offset, size_t bytes, int datatype,
                                       int op, void *region, void **request)
{
    nccl_part_v8_t narrowed[MOST_PARTS];

    return collnet_v8->reduce_scatter(comm, count, narrow(parts, count, narrowed), dst, rank_bytes,
                                      offset, bytes, datatype, op, region, request);
}

void host_adapt_v8(const nccl_net_v8_t *old, const nccl_collnet_v8_t *group)
{
    net_v8 = old;
    collnet_v8 = group;
    net_context = &net_v8;
    collnet_context = &collnet_v8;
    net = (nccl_net_t){old->name,
                       NULL,
                       old->devices,
                       old->properties,
                       listen_v8,
                       connect_v8,
                       old->accept,
                       old->register_memory,
                       NULL,
                       old->deregister_memory,
                       send_v8,
                       receive_v8,
                       old->flush,
                       old->test,
                       old->close_send,
                       old->close_receive,
                       .close_listener = old->close_listener};
    collnet = (nccl_collnet_t){group->name,
                               NULL,
                               group->devices,
                               group->properties,
                               listen_v8,
                               group->connect,
                               group->can_reduce,
                               group->register_memory,
                               NULL,
                               group->deregister_memory,
                               allreduce_v8,
                               allgather_v8,
                               reduce_scatter_v8,
                               group->flush,
                               group->test,
                               group->close,
                               .close_listener = group->close_listener};
}
