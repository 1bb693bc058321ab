/* The blocking calls, each of which only fills in a descriptor. */
#include <tutti.h>

#define CALL(collective_, ...)                                                                     \
    tutti_call(team, &(const tutti_call_t){                                                        \
                         .size = sizeof(tutti_call_t), .collective = (collective_), __VA_ARGS__})

tutti_status_t tutti_barrier(tutti_team_t *team)
{
    return CALL(TUTTI_BARRIER, .count = 0);
}

tutti_status_t tutti_allreduce(tutti_team_t *team, const void *src, void *dst, size_t count,
                               tutti_dtype_t dtype, tutti_op_t op)
{
    return CALL(TUTTI_ALLREDUCE, .src = src, .dst = dst, .count = count, .dtype = dtype, .op = op);
}

tutti_status_t tutti_allgather(tutti_team_t *team, const void *src, void *dst, size_t count,
                               tutti_dtype_t dtype)
{
    return CALL(TUTTI_ALLGATHER, .src = src, .dst = dst, .count = count, .dtype = dtype);
}

tutti_status_t tutti_reduce_scatter(tutti_team_t *team, const void *src, void *dst, size_t count,
                                    tutti_dtype_t dtype, tutti_op_t op)
{
    return CALL(TUTTI_REDUCE_SCATTER, .src = src, .dst = dst, .count = count, .dtype = dtype,
                .op = op);
}

tutti_status_t tutti_alltoall(tutti_team_t *team, const void *src, void *dst, size_t count,
                              tutti_dtype_t dtype)
{
    return CALL(TUTTI_ALLTOALL, .src = src, .dst = dst, .count = count, .dtype = dtype);
}

tutti_status_t tutti_alltoallv(tutti_team_t *team, const void *src, const size_t *send_counts,
                               const size_t *send_offsets, void *dst, const size_t *recv_counts,
                               const size_t *recv_offsets, tutti_dtype_t dtype)
{
    return CALL(TUTTI_ALLTOALLV, .src = src, .src_counts = send_counts, .src_offsets = send_offsets,
                .dst = dst, .dst_counts = recv_counts, .dst_offsets = recv_offsets, .dtype = dtype);
}

tutti_status_t tutti_allgatherv(tutti_team_t *team, const void *src, void *dst,
                                const size_t *counts, const size_t *offsets, tutti_dtype_t dtype)
{
    return CALL(TUTTI_ALLGATHERV, .src = src, .dst = dst, .dst_counts = counts,
                .dst_offsets = offsets, .dtype = dtype);
}

tutti_status_t tutti_reduce_scatterv(tutti_team_t *team, const void *src, void *dst,
                                     const size_t *counts, tutti_dtype_t dtype, tutti_op_t op)
{
    return CALL(TUTTI_REDUCE_SCATTERV, .src = src, .dst = dst, .src_counts = counts, .dtype = dtype,
                .op = op);
}

tutti_status_t tutti_bcast(tutti_team_t *team, void *buffer, size_t count, tutti_dtype_t dtype,
                           int root)
{
    return CALL(TUTTI_BCAST, .dst = buffer, .count = count, .dtype = dtype, .root = root);
}

tutti_status_t tutti_reduce(tutti_team_t *team, const void *src, void *dst, size_t count,
                            tutti_dtype_t dtype, tutti_op_t op, int root)
{
    return CALL(TUTTI_REDUCE, .src = src, .dst = dst, .count = count, .dtype = dtype, .op = op,
                .root = root);
}

tutti_status_t tutti_gather(tutti_team_t *team, const void *src, void *dst, size_t count,
                            tutti_dtype_t dtype, int root)
{
    return CALL(TUTTI_GATHER, .src = src, .dst = dst, .count = count, .dtype = dtype, .root = root);
}

tutti_status_t tutti_scatter(tutti_team_t *team, const void *src, void *dst, size_t count,
                             tutti_dtype_t dtype, int root)
{
    return CALL(TUTTI_SCATTER, .src = src, .dst = dst, .count = count, .dtype = dtype,
                .root = root);
}

tutti_status_t tutti_send(tutti_team_t *team, const void *buffer, size_t count, tutti_dtype_t dtype,
                          int peer, int tag)
{
    return CALL(TUTTI_SEND, .src = buffer, .count = count, .dtype = dtype, .root = peer,
                .tag = tag);
}

tutti_status_t tutti_recv(tutti_team_t *team, void *buffer, size_t count, tutti_dtype_t dtype,
                          int peer, int tag)
{
    return CALL(TUTTI_RECV, .dst = buffer, .count = count, .dtype = dtype, .root = peer,
                .tag = tag);
}
