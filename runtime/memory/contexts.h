/* A team's device contexts: the host's, and the others as calls come to need them. */
#pragma once

#include "memory/device.h"

/* The best MC or EC for a type of memory. `*descriptor` is NULL where there is none. */
typedef tutti_status_t (*find_component_fn)(void *owner, tutti_kind_t kind, tutti_memory_t memory,
                                            const void **descriptor, const void **settings);

/* As in tutti_config_t. */
typedef struct {
    tutti_memory_t memory;
    int ordinal;
    void *context;
} team_device_t;

typedef struct {
    const route_table_t *routes; /* it need not be filled in until the first call */
    int rank;
    bool no_device_work;
    team_device_t device;
    int cache_entries;
    size_t cache_bytes, scratch_bytes;
    find_component_fn find;
    void *owner;
    bool single_copy;
    bool only_copies;  /* a device gets no EC */
    bool is_simulated; /* the rank counts as a process of its own */
} memory_params_t;

typedef struct {
    memory_params_t params;
    device_context_t host; /* and the others follow it */
    unsigned unserved;     /* a bit for each type of memory that has no MC */
} device_contexts_t;

/* Opens the host's, and the team's device if it has one. contexts_close follows in any case. */
tutti_status_t contexts_open(device_contexts_t *contexts, const memory_params_t *params);

/* One that classifies a type of memory, or NULL if no MC serves it. */
tutti_status_t contexts_classifier(device_contexts_t *contexts, tutti_memory_t memory,
                                   device_context_t **found);
tutti_status_t contexts_attach(device_contexts_t *contexts, tutti_memory_t memory, int ordinal,
                               device_context_t **found);

/* Waits a moment for the queues of a call that has been cut short, and marks the rest as stuck. */
void contexts_drain(device_contexts_t *contexts);

/* Before the close: looks at stuck queues once more, and waits a moment for callers' streams. */
void contexts_quiesce(device_contexts_t *contexts);
void contexts_close(device_contexts_t *contexts);
