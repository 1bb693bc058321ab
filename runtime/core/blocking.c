/* The blocking calls, each of which only fills in a descriptor. */
#include <tutti.h>

typedef struct {
    const size_t *src_counts, *src_offsets, *dst_counts, *dst_offsets;
} v_arrays_t;

/* Field by field: compilers clear a struct of this size with an instruction that takes 10 ns. */
static inline tutti_status_t call_with(tutti_team_t *team, tutti_collective_t collective,
                                       const void *src, void *dst, size_t count,
                                       tutti_dtype_t dtype, tutti_op_t op, int root, int tag,
                                       v_arrays_t arrays)
{
    tutti_call_t call;

    call.size = sizeof call;
    call.collective = collective;
    call.dtype = dtype;
    call.op = op;
    call.root = root;
    call.tag = tag;
    call.memory = TUTTI_MEMORY_AUTO;
    call.src = src;
    call.dst = dst;
    call.count = count;
    call.src_counts = arrays.src_counts;
    call.src_offsets = arrays.src_offsets;
    call.dst_counts = arrays.dst_counts;
    call.dst_offsets = arrays.dst_offsets;
    call.stream = NULL;
    call.timeout = 0;
    call.callback = NULL;
    call.context = NULL;
    return tutti_call(team, &call);
}

#define NO_OP TUTTI_SUM
#define EVEN ((v_arrays_t){0})

tutti_status_t tutti_barrier(tutti_team_t *team)
{
    return call_with(team, TUTTI_BARRIER, NULL, NULL, 0, TUTTI_INT8, NO_OP, 0, 0, EVEN);
}

tutti_status_t tutti_allreduce(tutti_team_t *team, const void *src, void *dst, size_t count,
                               tutti_dtype_t dtype, tutti_op_t op)
{
    return call_with(team, TUTTI_ALLREDUCE, src, dst, count, dtype, op, 0, 0, EVEN);
}

tutti_status_t tutti_allgather(tutti_team_t *team, const void *src, void *dst, size_t count,
                               tutti_dtype_t dtype)
{
    return call_with(team, TUTTI_ALLGATHER, src, dst, count, dtype, NO_OP, 0, 0, EVEN);
}

tutti_status_t tutti_reduce_scatter(tutti_team_t *team, const void *src, void *dst, size_t count,
                                    tutti_dtype_t dtype, tutti_op_t op)
{
    return call_with(team, TUTTI_REDUCE_SCATTER, src, dst, count, dtype, op, 0, 0, EVEN);
}

tutti_status_t tutti_alltoall(tutti_team_t *team, const void *src, void *dst, size_t count,
                              tutti_dtype_t dtype)
{
    return call_with(team, TUTTI_ALLTOALL, src, dst, count, dtype, NO_OP, 0, 0, EVEN);
}

tutti_status_t tutti_alltoallv(tutti_team_t *team, const void *src, const size_t *send_counts,
                               const size_t *send_offsets, void *dst, const size_t *recv_counts,
                               const size_t *recv_offsets, tutti_dtype_t dtype)
{
    return call_with(team, TUTTI_ALLTOALLV, src, dst, 0, dtype, NO_OP, 0, 0,
                     (v_arrays_t){send_counts, send_offsets, recv_counts, recv_offsets});
}

tutti_status_t tutti_allgatherv(tutti_team_t *team, const void *src, void *dst,
                                const size_t *counts, const size_t *offsets, tutti_dtype_t dtype)
{
    return call_with(team, TUTTI_ALLGATHERV, src, dst, 0, dtype, NO_OP, 0, 0,
                     (v_arrays_t){.dst_counts = counts, .dst_offsets = offsets});
}

tutti_status_t tutti_reduce_scatterv(tutti_team_t *team, const void *src, void *dst,
                                     const size_t *counts, tutti_dtype_t dtype, tutti_op_t op)
{
    return call_with(team, TUTTI_REDUCE_SCATTERV, src, dst, 0, dtype, op, 0, 0,
                     (v_arrays_t){.src_counts = counts});
}

tutti_status_t tutti_bcast(tutti_team_t *team, void *buffer, size_t count, tutti_dtype_t dtype,
                           int root)
{
    return call_with(team, TUTTI_BCAST, NULL, buffer, count, dtype, NO_OP, root, 0, EVEN);
}

tutti_status_t tutti_reduce(tutti_team_t *team, const void *src, void *dst, size_t count,
                            tutti_dtype_t dtype, tutti_op_t op, int root)
{
    return call_with(team, TUTTI_REDUCE, src, dst, count, dtype, op, root, 0, EVEN);
}

tutti_status_t tutti_gather(tutti_team_t *team, const void *src, void *dst, size_t count,
                            tutti_dtype_t dtype, int root)
{
    return call_with(team, TUTTI_GATHER, src, dst, count, dtype, NO_OP, root, 0, EVEN);
}

tutti_status_t tutti_scatter(tutti_team_t *team, const void *src, void *dst, size_t count,
                             tutti_dtype_t dtype, int root)
{
    return call_with(team, TUTTI_SCATTER, src, dst, count, dtype, NO_OP, root, 0, EVEN);
}

tutti_status_t tutti_gatherv(tutti_team_t *team, const void *src, size_t count, void *dst,
                             const size_t *counts, const size_t *offsets, tutti_dtype_t dtype,
                             int root)
{
    return call_with(team, TUTTI_GATHERV, src, dst, count, dtype, NO_OP, root, 0,
                     (v_arrays_t){.dst_counts = counts, .dst_offsets = offsets});
}

tutti_status_t tutti_scatterv(tutti_team_t *team, const void *src, const size_t *counts,
                              const size_t *offsets, void *dst, size_t count, tutti_dtype_t dtype,
                              int root)
{
    return call_with(team, TUTTI_SCATTERV, src, dst, count, dtype, NO_OP, root, 0,
                     (v_arrays_t){.src_counts = counts, .src_offsets = offsets});
}

tutti_status_t tutti_scan(tutti_team_t *team, const void *src, void *dst, size_t count,
                          tutti_dtype_t dtype, tutti_op_t op)
{
    return call_with(team, TUTTI_SCAN, src, dst, count, dtype, op, 0, 0, EVEN);
}

tutti_status_t tutti_exscan(tutti_team_t *team, const void *src, void *dst, size_t count,
                            tutti_dtype_t dtype, tutti_op_t op)
{
    return call_with(team, TUTTI_EXSCAN, src, dst, count, dtype, op, 0, 0, EVEN);
}

tutti_status_t tutti_send(tutti_team_t *team, const void *buffer, size_t count, tutti_dtype_t dtype,
                          int peer, int tag)
{
    return call_with(team, TUTTI_SEND, buffer, NULL, count, dtype, NO_OP, peer, tag, EVEN);
}

tutti_status_t tutti_recv(tutti_team_t *team, void *buffer, size_t count, tutti_dtype_t dtype,
                          int peer, int tag)
{
    return call_with(team, TUTTI_RECV, NULL, buffer, count, dtype, NO_OP, peer, tag, EVEN);
}
