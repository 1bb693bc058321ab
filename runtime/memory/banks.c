/* Posts a collective's staged transfers in order, and says when a bank can be used again. */
#include "memory/banks.h"

#include "base/report.h"
#include "memory/waiting.h"

/* Transfers must not move once they are posted, so all have their entries before the first. */
tutti_status_t banks_begin(banks_t *banks, device_context_t *device, size_t bank_bytes,
                           size_t bank_entries)
{
    if (!array_reserve(&banks->entries, 2 * bank_entries))
        return out_of_memory();
    banks->entries.count = 2 * bank_entries;
    memset(banks->entries.items, 0, banks->entries.count * sizeof(bank_entry_t));
    banks->device = device;
    banks->bank_bytes = bank_bytes;
    banks->bank_entries = bank_entries;
    STAILQ_INIT(&banks->unposted);
    STAILQ_INIT(&banks->receiving);
    return device_workspace(device, WORKSPACE_STAGING, 2 * bank_bytes, &banks->pinned);
}

void banks_free(banks_t *banks)
{
    for (size_t i = 0; i < banks->entries.count; i++)
        device_unmark(banks->device, &banks->entries.items[i].staged.mark);
    free(banks->entries.items);
}

tutti_status_t banks_progress(banks_t *banks)
{
    for (bank_entry_t *entry; (entry = STAILQ_FIRST(&banks->unposted));) {
        tutti_status_t status = staged_bind(&entry->staged, banks->device, &entry->transfer);

        if (status != TUTTI_OK)
            return unless_waiting(status);
        STAILQ_REMOVE_HEAD(&banks->unposted, link);
        entry->route->tl->send(entry->route->context, &entry->transfer);
    }
    return TUTTI_OK;
}

tutti_status_t banks_switch(banks_t *banks, int *awaited)
{
    bank_entry_t *other = banks->entries.items + !banks->current * banks->bank_entries;

    TRY(banks_progress(banks));
    for (bank_entry_t *entry = other; entry != other + banks->bank_entries; entry++) {
        TRY(staged_test(&entry->staged, banks->device));
        if (entry->route)
            TRY(awaiting(awaited, entry->transfer.peer,
                         transfer_poll(entry->route, &entry->transfer)));
        entry->route = NULL;
    }
    banks->current = !banks->current;
    return TUTTI_OK;
}

bank_entry_t *banks_entry(banks_t *banks, size_t index, size_t offset)
{
    bank_entry_t *entry = &banks->entries.items[banks->current * banks->bank_entries + index];

    entry->staged.pinned =
        banks->pinned ? banks->pinned + banks->current * banks->bank_bytes + offset : NULL;
    return entry;
}

tutti_status_t banks_send(banks_t *banks, bank_entry_t *entry, const route_t *route)
{
    entry->route = route;
    entry->transfer.status = TUTTI_IN_PROGRESS;
    STAILQ_INSERT_TAIL(&banks->unposted, entry, link);
    return banks_progress(banks);
}

tutti_status_t banks_receive(banks_t *banks, bank_entry_t *entry, const route_t *route,
                             char *destination, tutti_memory_t memory)
{
    TRY(staged_bind(&entry->staged, banks->device, &entry->transfer));
    entry->route = route;
    entry->destination = destination;
    entry->memory = memory;
    STAILQ_INSERT_TAIL(&banks->receiving, entry, link);
    route->tl->recv(route->context, &entry->transfer);
    return TUTTI_OK;
}

tutti_status_t banks_unstage(banks_t *banks, int *awaited)
{
    TRY(banks_progress(banks));
    for (bank_entry_t *entry; (entry = STAILQ_FIRST(&banks->receiving));) {
        const tutti_transfer_t *transfer = &entry->transfer;

        TRY(awaiting(awaited, transfer->peer, transfer_poll(entry->route, transfer)));
        TRY(staged_drain(&entry->staged, banks->device, entry->destination, entry->memory,
                         transfer->bytes, STAILQ_NEXT(entry, link) != NULL));
        STAILQ_REMOVE_HEAD(&banks->receiving, link);
    }
    return TUTTI_OK;
}
