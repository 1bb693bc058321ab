/* Windows and their parts. Ranks may cut one window into unlike parts, so a window is always one
 * call, and one whose parts are scattered passes through a bounce buffer in host memory. */
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "plugin.h"

tutti_status_t window_divide(const collnet_window_t *window, int size, size_t element_bytes,
                             size_t *counts, size_t *offsets)
{
    size_t whole, end;

    if (window->bytes > LARGEST_COLLECTIVE)
        return tutti_fail(TUTTI_ERR_INVALID, "a window has at most 512 MiB, not %zu bytes",
                          window->bytes);
    if (__builtin_mul_overflow(window->rank_bytes, (size_t)size, &whole) ||
        __builtin_add_overflow(window->offset, window->bytes, &end) || end > whole)
        return tutti_fail(TUTTI_ERR_INVALID,
                          "a window of %zu bytes at %zu lies outside %d blocks of %zu bytes",
                          window->bytes, window->offset, size, window->rank_bytes);
    if ((window->rank_bytes | window->offset | window->bytes) % element_bytes != 0)
        return tutti_fail(TUTTI_ERR_INVALID,
                          "a window of %zu bytes at %zu, over blocks of %zu bytes, splits elements "
                          "of %zu bytes",
                          window->bytes, window->offset, window->rank_bytes, element_bytes);
    for (size_t rank = 0; rank < (size_t)size; rank++) {
        size_t from = MIN(MAX(rank * window->rank_bytes, window->offset), end);
        size_t to = MIN(MAX((rank + 1) * window->rank_bytes, window->offset), end);

        offsets[rank] = (from - window->offset) / element_bytes;
        counts[rank] = (to - from) / element_bytes;
    }
    return TUTTI_OK;
}

static bool make_room(bounce_buffer_t *bounce, size_t bytes, size_t part_count)
{
    if (part_count > bounce->part_room) {
        free(bounce->parts);
        bounce->parts = calloc(part_count, sizeof *bounce->parts);
        bounce->part_room = bounce->parts ? part_count : 0;
    }
    if (bytes > bounce->byte_room) {
        free(bounce->bytes);
        bounce->bytes = malloc(bytes);
        bounce->byte_room = bounce->bytes ? bytes : 0;
    }
    return part_count <= bounce->part_room && bytes <= bounce->byte_room;
}

/* Lists the parts that hold some of the window, and joins those that lie end to end. */
static tutti_status_t list_parts(const collnet_window_t *window, nccl_part_t *parts, int *count)
{
    size_t missing = window->bytes;

    *count = 0;
    for (int i = 0; i < window->part_count && missing > 0; i++) {
        nccl_part_t part = window->part_at(window->parts, i);

        part.bytes = MIN(part.bytes, missing);
        missing -= part.bytes;
        if (part.bytes == 0)
            continue;
        if (!part.address)
            return tutti_fail(TUTTI_ERR_INVALID, "part %d of the window is NULL", i);
        if (*count > 0 &&
            (char *)parts[*count - 1].address + parts[*count - 1].bytes == part.address)
            parts[*count - 1].bytes += part.bytes;
        else
            parts[(*count)++] = part;
    }
    if (missing > 0)
        return tutti_fail(TUTTI_ERR_INVALID, "the parts hold %zu of the window's %zu bytes",
                          window->bytes - missing, window->bytes);
    return TUTTI_OK;
}

tutti_status_t window_locate(const collnet_window_t *window, bounce_buffer_t *bounce, void **start)
{
    int count;

    if (window->part_count < 0 || (window->part_count > 0 && !window->parts))
        return tutti_fail(TUTTI_ERR_INVALID, "there is no list of %d parts", window->part_count);
    if (!make_room(bounce, 0, (size_t)window->part_count))
        return out_of_memory();

    tutti_status_t status = list_parts(window, bounce->parts, &count);
    if (status != TUTTI_OK)
        return status;
    if (count > 1 && !make_room(bounce, window->bytes, 0))
        return out_of_memory();
    bounce->part_count = count > 1 ? count : 0;
    *start = count > 1 ? bounce->bytes : count == 1 ? bounce->parts[0].address : NULL;
    return TUTTI_OK;
}

void bounce_gather(const bounce_buffer_t *bounce)
{
    char *at = bounce->bytes;

    for (int i = 0; i < bounce->part_count; at += bounce->parts[i++].bytes)
        memcpy(at, bounce->parts[i].address, bounce->parts[i].bytes);
}

void bounce_scatter(const bounce_buffer_t *bounce)
{
    const char *at = bounce->bytes;

    for (int i = 0; i < bounce->part_count; at += bounce->parts[i++].bytes)
        memcpy(bounce->parts[i].address, at, bounce->parts[i].bytes);
}

void bounce_free(bounce_buffer_t *bounce)
{
    free(bounce->bytes);
    free(bounce->parts);
}
