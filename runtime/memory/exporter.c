/* Sends references, and then the handles or the bytes that their readers ask for. */
#include "memory/exporter.h"

#include "base/report.h"
#include "ipc/cache.h"
#include "ipc/exports.h"
#include "memory/tags.h"
#include "memory/waiting.h"

/* ---- Lending ---- */

tutti_status_t exporter_lend(exporter_t *exporter, const lent_buffer_t *buffer, bool writable,
                             int *awaited)
{
    const tutti_tl_lending_t *lending = &buffer->route->tl->lending;
    const tutti_allocation_t *allocation = buffer->allocation;
    const tutti_mc_t *mc = exporter->device->mc;
    void *context = buffer->route->context;
    reference_t reference = {.process = exporter->ipc->process->id,
                             .offset = (uintptr_t)buffer->start,
                             .index = (uint32_t)exporter->lent.count,
                             .on_host = !exporter->device->attached};

    if (allocation && allocation->exportable && mc->export_memory) {
        reference.base = (uintptr_t)allocation->base;
        reference.bytes = allocation->bytes;
        reference.id = allocation->id;
        reference.offset -= reference.base;
        reference.memory = (uint8_t)mc->memory;
        reference.writable = writable;
    }
    if (!array_reserve(&exporter->lent, exporter->lent.count + 1))
        return out_of_memory();

    void *slot = lending->reserve(context, buffer->readers, buffer->reader_count, sizeof reference);
    if (!slot)
        return awaiting(awaited, lending->creditor(context), TUTTI_IN_PROGRESS);
    memcpy(slot, &reference, sizeof reference);
    lending->publish(context, buffer->tag | REFERENCE_TAG);
    exporter->lent.items[exporter->lent.count++] = *buffer;
    return TUTTI_OK;
}

tutti_status_t exporter_reclaim(exporter_t *exporter, int *awaited)
{
    for (; exporter->released < exporter->lent.count; exporter->released++) {
        const lent_buffer_t *buffer = &exporter->lent.items[exporter->released];

        for (int i = 0; i < buffer->reader_count; i++)
            if (!buffer->route->tl->lending.returned(buffer->route->context, buffer->readers[i]))
                return awaiting(awaited, buffer->readers[i], TUTTI_IN_PROGRESS);
    }
    TRY(exporter_progress(exporter, awaited));
    exporter->lent.count = exporter->released = 0;
    return TUTTI_OK;
}

/* ---- Handles ---- */

/* One that this team cannot look up, or whose reader is not in it, is left to another team. */
static tutti_status_t check_export(void *context, const ipc_export_t *checked, bool *ended)
{
    const exporter_t *exporter = context;
    const device_context_t *device = exporter->host;
    void *base = (void *)(uintptr_t)checked->key.base;
    int peer = ipc_rank_in(exporter->ipc, checked->reader);
    tutti_allocation_t now = {0};

    while (device && device->mc->memory != checked->key.memory)
        device = device->next;
    if (!device || !device->mc->classify || peer < 0)
        return TUTTI_OK;
    TRY(device->mc->classify(device->mc_context, base, &now));
    if (now.base == base && now.id == checked->key.id)
        return TUTTI_OK;

    /* A peer whose messages have piled up is told on a later sweep. */
    ipc_message_t notice = ipc_message(exporter->ipc, IPC_FREED, peer);
    notice.key = checked->key;

    tutti_status_t status = ipc_try_send(exporter->ipc, &notice);
    *ended = status == TUTTI_OK;
    return unless_waiting(status);
}

tutti_status_t exporter_sweep(exporter_t *exporter, size_t most)
{
    return ipc_exports_sweep(exporter->ipc->process, &exporter->next_checked, most, check_export,
                             exporter);
}

