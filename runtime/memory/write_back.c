/* Keeps track of where peers may write, and of where this rank may. */
#include "memory/write_back.h"

#include <sys/param.h>

#include "base/report.h"

void write_back_expose(write_back_t *write_back, char *start, size_t bytes, size_t tile)
{
    bool anew = !write_back->start || write_back->tile != tile;

    write_back->start = anew ? start : MIN(write_back->start, start);
    write_back->end = anew ? start + bytes : MAX(write_back->end, start + bytes);
    write_back->tile = tile;
}

tutti_status_t write_back_check_mapped(const write_back_t *write_back, const char *start,
                                       size_t bytes)
{
    if (!write_back->host->mc->shared.is_secluded(start, bytes))
        return TUTTI_OK;
    return tutti_fail(TUTTI_ERR_ABORTED,
                      "a call on another team failed, and took pages of this one's buffer at %p "
                      "away from the peers",
                      (const void *)start);
}

tutti_status_t write_back_revoke(write_back_t *write_back)
{
    char *start = write_back->start;

    write_back->start = NULL;
    return start ? write_back->host->mc->shared.seclude(start, (size_t)(write_back->end - start))
                 : TUTTI_OK;
}

tutti_status_t write_back_set_target(write_back_t *write_back, int peer, char *start)
{
    while (write_back->targets.count <= (size_t)peer)
        if (!array_push(&write_back->targets, (write_back_target_t){0}))
            return out_of_memory();
    write_back->targets.items[peer] = (write_back_target_t){.start = start};
    return TUTTI_OK;
}

bool write_back_has_targets(const write_back_t *write_back, const int *readers, int count)
{
    for (int i = 0; i < count; i++)
        if ((size_t)readers[i] >= write_back->targets.count ||
            !write_back->targets.items[readers[i]].start)
            return false;
    return true;
}

char *write_back_take_first(write_back_t *write_back, const int *readers, int count)
{
    if (!write_back_has_targets(write_back, readers, count))
        return NULL;
    write_back->targets.items[readers[0]].written = true;
    return write_back->targets.items[readers[0]].start;
}

tutti_status_t write_back_fill(write_back_t *write_back, const int *readers, int count,
                               const void *message, size_t bytes)
{
    for (int i = 0; i < count; i++) {
        write_back_target_t *target = &write_back->targets.items[readers[i]];

        if (!target->written)
            TRY(device_issue_copy(write_back->host, target->start, message, bytes));
        target->written = true;
    }
    return TUTTI_OK;
}

void write_back_drop_targets(write_back_t *write_back, const int *readers, int count)
{
    for (int i = 0; i < count; i++)
        if ((size_t)readers[i] < write_back->targets.count)
            write_back->targets.items[readers[i]].start = NULL;
}
