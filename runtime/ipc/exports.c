/* Keeps the list of exports. */
#include "ipc/exports.h"

#include <sys/param.h>

#include "base/report.h"

tutti_status_t ipc_exports_add(ipc_process_t *process, ipc_export_t added)
{
    bool listed = false;

    pthread_mutex_lock(&process->lock);
    for (size_t i = 0; i < process->exports.count && !listed; i++) {
        const ipc_export_t *old = &process->exports.items[i];

        listed = old->reader == added.reader && old->exporter == added.exporter &&
                 memcmp(&old->key, &added.key, sizeof old->key) == 0;
    }
    listed = listed || array_push(&process->exports, added);
    pthread_mutex_unlock(&process->lock);
    return listed ? TUTTI_OK : out_of_memory();
}

tutti_status_t ipc_exports_sweep(ipc_process_t *process, size_t *next, size_t most,
                                 ipc_check_fn check, void *exporter)
{
    tutti_status_t status = TUTTI_OK;

    pthread_mutex_lock(&process->lock);
    for (size_t left = MIN(most, process->exports.count); left > 0 && status == TUTTI_OK; left--) {
        size_t at = *next % process->exports.count;
        ipc_export_t *checked = &process->exports.items[at];
        bool is_own = checked->exporter == exporter, ended = false;

        /* Another team may go idle before its reader has heard, so the team's own tells it again.
         */
        if (is_own || !checked->reported)
            status = check(exporter, checked, &ended);
        checked->reported |= ended;
        ended &= is_own;
        if (ended)
            memmove(checked, checked + 1, (--process->exports.count - at) * sizeof *checked);
        *next = at + !ended;
    }
    pthread_mutex_unlock(&process->lock);
    return status;
}

void ipc_exports_drop(ipc_process_t *process, const void *exporter)
{
    size_t kept = 0;

    pthread_mutex_lock(&process->lock);
    for (size_t i = 0; i < process->exports.count; i++)
        if (process->exports.items[i].exporter != exporter)
            process->exports.items[kept++] = process->exports.items[i];
    process->exports.count = kept;
    if (kept == 0) {
        free(process->exports.items);
        memset(&process->exports, 0, sizeof process->exports);
    }
    pthread_mutex_unlock(&process->lock);
}
