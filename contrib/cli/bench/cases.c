/* The collectives that `tutti bench` knows: how each lays out its buffers, and where each block of
 * its result comes from. */
#include <string.h>

#include "bench.h"

/* As a float of any width this is huge or NaN, and so never a right result. */
enum { UNWRITTEN = 0x7f };

const bench_collective_t bench_collectives[] = {
    {"allgather", TUTTI_ALLGATHER, HOLDS_OWN, HOLDS_PER_RANK, .passes = 1},
    {"allgatherv", TUTTI_ALLGATHERV, HOLDS_OWN, HOLDS_PER_RANK, .passes = 1, .uneven = true},
    {"allreduce", TUTTI_ALLREDUCE, HOLDS_ALL, HOLDS_ALL, .passes = 2, .reduces = true},
    {"alltoall", TUTTI_ALLTOALL, HOLDS_PER_RANK, HOLDS_PER_RANK, .passes = 1},
    {"alltoallv", TUTTI_ALLTOALLV, HOLDS_PER_RANK, HOLDS_PER_RANK, .passes = 1, .uneven = true},
    {"barrier", TUTTI_BARRIER, HOLDS_ALL, HOLDS_ALL, .passes = 0},
    {"bcast", TUTTI_BCAST, HOLDS_ALL, HOLDS_ALL, .rooted = true},
    {"gather", TUTTI_GATHER, HOLDS_OWN, HOLDS_PER_RANK, .passes = 1, .rooted = true,
     .dst_at_root_only = true},
    {"reduce", TUTTI_REDUCE, HOLDS_ALL, HOLDS_ALL, .reduces = true, .rooted = true,
     .dst_at_root_only = true},
    {"reduce_scatter", TUTTI_REDUCE_SCATTER, HOLDS_PER_RANK, HOLDS_OWN, .passes = 1,
     .reduces = true},
    {"reduce_scatterv", TUTTI_REDUCE_SCATTERV, HOLDS_PER_RANK, HOLDS_OWN, .passes = 1,
     .reduces = true, .uneven = true},
    {"scatter", TUTTI_SCATTER, HOLDS_PER_RANK, HOLDS_OWN, .passes = 1, .rooted = true},
    {"sendrecv", TUTTI_RECV, HOLDS_ALL, HOLDS_ALL, .passes = 0},
    {0}};

void case_resize(bench_case_t *row, size_t bytes)
{
    size_t blocks = row->collective->src == HOLDS_ALL ? 1 : row->size;
    size_t unit = blocks * tutti_dtype_size(row->dtype);

    row->count = bytes / unit;
    row->bytes = row->count * unit;
}

double case_bus_factor(const bench_case_t *row)
{
    int passes = row->collective->passes;

    return passes ? passes * (row->size - 1.0) / row->size : 1;
}

/* In a v form, pairs of blocks share their elements 3 to 1, so the total stays. In alltoallv two
 * ranks send each other as much, which lets it run in place. */
static size_t block_count(const bench_case_t *row, int block)
{
    if (!row->collective->uneven)
        return row->count;
    if (row->collective->collective == TUTTI_ALLTOALLV)
        block = (block + row->rank) % row->size;
    if (block % 2)
        return row->count - row->count / 2;
    return block + 1 < row->size ? row->count + row->count / 2 : row->count;
}

static int left_neighbour(const bench_case_t *row)
{
    return (row->rank + row->size - 1) % row->size;
}

tutti_call_t case_describe(const bench_case_t *row, const bench_buffers_t *buffers, bool in_place)
{
    const bench_collective_t *shape = row->collective;
    tutti_call_t call = {.size = sizeof call,
                         .collective = shape->collective,
                         .dtype = row->dtype,
                         .op = row->op,
                         .root = shape->collective == TUTTI_RECV ? left_neighbour(row) : row->root,
                         .src = buffers->src,
                         .dst = buffers->dst,
                         .count = shape->uneven ? 0 : row->count};
    size_t offset = 0;

    for (int block = 0; block < row->size; block++) {
        buffers->counts[block] = block_count(row, block);
        buffers->offsets[block] = offset;
        offset += buffers->counts[block];
    }
    if (shape->uneven && shape->src == HOLDS_PER_RANK) {
        call.src_counts = buffers->counts;
        call.src_offsets = shape->reduces ? NULL : buffers->offsets;
    }
    if (shape->uneven && shape->dst == HOLDS_PER_RANK) {
        call.dst_counts = buffers->counts;
        call.dst_offsets = buffers->offsets;
    }
    if (in_place || shape->collective == TUTTI_BCAST) {
        size_t own = buffers->offsets[row->rank] * tutti_dtype_size(row->dtype);

        call.src = buffers->dst + (shape->src == HOLDS_OWN ? own : 0);
        call.dst = buffers->dst + (shape->dst == HOLDS_OWN ? own : 0);
    }
    return call;
}

tutti_call_t case_send(const bench_case_t *row, const tutti_call_t *receive)
{
    tutti_call_t send = *receive;

    send.collective = TUTTI_SEND;
    send.root = (row->rank + 1) % row->size;
    return send;
}

/* Sendrecv passes the message round a ring. Its send is posted, since a send may wait. */
tutti_status_t case_call(const bench_case_t *row, tutti_team_t *team, const tutti_call_t *call)
{
    if (call->collective != TUTTI_RECV)
        return tutti_call(team, call);

    tutti_call_t send = case_send(row, call);
    tutti_request_t *request;
    tutti_status_t status = tutti_post(team, &send, &request);

    if (status != TUTTI_OK)
        return status;
    status = tutti_call(team, call);

    tutti_status_t sent = tutti_request_wait(request);

    tutti_request_free(request);
    return status != TUTTI_OK ? status : sent;
}

/* Of the block that a source holds for rank `to`. */
static uint64_t block_seed(const bench_case_t *row, int round, int to)
{
    return (uint64_t)round << 32 | (row->collective->src == HOLDS_PER_RANK ? to : 0);
}

void case_fill(const bench_case_t *row, const bench_buffers_t *buffers, const tutti_call_t *call,
               int round)
{
    char *src = (char *)call->src;

    memset(buffers->dst, UNWRITTEN, row->bytes);
    if (row->collective->src != HOLDS_PER_RANK) {
        values_fill(row, block_seed(row, round, 0), row->rank, src, buffers->counts[row->rank]);
        return;
    }
    for (int to = 0; to < row->size; to++)
        values_fill(row, block_seed(row, round, to), row->rank,
                    src + buffers->offsets[to] * tutti_dtype_size(row->dtype), buffers->counts[to]);
}

uint64_t case_count_wrong(const bench_case_t *row, const bench_buffers_t *buffers,
                          const tutti_call_t *call, int round)
{
    const char *dst = call->dst;
    uint64_t seed = block_seed(row, round, row->rank), wrong = 0;

    if (row->collective->dst_at_root_only && row->rank != row->root)
        return 0;
    if (row->collective->dst != HOLDS_PER_RANK)
        return values_count_wrong(row, seed, call->root, dst, buffers->counts[row->rank]);
    for (int from = 0; from < row->size; from++)
        wrong += values_count_wrong(row, seed, from,
                                    dst + buffers->offsets[from] * tutti_dtype_size(row->dtype),
                                    buffers->counts[from]);
    return wrong;
}
