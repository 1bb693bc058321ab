/* Works out a batch's copies. */
#include "proxy/batch.h"

#include <sys/param.h>

#include "base/report.h"

enum { ALIGNMENT = 256 };

batch_t *batch_create(tutti_request_t *const *requests, size_t count)
{
    batch_t *batch = calloc(1, sizeof *batch + count * sizeof *batch->calls);

    if (!batch)
        return NULL;
    batch->count = count;
    batch->timeout = TUTTI_FOREVER;
    for (size_t i = 0; i < count; i++) {
        tutti_request_t *copy = &batch->calls[i].request;

        *copy = *requests[i];
        copy->nonblocking = false;
        copy->callback = NULL;
        copy->shapes = (shapes_t){0};
        batch->timeout = MIN(batch->timeout, copy->timeout);
    }
    return batch;
}

static char *buffer_of(const tutti_request_t *request, int buffer)
{
    return buffer == BUFFER_SRC ? (char *)request->src : request->dst;
}

static size_t bytes_of(const tutti_request_t *request, int buffer)
{
    return buffer == BUFFER_SRC ? request_src_bytes(request) : request_dst_bytes(request);
}

static bool is_in_place(const tutti_request_t *request)
{
    return request_is_collective(request) && request->collective.prepared->in_place;
}

/* In place, the one buffer lies within the other, and does so in the image too. */
static void place(batch_t *batch, batch_call_t *call)
{
    const tutti_request_t *request = &call->request;
    bool in_place = is_in_place(request);
    uintptr_t lowest = MIN((uintptr_t)request->src, (uintptr_t)request->dst);
    size_t start = batch->image_bytes;

    for (int i = BUFFER_SRC; i <= BUFFER_DST; i++) {
        if (!call->on_device[i])
            continue;
        call->image[i] =
            in_place ? start + ((uintptr_t)buffer_of(request, i) - lowest) : batch->image_bytes;
        batch->image_bytes =
            MAX(batch->image_bytes, roundup(call->image[i] + bytes_of(request, i), ALIGNMENT));
    }
}

static bool add_range(batch_copies_t *ranges, char *device, size_t image, size_t bytes)
{
    batch_copy_t *last = ranges->count > 0 ? &ranges->items[ranges->count - 1] : NULL;

    if (last && last->device + last->bytes == device && last->image + last->bytes == image)
        last->bytes += bytes;
    else if (bytes > 0)
        return array_push(ranges, (batch_copy_t){device, image, image, bytes, 0});
    return true;
}

/* The gaps between blocks are the program's, which may be using them. */
static bool add_blocks(batch_copies_t *ranges, const batch_call_t *call, int buffer, int ranks)
{
    const tutti_request_t *request = &call->request;
    const prepared_t *prepared =
        request_is_collective(request) ? request->collective.prepared : NULL;
    const size_t *offsets = prepared ? prepared_array(prepared, 2 + buffer, ranks) : NULL;
    char *start = buffer_of(request, buffer);

    if (!call->on_device[buffer])
        return true;
    if (!offsets)
        return add_range(ranges, start, call->image[buffer], bytes_of(request, buffer));

    const size_t *counts = prepared_array(prepared, buffer, ranks);
    size_t element = dtype_info[prepared->summary.dtype].bytes;

    for (int rank = 0; rank < ranks; rank++) {
        size_t bytes = (counts ? counts[rank] : prepared->summary.count) * element;
        size_t offset = bytes > 0 ? offsets[rank] * element : 0;

        if (!add_range(ranges, start + offset, call->image[buffer] + offset, bytes))
            return false;
    }
    return true;
}

static bool has_dst_as_source(const batch_call_t *call, const team_info_t *team)
{
    const summary_t *summary = request_summary(&call->request);

    return tutti_root_dst_is_source(&collective_info[summary->collective]) &&
           summary->root == team->rank;
}

/* A recv keeps what lies beyond a short message. */
static bool add_call(batch_t *batch, const batch_call_t *call, const team_info_t *team)
{
    bool dst_is_source = has_dst_as_source(call, team);
    bool reads_dst = dst_is_source || call->request.kind == REQUEST_RECV;

    return add_blocks(&batch->in, call, reads_dst ? BUFFER_DST : BUFFER_SRC, team->size) &&
           (dst_is_source || add_blocks(&batch->out, call, BUFFER_DST, team->size));
}

