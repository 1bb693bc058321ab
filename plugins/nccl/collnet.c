/* NCCL's CollNet: each of its comms is an ordinary team. NCCL's kernel spins on the GPU until a
 * call here has ended, so the team does no device work, which could queue behind that kernel. */
#include <stdlib.h>
#include <string.h>

#include "plugin.h"

_Static_assert(TUTTI_ID_USED_BYTES <= NCCL_COLLNET_HANDLE_BYTES, "a handle holds an id");

/* By NCCL's numbers. */
static const tutti_dtype_t dtypes[] = {TUTTI_INT8,     TUTTI_UINT8,       TUTTI_INT32,
                                       TUTTI_UINT32,   TUTTI_INT64,       TUTTI_UINT64,
                                       TUTTI_FLOAT16,  TUTTI_FLOAT32,     TUTTI_FLOAT64,
                                       TUTTI_BFLOAT16, TUTTI_FLOAT8_E4M3, TUTTI_FLOAT8_E5M2};
static const tutti_op_t ops[] = {TUTTI_SUM, TUTTI_PROD, TUTTI_MAX, TUTTI_MIN, TUTTI_AVG};

typedef struct comm collnet_comm_t;

typedef struct {
    uintptr_t start;
    size_t bytes;
} collnet_region_t;

typedef struct {
    collnet_comm_t *comm;
    tutti_request_t *request; /* NULL: this one is free */
    const void *src, *dst;
    size_t bytes;
    bool scatters; /* from the bounce buffer, at its end */
    bounce_buffer_t bounce;
} collnet_request_t;

struct comm {
    tutti_team_t *team;
    tutti_status_t logged;
    collnet_request_t requests[NCCL_MOST_REQUESTS];
    size_t shares[]; /* of a window: a count for each rank, and then an offset for each */
};

/* ---- Joining. No rank knows its number yet, so each makes an id, and rank 0's serves. ---- */

nccl_result_t collnet_listen(int device, void *handle, void **listener)
{
    tutti_id_t *id = malloc(sizeof *id);
    tutti_status_t status =
        id ? plugin_device(device, &(const tutti_network_device_t *){NULL}) : out_of_memory();

    *listener = NULL;
    if (status == TUTTI_OK)
        status = handle ? tutti_id_create_public(NULL, NULL, id)
                        : tutti_fail(TUTTI_ERR_INVALID, "the handle is NULL");
    if (status != TUTTI_OK) {
        free(id);
        return report("CollNet listen", status);
    }
    memcpy(handle, id, TUTTI_ID_USED_BYTES);
    *listener = id;
    return NCCL_SUCCESS;
}

nccl_result_t collnet_close_listener(void *listener)
{
    if (listener)
        tutti_id_destroy(listener);
    free(listener);
    return NCCL_SUCCESS;
}

static tutti_status_t read_handles(void **handles, int size, int rank, tutti_id_t *first)
{
    if (!handles || rank < 0 || rank >= size || size > TUTTI_MAX_TEAM_SIZE)
        return tutti_fail(TUTTI_ERR_INVALID, "rank %d is not among %d handles", rank,
                          handles ? size : 0);
    *first = (tutti_id_t){0};
    for (int i = size; i-- > 0;)
        if (!handles[i] || !tutti_id_is_public(memcpy(first, handles[i], TUTTI_ID_USED_BYTES)))
            return tutti_fail(TUTTI_ERR_INVALID,
                              "the handle of rank %d is garbled, or did not come "
                              "from this release of Tutti",
                              i);
    return TUTTI_OK;
}

/* NCCL's allgather and reduce_scatter arrive as windows, and so run as the v forms. */
static tutti_status_t join(const tutti_id_t *id, int size, int rank, void **comm)
{
    const tutti_config_t config = {sizeof config, "collnet",
                                   .settings = (const char *const[]){"tune_v_forms=yes", NULL},
                                   .constraints = TUTTI_NO_DEVICE_WORK};
    collnet_comm_t *made = calloc(1, sizeof *made + 2 * (size_t)size * sizeof *made->shares);
    tutti_status_t status =
        made ? tutti_team_create(&config, id, rank, size, &made->team) : out_of_memory();

    if (status != TUTTI_OK) {
        free(made);
        return status;
    }
    for (int i = 0; i < NCCL_MOST_REQUESTS; i++)
        made->requests[i].comm = made;
    plugin_log("CollNet has joined a team of %d as rank %d", size, rank);
    *comm = made;
    return TUTTI_OK;
}

