/* NCCL's net: each of its comms is one of Tutti's channels. NCCL's tags only tell the members of a
 * grouped receive apart, and this plugin offers no groups. */
#include <stdlib.h>

#include "plugin.h"

_Static_assert(TUTTI_CHANNEL_SLOTS >= NCCL_MOST_REQUESTS, "a comm needs a slot for each request");

typedef struct comm net_comm_t;

typedef struct {
    net_comm_t *comm;
} net_request_t;

struct comm {
    tutti_channel_t *channel;
    tutti_status_t logged;
    net_request_t requests[TUTTI_CHANNEL_SLOTS]; /* by slot */
};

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
    for (int slot = 0; slot < TUTTI_CHANNEL_SLOTS; slot++)
        comm->requests[slot].comm = comm;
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

/* ---- Messages ---- */

static nccl_result_t post(net_comm_t *comm, const char *call, void *buffer, size_t bytes,
                          const tutti_region_t *region, void **request)
{
    int slot;
    tutti_status_t status =
        bytes <= LARGEST_MESSAGE
            ? tutti_channel_post(comm->channel, buffer, bytes, region, &slot)
            : tutti_fail(TUTTI_ERR_INVALID, "a message has from 0 bytes to 1 GiB, not %zd",
                         (ptrdiff_t)bytes);

    *request = status == TUTTI_OK ? &comm->requests[slot] : NULL;
    return report_once(&comm->logged, call, status);
}

nccl_result_t net_send(void *comm, void *buffer, size_t bytes, void *region, void **request)
{
    return post(comm, "isend", buffer, bytes, region, request);
}

static nccl_result_t refuse_group(const char *call, int count, void **request)
{
    *request = NULL;
    return report(call,
                  tutti_fail(TUTTI_ERR_INVALID, "a group of %d receives; maxRecvs is 1", count));
}

nccl_result_t net_receive(void *comm, int count, void **buffers, const size_t *bytes,
                          void **regions, void **request)
{
    if (count != 1)
        return refuse_group("irecv", count, request);
    return post(comm, "irecv", buffers[0], bytes[0], regions ? regions[0] : NULL, request);
}

/* A NULL request here means that there is nothing to wait for, so it cannot mean "call again". */
nccl_result_t net_flush(void *comm, int count, void **buffers, int *bytes, void **regions,
                        void **request)
{
    net_comm_t *flushed = comm;
    int slot;

    if (count != 1)
        return refuse_group("iflush", count, request);
    *request = NULL;

    const tutti_region_t *region = regions ? regions[0] : NULL;
    if (tutti_region_memory(region) == TUTTI_MEMORY_HOST || bytes[0] == 0)
        return NCCL_SUCCESS;

    tutti_status_t status = tutti_channel_flush(flushed->channel, buffers[0], region, &slot);
    if (status == TUTTI_OK)
        *request = &flushed->requests[slot];
    if (status == TUTTI_IN_PROGRESS)
        status =
            tutti_fail(TUTTI_ERR_STATE, "%d requests are in flight already", TUTTI_CHANNEL_SLOTS);
    return report_once(&flushed->logged, "iflush", status);
}

nccl_result_t net_test(void *request, int *done, int *bytes)
{
    *done = 0;
    if (!request)
        return report("test", tutti_fail(TUTTI_ERR_INVALID, "the request is NULL"));

    net_comm_t *comm = ((net_request_t *)request)->comm;
    size_t length;
    tutti_status_t status = tutti_channel_test(
        comm->channel, (int)((net_request_t *)request - comm->requests), &length);

    *done = status == TUTTI_OK;
    if (*done && bytes)
        *bytes = (int)length;
    return report_once(&comm->logged, "test", status);
}
