/* What a process has mapped of its peers' memory, and they of its own. A driver's mappings belong
 * to the process, so all teams share this: one that is idle keeps no freed memory mapped. */
#pragma once

#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/queue.h>

#include "base/array.h"

/* An allocation as its owner knows it. Addresses are used again, so the id is part of the key. */
typedef struct {
    uint64_t process, memory;
    uint64_t base, bytes, id;
} ipc_key_t;

/* An allocation that the process `reader` may have mapped. */
typedef struct {
    ipc_key_t key;
    uint64_t reader;
    const void *exporter; /* of the team that sent its handle */
    bool reported;        /* as freed, through another team */
} ipc_export_t;

typedef struct {
    uint64_t id;          /* unlike a pid, it does not repeat among containers */
    pthread_mutex_t lock; /* not held while an MC maps or unmaps, which may wait for its device */
    pthread_cond_t unmapped;
    TAILQ_HEAD(ipc_mapping_list, ipc_mapping) mappings; /* the latest to be used comes first */
    uint64_t entries, bytes;
    ARRAY(ipc_export_t) exports;
} ipc_process_t;

ipc_process_t *ipc_this_process(void);

/* For a rank that the checker simulates. It holds nothing once its team has gone. */
void ipc_process_init(ipc_process_t *process, uint64_t id);