/* After a failure NCCL drops the listener unclosed, and peers would wait at its sockets. */
nccl_result_t collnet_connect(void **handles, int size, int rank, void *listener, void **comm)
{
    tutti_id_t id;
    tutti_status_t status = read_handles(handles, size, rank, &id);

    *comm = NULL;
    if (status == TUTTI_OK)
        status = join(&id, size, rank, comm);

    nccl_result_t result = report("CollNet connect", status);
    if (listener)
        tutti_id_destroy(listener);
    return result;
}

nccl_result_t collnet_close(void *comm)
{
    collnet_comm_t *closed = comm;

    if (!closed)
        return NCCL_SUCCESS;

    nccl_result_t result = report("closeColl", tutti_team_destroy(closed->team));
    for (int i = 0; i < NCCL_MOST_REQUESTS; i++) {
        tutti_request_free(closed->requests[i].request);
        bounce_free(&closed->requests[i].bounce);
    }
    free(closed);
    return result;
}

/* ---- Memory. A team needs nothing registered, and the host's needs no flush. ---- */

nccl_result_t collnet_register(void *comm, void *buffer, size_t bytes, int pointer, void **region)
{
    (void)comm;
    *region = NULL;
    if (pointer != NCCL_POINTER_HOST)
        return report("CollNet regMr", tutti_fail(TUTTI_ERR_INVALID, "it takes host memory alone"));
    if (!(*region = malloc(sizeof(collnet_region_t))))
        return report("CollNet regMr", out_of_memory());
    *(collnet_region_t *)*region = (collnet_region_t){(uintptr_t)buffer, bytes};
    return NCCL_SUCCESS;
}

static bool runs_in(const collnet_request_t *request, const collnet_region_t *region)
{
    return request->request &&
           ((uintptr_t)request->src - region->start < region->bytes ||
            (uintptr_t)request->dst - region->start < region->bytes) &&
           tutti_request_test(request->request) == TUTTI_IN_PROGRESS;
}

/* On an abort NCCL deregisters, frees the memory, and only then closes the comm. Meanwhile other
 * threads drive the team. */
nccl_result_t collnet_deregister(void *comm, void *region)
{
    const collnet_comm_t *owner = comm;

    for (int i = 0; region && i < NCCL_MOST_REQUESTS; i++)
        if (runs_in(&owner->requests[i], region))
            tutti_team_abort(owner->team);
    free(region);
    return NCCL_SUCCESS;
}

nccl_result_t collnet_flush(void *comm, void *buffer, int bytes, void *region, void **request)
{
    (void)comm, (void)buffer, (void)bytes, (void)region;
    *request = NULL;
    return NCCL_SUCCESS;
}

/* ---- Calls ---- */

static tutti_call_t call_of(tutti_collective_t collective)
{
    return (tutti_call_t){sizeof(tutti_call_t), collective, TUTTI_UINT8,
                          .memory = TUTTI_MEMORY_HOST};
}

static tutti_status_t set_reduction(tutti_call_t *call, int datatype, int op)
{
    if ((size_t)datatype >= sizeof dtypes / sizeof *dtypes)
        return tutti_fail(TUTTI_ERR_INVALID, "the datatype %d is unknown", datatype);
    if ((size_t)op >= sizeof ops / sizeof *ops)
        return tutti_fail(TUTTI_ERR_INVALID, "the op %d is unknown", op);
    call->dtype = dtypes[datatype];
    call->op = ops[op];
    return TUTTI_OK;
}

nccl_result_t collnet_can_reduce(int datatype, int op, int *supported)
{
    tutti_call_t call;

    *supported =
        set_reduction(&call, datatype, op) == TUTTI_OK && tutti_op_fits(call.op, call.dtype);
    return NCCL_SUCCESS;
}