/* Each byte once: in place, the larger buffer stands for both. A root that scatters only reads. */
static bool add_uses(batch_copies_t *read, batch_copies_t *written, const batch_call_t *call,
                     const team_info_t *team)
{
    const tutti_request_t *request = &call->request;
    bool scatters = collective_info[request_summary(request)->collective].src_at_root_only;

    if (is_in_place(request))
        return add_blocks(scatters ? read : written, call,
                          request_src_bytes(request) > request_dst_bytes(request) ? BUFFER_SRC
                                                                                  : BUFFER_DST,
                          team->size);
    return add_blocks(read, call, BUFFER_SRC, team->size) &&
           add_blocks(has_dst_as_source(call, team) ? read : written, call, BUFFER_DST, team->size);
}

static int by_address(const void *left, const void *right)
{
    uintptr_t a = (uintptr_t)((const batch_copy_t *)left)->device;
    uintptr_t b = (uintptr_t)((const batch_copy_t *)right)->device;

    return (a > b) - (a < b);
}

static int by_overlap(const void *left, const void *right)
{
    const batch_copy_t *a = left, *b = right;

    return ((uintptr_t)a->device >= (uintptr_t)b->device + b->bytes) -
           ((uintptr_t)b->device >= (uintptr_t)a->device + a->bytes);
}

/* A group's inputs all leave the device before any of its calls runs. */
static tutti_status_t check_independent(const batch_t *batch, const team_info_t *team)
{
    batch_copies_t read = {0}, written = {0};
    bool fits = array_reserve(&written, 1), overlaps = false;

    for (size_t i = 0; fits && i < batch->count; i++)
        fits = add_uses(&read, &written, &batch->calls[i], team);
    if (fits)
        qsort(written.items, written.count, sizeof *written.items, by_address);
    for (size_t i = 1; fits && i < written.count; i++)
        overlaps |= by_overlap(&written.items[i - 1], &written.items[i]) == 0;
    for (size_t i = 0; fits && !overlaps && i < read.count; i++)
        overlaps = bsearch(&read.items[i], written.items, written.count, sizeof *written.items,
                           by_overlap);
    free(read.items);
    free(written.items);
    if (overlaps)
        return tutti_fail(TUTTI_ERR_INVALID, "one call of the group writes device memory that "
                                             "another uses; start them one after the other");
    return fits ? TUTTI_OK : out_of_memory();
}

/* Packs the ranges into the pinned memory, in steps from `*step` on, which becomes the last. */
static bool cut(batch_copies_t *ranges, size_t pinned_bytes, size_t *step)
{
    batch_copies_t pieces = {0};
    size_t filled = 0;
    bool fits = true;

    for (size_t i = 0; i < ranges->count; i++) {
        const batch_copy_t *range = &ranges->items[i];

        for (size_t done = 0, bytes; fits && done < range->bytes; done += bytes, filled += bytes) {
            if (filled == pinned_bytes) {
                ++*step;
                filled = 0;
            }
            bytes = MIN(range->bytes - done, pinned_bytes - filled);
            fits = array_push(&pieces, (batch_copy_t){range->device + done, range->image + done,
                                                      filled, bytes, *step});
        }
    }
    free(ranges->items);
    *ranges = pieces;
    return fits;
}

tutti_status_t batch_lay_out(batch_t *batch, const team_info_t *team, size_t pinned_bytes)
{
    size_t step = 0;
    bool fits = true;

    for (size_t i = 0; fits && batch->on_stream && i < batch->count; i++) {
        place(batch, &batch->calls[i]);
        fits = add_call(batch, &batch->calls[i], team);
    }
    if (fits && batch->on_stream && batch->count > 1)
        TRY(check_independent(batch, team));
    batch->is_pinned = batch->image_bytes <= pinned_bytes;
    fits = fits && (batch->is_pinned || cut(&batch->in, pinned_bytes, &step));
    batch->run_step = step;
    fits = fits && (batch->is_pinned || cut(&batch->out, pinned_bytes, &step));
    batch->steps = step + 1;
    return fits ? TUTTI_OK : out_of_memory();
}

void batch_hold_calls(batch_t *batch)
{
    for (size_t i = 0; batch->on_stream && i < batch->count; i++)
        if (request_is_collective(&batch->calls[i].request))
            batch->calls[i].request.collective.prepared->holders++;
}

void batch_drop_calls(batch_t *batch)
{
    for (size_t i = 0; batch->on_stream && i < batch->count; i++)
        if (request_is_collective(&batch->calls[i].request))
            prepared_release(batch->calls[i].request.collective.prepared);
    batch->count = 0;
}

void batch_free(batch_t *batch)
{
    if (!batch)
        return;
    free(batch->in.items);
    free(batch->out.items);
    free(batch);
}
