/* The runtime's own settings. */
#pragma once

#include <tutti/component.h>

#include "settings/port_range.h"

typedef enum { SELF_COPY_AUTO, SELF_COPY_MC, SELF_COPY_EC, SELF_COPY_LOOPBACK } self_copy_t;

typedef enum { SINGLE_COPY_AUTO, SINGLE_COPY_ALWAYS, SINGLE_COPY_NEVER } single_copy_t;

typedef enum { CHECK_NORMAL, CHECK_STRICT } check_t;

typedef enum { HOST_LEVELS_AUTO, HOST_LEVELS_ALWAYS, HOST_LEVELS_NEVER } host_levels_t;

typedef struct {
    const char *config_file, *component_path;
    const char *tls, *mcs, *ecs, *cls;
    const char *tune, *tuned_layout, *tuned_choices;
    int self_copy;   /* a self_copy_t */
    int single_copy; /* a single_copy_t */
    int compress;    /* a tutti_compression_t */
    bool tune_v_forms, reproducible, progress_thread, encrypt;
    int proof_limit;
    int host_levels;   /* a host_levels_t */
    int check;         /* a check_t */
    int64_t link_rate; /* 0 where unset */
    int64_t timeout, stall_warning, link_timeout;
    const char *trace_dir, *stats;
    int trace_length;
    size_t scratch_size, ipc_cache_size;
    int ipc_cache_entries;
    int rank, size; /* -1 where unset */
    const char *root, *token, *launcher, *host_id, *iface, *port_range;
    const char *rdma_devices;
    const char *token_file, *job;
    bool trust_network;
    int log_level; /* a tutti_log_level_t */
} core_settings_t;

/* It begins with config_file. */
extern const tutti_setting_t core_table[];

/* By tutti_compression_t. */
extern const char *const compression_names[];