static collnet_request_t *find_free_request(collnet_comm_t *comm)
{
    for (int i = 0; i < NCCL_MOST_REQUESTS; i++)
        if (!comm->requests[i].request)
            return &comm->requests[i];
    return NULL;
}

static tutti_status_t set_window(collnet_request_t *request, const collnet_window_t *window,
                                 tutti_call_t *call)
{
    collnet_comm_t *comm = request->comm;
    int size = tutti_team_size(comm->team);
    void *start;
    tutti_status_t status = window_divide(window, size, tutti_dtype_size(call->dtype), comm->shares,
                                          comm->shares + size);

    if (status == TUTTI_OK)
        status = window_locate(window, &request->bounce, &start);
    if (status != TUTTI_OK)
        return status;
    if (request->scatters) {
        call->dst = start;
        call->dst_counts = comm->shares;
        call->dst_offsets = comm->shares + size;
    } else {
        bounce_gather(&request->bounce);
        call->src = start;
        call->src_counts = comm->shares;
    }
    return TUTTI_OK;
}

/* TUTTI_IN_PROGRESS: no request is free, and NCCL is to call again. */
static tutti_status_t post(collnet_comm_t *comm, tutti_call_t *call, const collnet_window_t *window,
                           void **posted)
{
    collnet_request_t *request = find_free_request(comm);

    if (!request)
        return TUTTI_IN_PROGRESS;
    request->bytes = window ? window->bytes : call->count * tutti_dtype_size(call->dtype);
    request->scatters = call->collective == TUTTI_ALLGATHERV;

    tutti_status_t status = window ? set_window(request, window, call) : TUTTI_OK;
    request->src = call->src;
    request->dst = call->dst;
    if (status == TUTTI_OK)
        status = tutti_post(comm->team, call, &request->request);
    if (status == TUTTI_OK)
        *posted = request;
    return status;
}

nccl_result_t collnet_allreduce(void *comm, void *src, void *dst, size_t count, int datatype,
                                int op, void **request)
{
    tutti_call_t call = call_of(TUTTI_ALLREDUCE);
    tutti_status_t status = set_reduction(&call, datatype, op);

    *request = NULL;
    call.src = src;
    call.dst = dst;
    call.count = count;
    if (status == TUTTI_OK && count > LARGEST_COLLECTIVE / tutti_dtype_size(call.dtype))
        status =
            tutti_fail(TUTTI_ERR_INVALID, "a count of %zd is not within 512 MiB", (ptrdiff_t)count);
    if (status == TUTTI_OK)
        status = post(comm, &call, NULL, request);
    return report_once(&((collnet_comm_t *)comm)->logged, "iallreduce", status);
}

nccl_result_t collnet_allgather(void *comm, void *src, const collnet_window_t *window,
                                void **request)
{
    tutti_call_t call = call_of(TUTTI_ALLGATHERV);

    *request = NULL;
    call.src = src;
    return report_once(&((collnet_comm_t *)comm)->logged, "iallgather",
                       post(comm, &call, window, request));
}

nccl_result_t collnet_reduce_scatter(void *comm, const collnet_window_t *window, void *dst,
                                     int datatype, int op, void **request)
{
    tutti_call_t call = call_of(TUTTI_REDUCE_SCATTERV);
    tutti_status_t status = set_reduction(&call, datatype, op);

    *request = NULL;
    call.dst = dst;
    if (status == TUTTI_OK)
        status = post(comm, &call, window, request);
    return report_once(&((collnet_comm_t *)comm)->logged, "ireducescatter", status);
}

nccl_result_t collnet_test(void *request, int *done, int *bytes)
{
    collnet_request_t *tested = request;

    *done = 0;
    if (!tested)
        return report("CollNet test", tutti_fail(TUTTI_ERR_INVALID, "the request is NULL"));

    tutti_status_t status = tutti_request_test(tested->request);
    if (status != TUTTI_OK)
        return report_once(&tested->comm->logged, "CollNet test", status);
    if (tested->scatters)
        bounce_scatter(&tested->bounce);
    tutti_request_free(tested->request);
    tested->request = NULL;
    *done = 1;
    if (bytes)
        *bytes = (int)tested->bytes;
    return NCCL_SUCCESS;
}
