/* Tagged messages: their state, and the TL's operations for them on a shm_t. */
#pragma once

#include <tutti/tl.h>

typedef struct {
    tutti_matcher_t *matcher;
    size_t bytes; /* of each FIFO */
    int *senders; /* members that have opened a FIFO to this one */
    uint32_t sender_count;
    size_t sends_waiting;
} shm_fifos_t;

void fifo_send(void *context, tutti_transfer_t *transfer);
void fifo_recv(void *context, tutti_transfer_t *transfer);
int fifo_probe(void *context, uint64_t tag);
bool fifo_progress(void *context, bool idle);
