/* A team's memory manager holds one of each part of this folder. The team's lock guards it. */
#pragma once

#include "memory/attributes.h"
#include "memory/banks.h"
#include "memory/exporter.h"
#include "memory/importer.h"
#include "memory/write_back.h"

typedef struct {
    device_contexts_t contexts;
    ipc_t ipc;
    ipc_process_t simulated_process;
    ARRAY(ipc_message_t) notes; /* about sends, for the engine to take and discard */
    exporter_t exporter;
    importer_t importer;
    write_back_t write_back;
    banks_t banks;
    loopback_t loopback;        /* a program's */
    buffer_attributes_t shared; /* of the latest call that could lend its buffers */
} memory_manager_t;

/* memory_manager_destroy follows in any case. */
tutti_status_t memory_manager_create(const memory_params_t *params, memory_manager_t **made);
void memory_manager_destroy(memory_manager_t *manager);

/* Before a call's first use of the exporter or the importer. */
tutti_status_t memory_manager_begin(memory_manager_t *manager, device_context_t *device);

/* Sends and takes IPC messages, whether or not a call is under way. */
tutti_status_t memory_manager_listen(memory_manager_t *manager);

/* Whatever a call waits for, this goes on with all that other ranks may be waiting for. It does not
 * wait itself, and sets `*failed_peer` only with an error that came of a peer. */
tutti_status_t memory_manager_progress(memory_manager_t *manager, int *failed_peer);

/* Where a call has been cut short: shuts out the peers, and waits a moment for the devices. */
void memory_manager_halt(memory_manager_t *manager);
