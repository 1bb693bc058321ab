/* A collective's staged transfers, double-buffered: those of one round fill one bank of pinned
 * memory, while the copies and sends of the round before go on in the other. A send counts as done
 * once its copy is queued, and a receive once the copy out of it is. */
#pragma once

#include <sys/queue.h>

#include "memory/staging.h"

typedef struct bank_entry {
    staged_t staged;
    const route_t *route; /* of a send that is not known to be over, or of a receive */
    tutti_transfer_t transfer;
    char *destination;     /* of a receive */
    tutti_memory_t memory; /* of that */
    STAILQ_ENTRY(bank_entry) link;
} bank_entry_t;

typedef struct {
    device_context_t *device;
    char *pinned;
    size_t bank_bytes, bank_entries;
    ARRAY(bank_entry_t) entries; /* of both banks */
    size_t current;
    STAILQ_HEAD(, bank_entry) unposted, receiving; /* in the order of the program */
} banks_t;

/* Before a call, while both are empty. */
tutti_status_t banks_begin(banks_t *banks, device_context_t *device, size_t bank_bytes,
                           size_t bank_entries);
void banks_free(banks_t *banks);

/* Waits until the other bank is empty, and makes that the current one. */
tutti_status_t banks_switch(banks_t *banks, int *awaited);

/* An entry of the current bank, whose bytes lie at `offset` in it. */
bank_entry_t *banks_entry(banks_t *banks, size_t index, size_t offset);

/* The entry's transfer has its bytes, tag and peer. Sends are posted in order, so one that has not
 * been filled itself may send the bytes of an earlier one. */
tutti_status_t banks_send(banks_t *banks, bank_entry_t *entry, const route_t *route);
tutti_status_t banks_receive(banks_t *banks, bank_entry_t *entry, const route_t *route,
                             char *destination, tutti_memory_t memory);

/* Waits for every receive, and queues the copy to its destination. */
tutti_status_t banks_unstage(banks_t *banks, int *awaited);

/* Posts the sends whose copies are over. */
tutti_status_t banks_progress(banks_t *banks);
