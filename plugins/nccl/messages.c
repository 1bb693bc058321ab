/* The messages of NCCL's net. A send matches the oldest receive with its tag, and one request may
 * stand for a group of receives. Each tag is a channel of its own, so none waits for another. */
#include <stdlib.h>

#include "comm.h"

_Static_assert(TUTTI_CHANNEL_SLOTS >= NCCL_MOST_REQUESTS, "a tag needs a slot for each request");

struct net_request {
    net_comm_t *comm;
    net_request_t *next, *next_free;
    int count, ended; /* its members end in order; with none, it is free */
    struct {
        tutti_channel_t *channel;
        int slot;
        size_t bytes;
    } members[MOST_GROUPED_RECEIVES];
};

/* ---- Requests ---- */

/* It stays free until it is given to NCCL. */
static tutti_status_t provide_request(net_comm_t *comm)
{
    if (comm->free_requests)
        return TUTTI_OK;

    net_request_t *made = malloc(sizeof *made);
    if (!made)
        return out_of_memory();
    *made = (net_request_t){comm, .next = comm->requests};
    comm->requests = comm->free_requests = made;
    return TUTTI_OK;
}

static net_request_t *take_request(net_comm_t *comm, int count)
{
    net_request_t *request = comm->free_requests;

    comm->free_requests = request->next_free;
    request->count = count;
    request->ended = 0;
    return request;
}

void net_free_requests(net_comm_t *comm)
{
    for (net_request_t *request; (request = comm->requests); free(request))
        comm->requests = request->next;
}

/* ---- Posting ---- */

static tutti_status_t check_count(int count)
{
    if (count >= 1 && count <= MOST_GROUPED_RECEIVES)
        return TUTTI_OK;
    return tutti_fail(TUTTI_ERR_INVALID, "a group of %d receives; maxRecvs is %d", count,
                      MOST_GROUPED_RECEIVES);
}

static tutti_status_t check_message(const void *buffer, size_t bytes)
{
    if (bytes > LARGEST_MESSAGE)
        return tutti_fail(TUTTI_ERR_INVALID, "a message has from 0 bytes to 1 GiB, not %zd",
                          (ptrdiff_t)bytes);
    if (!buffer && bytes > 0)
        return tutti_fail(TUTTI_ERR_INVALID, "a buffer of %zu bytes is NULL", bytes);
    return TUTTI_OK;
}

/* Most comms have one tag. */
static tutti_status_t find_channel(net_comm_t *comm, int tag, tutti_channel_t **channel)
{
    tutti_status_t status = TUTTI_OK;

    if (!comm->last_tagged || comm->last_tag != tag)
        status = tutti_channel_tagged(comm->channel, tag, &comm->last_tagged);
    comm->last_tag = tag;
    *channel = comm->last_tagged;
    return status;
}

/* A group starts whole or not at all. */
static bool has_room(const net_request_t *group, int count)
{
    for (int i = 0; i < count; i++) {
        int needed = 0;

        for (int other = 0; other < count; other++)
            needed += group->members[other].channel == group->members[i].channel;
        if (tutti_channel_free_slots(group->members[i].channel) < needed)
            return false;
    }
    return true;
}

static tutti_status_t post(net_comm_t *comm, int count, void *const *buffers, const size_t *bytes,
                           const int *tags, void *const *regions, void **request)
{
    tutti_status_t status = check_count(count) ?: provide_request(comm);
    net_request_t *group = comm->free_requests;

    *request = NULL;
    for (int i = 0; i < count && status == TUTTI_OK; i++)
        status = check_message(buffers[i], bytes[i])
                     ?: find_channel(comm, tags ? tags[i] : 0, &group->members[i].channel);
    if (status == TUTTI_OK && count > 1 && !has_room(group, count))
        return TUTTI_IN_PROGRESS;
    for (int i = 0; i < count && status == TUTTI_OK; i++)
        status = tutti_channel_post(group->members[i].channel, buffers[i], bytes[i],
                                    regions ? regions[i] : NULL, &group->members[i].slot);
    if (status == TUTTI_OK)
        *request = take_request(comm, count);
    return status;
}

nccl_result_t net_send(void *comm, void *buffer, size_t bytes, int tag, void *region,
                       void **request)
{
    return report_once(&((net_comm_t *)comm)->logged, "isend",
                       post(comm, 1, &buffer, &bytes, &tag, &region, request));
}

nccl_result_t net_receive(void *comm, int count, void **buffers, const size_t *bytes,
                          const int *tags, void **regions, void **request)
{
    return report_once(&((net_comm_t *)comm)->logged, "irecv",
                       post(comm, count, buffers, bytes, tags, regions, request));
}

/* One read comes after all that the card has written, so it serves the whole group. */
static tutti_status_t flush(net_comm_t *comm, int count, void **buffers, const int *bytes,
                            void **regions, void **request)
{
    int last = regions ? count - 1 : -1;

    while (last >= 0 &&
           (bytes[last] == 0 || tutti_region_memory(regions[last]) == TUTTI_MEMORY_HOST))
        last--;
    if (last < 0)
        return TUTTI_OK;

    tutti_status_t status = provide_request(comm)
                                ?: tutti_channel_flush(comm->channel, buffers[last], regions[last],
                                                       &comm->free_requests->members[0].slot);
    if (status == TUTTI_IN_PROGRESS)
        return tutti_fail(TUTTI_ERR_STATE, "%d requests are in flight already",
                          TUTTI_CHANNEL_SLOTS);
    if (status == TUTTI_OK) {
        comm->free_requests->members[0].channel = comm->channel;
        *request = take_request(comm, 1);
    }
    return status;
}

/* A NULL request here means that there is nothing to wait for, so it cannot mean "call again". */
nccl_result_t net_flush(void *comm, int count, void **buffers, int *bytes, void **regions,
                        void **request)
{
    *request = NULL;
    return report_once(&((net_comm_t *)comm)->logged, "iflush",
                       check_count(count) ?: flush(comm, count, buffers, bytes, regions, request));
}

/* ---- Testing ---- */

static tutti_status_t test(net_request_t *group)
{
    if (group->count == 0)
        return tutti_fail(TUTTI_ERR_INVALID, "the request has ended already");
    for (; group->ended < group->count; group->ended++) {
        tutti_status_t status = tutti_channel_test(group->members[group->ended].channel,
                                                   group->members[group->ended].slot,
                                                   &group->members[group->ended].bytes);

        if (status != TUTTI_OK)
            return status;
    }
    return TUTTI_OK;
}

nccl_result_t net_test(void *request, int *done, int *bytes)
{
    net_request_t *group = request;

    *done = 0;
    if (!group)
        return report("test", tutti_fail(TUTTI_ERR_INVALID, "the request is NULL"));

    net_comm_t *comm = group->comm;
    tutti_status_t status = test(group);

    if (status == TUTTI_OK) {
        for (int i = 0; bytes && i < group->count; i++)
            bytes[i] = (int)group->members[i].bytes;
        *done = 1;
        group->count = 0;
        group->next_free = comm->free_requests;
        comm->free_requests = group;
    }
    return report_once(&comm->logged, "test", status);
}
