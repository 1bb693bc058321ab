/* Windows and their parts. Ranks may cut one window into unlike parts, so a window is always one
 * call, and one whose parts are scattered passes through a stage in host memory. */
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "plugin.h"

tutti_status_t window_divide(const window_t *window, int size, size_t element_bytes, size_t *counts,
                             size_t *offsets)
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

static bool make_room(stage_t *stage, size_t bytes, size_t part_count)
{
    if (part_count > stage->part_room) {
        free(stage->parts);
        stage->parts = calloc(part_count, sizeof *stage->parts);
        stage->part_room = stage->parts ? part_count : 0;
    }
    if (bytes > stage->byte_room) {
        free(stage->bytes);
        stage->bytes = malloc(bytes);
        stage->byte_room = stage->bytes ? bytes : 0;
    }
    return part_count <= stage->part_room && bytes <= stage->byte_room;
}

/* Lists the parts that hold some of the window, and joins those that lie end to end. */
static tutti_status_t list_parts(const window_t *window, nccl_part_t *parts, int *count)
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

tutti_status_t window_locate(const window_t *window, stage_t *stage, void **start)
{
    int count;

    if (window->part_count < 0 || (window->part_count > 0 && !window->parts))
        return tutti_fail(TUTTI_ERR_INVALID, "there is no list of %d parts", window->part_count);
    if (!make_room(stage, 0, (size_t)window->part_count))
        return out_of_memory();

    tutti_status_t status = list_parts(window, stage->parts, &count);
    if (status != TUTTI_OK)
        return status;
    if (count > 1 && !make_room(stage, window->bytes, 0))
        return out_of_memory();
    stage->part_count = count > 1 ? count : 0;
    *start = count > 1 ? stage->bytes : count == 1 ? stage->parts[0].address : NULL;
    return TUTTI_OK;
}

void stage_gather(const stage_t *stage)
{
    char *at = stage->bytes;

    for (int i = 0; i < stage->part_count; at += stage->parts[i++].bytes)
        memcpy(at, stage->parts[i].address, stage->parts[i].bytes);
}

void stage_scatter(const stage_t *stage)
{
    const char *at = stage->bytes;

    for (int i = 0; i < stage->part_count; at += stage->parts[i++].bytes)
        memcpy(stage->parts[i].address, at, stage->parts[i].bytes);
}

void stage_free(stage_t *stage)
{
    free(stage->bytes);
    free(stage->parts);
}
