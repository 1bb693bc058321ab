/* The connections and memory of NCCL's net: each of its comms is one of Tutti's channels. */
#include <stdlib.h>

#include "comm.h"

/* ---- Connections. Each listener and comm holds the network. ---- */

nccl_result_t net_listen(int device, void *handle, void **listener)
{
    tutti_network_t *network;
    tutti_listener_t *made;
    tutti_status_t status =
        handle ? plugin_retain(&network) : tutti_fail(TUTTI_ERR_INVALID, "the handle is NULL");

    *listener = NULL;
    if (status != TUTTI_OK)
        return report("listen", status);
    status = tutti_listener_open(network, device, handle, &made);
    if (status == TUTTI_OK)
        *listener = made;
    else
        plugin_release();
    return report("listen", status);
}

nccl_result_t net_close_listener(void *listener)
{
    if (listener) {
        tutti_listener_close(listener);
        plugin_release();
    }
    return NCCL_SUCCESS;
}

static tutti_status_t make_comm(tutti_channel_t *channel, void **made)
{
    net_comm_t *comm = calloc(1, sizeof *comm);

    if (!comm) {
        tutti_channel_close(channel);
        plugin_release();
        return out_of_memory();
    }
    comm->channel = channel;
    *made = comm;
    return TUTTI_OK;
}

nccl_result_t net_connect(int device, void *handle, void **comm, void **offload)
{
    tutti_channel_t *channel;
    tutti_status_t status = plugin_connect(device, handle, &channel);

    (void)offload;
    *comm = NULL;
    return report("connect", status == TUTTI_OK ? make_comm(channel, comm) : status);
}

nccl_result_t net_accept(void *listener, void **comm, void **offload)
{
    tutti_channel_t *channel;
    tutti_status_t status = tutti_listener_accept(listener, &channel);

    (void)offload;
    *comm = NULL;
    if (status == TUTTI_OK)
        status = plugin_retain(&(tutti_network_t *){NULL});
    return report("accept", status == TUTTI_OK ? make_comm(channel, comm) : status);
}

nccl_result_t net_close(void *comm)
{
    if (comm) {
        tutti_channel_close(((net_comm_t *)comm)->channel);
        net_free_requests(comm);
        free(comm);
        plugin_release();
    }
    return NCCL_SUCCESS;
}

/* ---- Memory ---- */

nccl_result_t net_register(void *comm, void *buffer, size_t bytes, int pointer, void **region)
{
    *region = NULL;
    if (pointer != NCCL_POINTER_HOST && pointer != NCCL_POINTER_CUDA)
        return report("regMr", tutti_fail(TUTTI_ERR_INVALID, "%d is no kind of memory", pointer));

    tutti_region_t *made;
    tutti_status_t status = tutti_region_open(
        ((net_comm_t *)comm)->channel, buffer, bytes,
        pointer == NCCL_POINTER_CUDA ? TUTTI_MEMORY_CUDA : TUTTI_MEMORY_HOST, &made);
    *region = made;
    return report("regMr", status);
}

/* On an abort NCCL deregisters, frees the memory, and only then closes the comm. */
nccl_result_t net_deregister(void *comm, void *region)
{
    (void)comm;
    tutti_region_close(region);
    return NCCL_SUCCESS;
}
