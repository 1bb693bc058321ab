/* The runtime's own settings. */
#pragma once

#include <tutti/component.h>

typedef enum { SELF_COPY_AUTO, SELF_COPY_MC, SELF_COPY_EC, SELF_COPY_LOOPBACK } self_copy_t;

typedef enum { CHECK_NORMAL, CHECK_STRICT } check_t;

typedef struct {
    const char *config_file, *component_path;
    const char *tls, *mcs, *ecs, *cls;
    const char *tune, *tuned_layout, *tuned_choices;
    int self_copy; /* a self_copy_t */
    bool tune_v_forms, reproducible, progress_thread;
    int proof_limit;
    int check; /* a check_t */
    int64_t timeout, stall_warning, link_timeout;
    const char *trace_dir;
    int trace_length;
    size_t scratch_size, ipc_cache_size;
    int ipc_cache_entries;
    int rank, size; /* -1 where unset */
    const char *root, *token, *launcher, *host_id, *iface;
    int log_level; /* a tutti_log_level_t */
} core_settings_t;

/* It begins with config_file. */
extern const tutti_setting_t core_table[];
