/* The life of a memory manager, and the progress of its parts. */
#include "memory/manager.h"

#include <inttypes.h>

#include "base/report.h"
#include "memory/waiting.h"

tutti_status_t memory_manager_create(const memory_params_t *params, memory_manager_t **made)
{
    memory_manager_t *manager = *made = calloc(1, sizeof *manager);

    if (!manager)
        return out_of_memory();
    manager->ipc.routes = manager->loopback.routes = params->routes;
    manager->exporter.ipc = manager->importer.ipc = &manager->ipc;
    manager->exporter.rank = manager->loopback.rank = params->rank;
    manager->importer.reads = params->single_copy;
    manager->exporter.host = &manager->contexts.host;
    ipc_process_init(&manager->simulated_process, (uint64_t)params->rank + 1);
    manager->ipc.process = params->is_simulated ? &manager->simulated_process : ipc_this_process();
    manager->importer.cache = (ipc_cache_t){manager->ipc.process, (size_t)params->cache_entries,
                                            .most_bytes = params->cache_bytes};
    TRY(contexts_open(&manager->contexts, params));
    manager->write_back.host = &manager->contexts.host;
    return TUTTI_OK;
}

/* A handle cannot be mapped once its exporter has failed, which this rank may not know yet. */
static tutti_status_t exchange_messages(memory_manager_t *manager, int *failed_peer)
{
    ipc_message_t message;
    tutti_status_t status;

    TRY(ipc_flush(&manager->ipc));
    while ((status = ipc_receive(&manager->ipc, &message)) == TUTTI_OK) {
        if (message.kind == IPC_ASK_HANDLE || message.kind == IPC_ASK_BYTES)
            status = exporter_take_request(&manager->exporter, &message);
        else if (message.kind < IPC_ANSWER)
            status = awaiting(failed_peer, (int)message.peer,
                              importer_take_reply(&manager->importer, &message));
        else if (array_push(&manager->notes, message))
            continue;
        else
            status = out_of_memory();
        ipc_discard(&message);
        TRY(status);
    }
    return unless_waiting(status);
}

tutti_status_t memory_manager_listen(memory_manager_t *manager)
{
    return exchange_messages(manager, &(int){-1});
}

/* A transport drops the messages to an end that has never looked for any. */
tutti_status_t memory_manager_begin(memory_manager_t *manager, device_context_t *device)
{
    manager->exporter.device = manager->importer.device = device;
    TRY(memory_manager_listen(manager));
    return exporter_sweep(&manager->exporter, EXPORTS_CHECKED_BY_A_CALL);
}

tutti_status_t memory_manager_progress(memory_manager_t *manager, int *failed_peer)
{
    int awaited = *failed_peer = -1;

    TRY(exchange_messages(manager, failed_peer));
    TRY(banks_progress(&manager->banks));

    tutti_status_t status = unless_waiting(exporter_progress(&manager->exporter, &awaited));
    if (status == TUTTI_OK && manager->importer.any_finished) {
        awaited = -1;
        status = unless_waiting(importer_fence(&manager->importer, &awaited));
    }
    return awaiting(failed_peer, awaited, status);
}

void memory_manager_halt(memory_manager_t *manager)
{
    if (write_back_revoke(&manager->write_back) != TUTTI_OK)
        tutti_log(TUTTI_LOG_WARN,
                  "rank %d's peers may yet write to the buffer of a failed call: %s",
                  manager->contexts.params.rank, tutti_last_error());
    contexts_drain(&manager->contexts);
}

void memory_manager_destroy(memory_manager_t *manager)
{
    if (!manager)
        return;

    ipc_cache_t *cache = &manager->importer.cache;
    if (cache->counts.misses > 0)
        tutti_log(TUTTI_LOG_INFO,
                  "rank %d's IPC handle cache had %" PRIu64 " hits, %" PRIu64 " misses, %" PRIu64
                  " evictions and %" PRIu64 " invalidations",
                  manager->contexts.params.rank, cache->counts.hits, cache->counts.misses,
                  cache->counts.evictions, cache->counts.invalidations);
    contexts_quiesce(&manager->contexts);
    banks_free(&manager->banks);
    exporter_free(&manager->exporter);
    importer_free(&manager->importer);
    ipc_free(&manager->ipc);
    for (size_t i = 0; i < manager->notes.count; i++)
        ipc_discard(&manager->notes.items[i]);
    free(manager->notes.items);
    free(manager->write_back.targets.items);
    for (device_context_t *device = &manager->contexts.host; device; device = device->next)
        ipc_cache_leave(cache, &device->device, device->stuck);
    free(cache->pins.items);
    contexts_close(&manager->contexts);
    free(manager);
}
