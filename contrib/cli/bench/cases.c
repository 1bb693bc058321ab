/* From a collective's row: how `tutti bench` lays out its buffers, and where each block of its
 * result comes from. */
#include <stdlib.h>
#include <string.h>

#include "bench.h"

/* As a float of any width this is huge or NaN, and so never a right result. */
enum { UNWRITTEN = 0x7f };

const char *bench_name(const tutti_collective_info_t *collective)
{
    return collective->point_to_point ? "sendrecv" : collective->name;
}

static int by_name(const void *left, const void *right)
{
    const tutti_collective_info_t *const *a = left, *const *b = right;

    return strcmp(bench_name(*a), bench_name(*b));
}

const tutti_collective_info_t *bench_collective(int index)
{
    const tutti_collective_info_t *all[TUTTI_MAX_COLLECTIVES];
    int count = 0;

    for (int row = 0; tutti_collective_info(row); row++)
        if (!tutti_is_send(tutti_collective_info(row)))
            all[count++] = tutti_collective_info(row);
    qsort(all, (size_t)count, sizeof(const tutti_collective_info_t *), by_name);
    return index < count ? all[index] : NULL;
}

void case_resize(bench_case_t *row, size_t bytes)
{
    size_t blocks = tutti_has_rank_blocks(row->collective) ? row->size : 1;
    size_t unit = blocks * tutti_dtype_size(row->dtype);

    row->count = bytes / unit;
    row->bytes = row->count * unit;
}

/* As in nccl-tests: (size-1)/size of the message crosses a link so many times, or else all of it.
 */
double case_bus_factor(const bench_case_t *row)
{
    int passes =
        tutti_replicates_fold(row->collective) ? 2 : tutti_has_rank_blocks(row->collective);

    return passes ? passes * (row->size - 1.0) / row->size : 1;
}

/* In a v form, pairs of blocks share their elements 3 to 1, so the total stays. In alltoallv two
 * ranks send each other as much, which lets it run in place. */
static size_t block_count(const bench_case_t *row, int block)
{
    if (!row->collective->uneven)
        return row->count;
    if (tutti_is_all_to_all(row->collective))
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
    const tutti_collective_info_t *shape = row->collective;
    tutti_call_t call = {.size = sizeof call,
                         .collective = shape->collective,
                         .dtype = row->dtype,
                         .op = row->op,
                         .root = shape->point_to_point ? left_neighbour(row) : row->root,
                         .src = buffers->src,
                         .dst = buffers->dst,
                         .count = shape->uneven ? 0 : row->count};
    size_t offset = 0;

    for (int block = 0; block < row->size; block++) {
        buffers->counts[block] = block_count(row, block);
        buffers->offsets[block] = offset;
        offset += buffers->counts[block];
    }
    if (shape->uneven && shape->rooted)
        call.count = buffers->counts[row->rank];
    if (shape->uneven && shape->src == TUTTI_LAYOUT_PER_RANK) {
        call.src_counts = buffers->counts;
        call.src_offsets = shape->reduces ? NULL : buffers->offsets;
    }
    if (shape->uneven && shape->dst == TUTTI_LAYOUT_PER_RANK) {
        call.dst_counts = buffers->counts;
        call.dst_offsets = buffers->offsets;
    }
    if (in_place || tutti_root_dst_is_source(shape)) {
        size_t own = buffers->offsets[row->rank] * tutti_dtype_size(row->dtype);

        call.src = buffers->dst + (shape->src == TUTTI_LAYOUT_OWN ? own : 0);
        call.dst = buffers->dst + (shape->dst == TUTTI_LAYOUT_OWN ? own : 0);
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
    if (!row->collective->point_to_point)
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

tutti_status_t case_algorithm(bench_case_t *row, tutti_team_t *team, const tutti_call_t *call,
                              label_t *name)
{
    bool by_block = row->collective->sized_by_block && !row->collective->uneven;
    tutti_question_t question = {.size = sizeof question,
                                 .collective = call->collective,
                                 .dtype = call->dtype,
                                 .memory = call->memory,
                                 .bytes = by_block ? row->bytes / row->size : row->bytes,
                                 .op = call->op};
    tutti_explanation_t *explanation;

    *name = (label_t){""};
    row->error_bound = 0;
    if (row->collective->point_to_point)
        return TUTTI_OK;

    tutti_status_t status = tutti_team_explain(team, &question, &explanation);
    if (status != TUTTI_OK)
        return status;
    *name = verdict_label(tutti_explanation_verdict(explanation, 0));
    row->error_bound = tutti_explanation_verdict(explanation, 0)->error_bound;
    tutti_explanation_free(explanation);
    return TUTTI_OK;
}

/* Of the block that a source holds for rank `to`. */
static uint64_t block_seed(const bench_case_t *row, int round, int to)
{
    return (uint64_t)round << 32 | (row->collective->src == TUTTI_LAYOUT_PER_RANK ? to : 0);
}

void case_fill(const bench_case_t *row, const bench_buffers_t *buffers, const tutti_call_t *call,
               int round)
{
    char *src = (char *)call->src;

    memset(buffers->dst, UNWRITTEN, row->bytes);
    if (row->collective->src != TUTTI_LAYOUT_PER_RANK) {
        values_fill(row, block_seed(row, round, 0), row->rank, src, buffers->counts[row->rank]);
        return;
    }
    for (int to = 0; to < row->size; to++)
        values_fill(row, block_seed(row, round, to), row->rank,
                    src + buffers->offsets[to] * tutti_dtype_size(row->dtype), buffers->counts[to]);
}

static uint64_t count_written(const bench_case_t *row, const char *dst)
{
    size_t width = tutti_dtype_size(row->dtype);
    uint64_t written = 0;

    for (const char *element = dst; element < dst + row->bytes; element += width)
        written += *element != UNWRITTEN || memcmp(element, element + 1, width - 1) != 0;
    return written;
}

uint64_t case_count_wrong(const bench_case_t *row, const bench_buffers_t *buffers,
                          const tutti_call_t *call, int round)
{
    const char *dst = call->dst;
    uint64_t seed = block_seed(row, round, row->rank), wrong = 0;

    if (row->collective->dst_at_root_only && row->rank != row->root)
        return 0;
    if (row->collective->exclusive && row->rank == 0 && call->src != dst)
        return count_written(row, dst);
    if (row->collective->dst != TUTTI_LAYOUT_PER_RANK)
        return values_count_wrong(row, seed, call->root, dst, buffers->counts[row->rank]);
    for (int from = 0; from < row->size; from++)
        wrong += values_count_wrong(row, seed, from,
                                    dst + buffers->offsets[from] * tutti_dtype_size(row->dtype),
                                    buffers->counts[from]);
    return wrong;
}