tutti_status_t exporter_add_handle(exporter_t *exporter, const device_context_t *device,
                                   const tutti_allocation_t *allocation, ipc_message_t *message)
{
    uint64_t reader = exporter->ipc->peers.items[message->peer].process;

    message->key = (ipc_key_t){message->key.process, device->mc->memory,
                               (uintptr_t)allocation->base, allocation->bytes, allocation->id};
    TRY(ipc_exports_add(exporter->ipc->process,
                        (ipc_export_t){message->key, reader, .exporter = exporter}));

    tutti_status_t status =
        device->mc->export_memory(device->mc_context, allocation, &message->handle);
    if (status == TUTTI_OK)
        return TUTTI_OK;
    message->kind = IPC_NO_HANDLE;
    message->handle.descriptor = -1;
    return ipc_settle_for_staging(device->mc, status, exporter->rank);
}

/* A peer that maps something new first hears of all that it can unmap. */
static tutti_status_t send_handle(exporter_t *exporter, int peer,
                                  const tutti_allocation_t *allocation)
{
    ipc_message_t reply = ipc_message(exporter->ipc, IPC_HANDLE, peer);

    TRY(exporter_sweep(exporter, SIZE_MAX));
    TRY(exporter_add_handle(exporter, exporter->device, allocation, &reply));
    return ipc_send(exporter->ipc, &reply);
}

tutti_status_t exporter_take_request(exporter_t *exporter, const ipc_message_t *request)
{
    const lent_buffer_t *buffer =
        request->index < exporter->lent.count ? &exporter->lent.items[request->index] : NULL;

    if (!buffer || (request->kind == IPC_ASK_HANDLE && !buffer->allocation))
        return tutti_fail(TUTTI_ERR_SYSTEM, "rank %d asks about a buffer that is not lent to it",
                          (int)request->peer);
    if (request->kind == IPC_ASK_HANDLE)
        return send_handle(exporter, (int)request->peer, buffer->allocation);
    return array_push(&exporter->requests, *request) ? TUTTI_OK : out_of_memory();
}

/* ---- Bytes ---- */

static tutti_status_t post_bytes(exporter_t *exporter, const lent_buffer_t *buffer, int peer)
{
    device_context_t *device = exporter->device;
    staged_t *staged = &exporter->staged;

    exporter->transfer = (tutti_transfer_t){(char *)buffer->start, buffer->bytes, buffer->tag, peer,
                                            .memory = TUTTI_MEMORY_HOST};
    if (device->attached && exporter->serving == SERVING_IDLE) {
        TRY(device_workspace(device, WORKSPACE_EXPORTER, buffer->bytes, &staged->pinned));
        TRY(staged_fill(staged, device, buffer->start, device->mc->memory, buffer->bytes));
        exporter->serving = SERVING_STAGED;
    }
    if (device->attached)
        TRY(staged_bind(staged, device, &exporter->transfer));
    buffer->route->tl->send(buffer->route->context, &exporter->transfer);
    exporter->serving = SERVING_POSTED;
    return TUTTI_OK;
}

/* One at a time will do, since whoever asks has posted its receive. */
tutti_status_t exporter_progress(exporter_t *exporter, int *awaited)
{
    while (exporter->requests.count > 0) {
        ipc_message_t *first = exporter->requests.items;
        const lent_buffer_t *buffer = &exporter->lent.items[first->index];

        if (exporter->serving != SERVING_POSTED)
            TRY(post_bytes(exporter, buffer, (int)first->peer));
        TRY(awaiting(awaited, (int)first->peer, transfer_poll(buffer->route, &exporter->transfer)));
        exporter->serving = SERVING_IDLE;
        memmove(first, first + 1, --exporter->requests.count * sizeof *first);
    }
    return TUTTI_OK;
}

void exporter_free(exporter_t *exporter)
{
    device_unmark(exporter->device, &exporter->staged.mark);
    ipc_exports_drop(exporter->ipc->process, exporter);
    free(exporter->lent.items);
    free(exporter->requests.items);
}
