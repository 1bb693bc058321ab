/* A setup is one reading of the settings, and the components that they allow. A team shares it with
 * the teams that are split from it. */
#pragma once

#include <tutti/component.h>

typedef enum { SELF_COPY_AUTO, SELF_COPY_MC, SELF_COPY_EC, SELF_COPY_LOOPBACK } self_copy_t;

typedef enum { CHECK_NORMAL, CHECK_STRICT } check_t;

/* The runtime's own settings. */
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

/* A component that has loaded and is allowed, with a score above 0. */
typedef struct {
    const tutti_component_t *descriptor; /* padded to this runtime's size for its kind */
    const void *settings;
    int score;
    int parameter; /* an algorithm's; 0 where the user has left it open */
    bool named;    /* the user asked for it by name, so a failure to open it is an error */
    bool stock;    /* an algorithm or a CL of this build of Tutti, whose plans need no proof */
} component_t;

typedef struct setup setup_t;

/* Checks a caller's config, which may be NULL or of another release's size, and makes it whole. */
tutti_status_t setup_copy_config(const tutti_config_t *given, tutti_config_t *config);

/* Reads the four layers, loads the modules that are not on demand, checks every value, warns of
 * unknown names and sets the log level. `config` may be NULL. */
tutti_status_t setup_create(const tutti_config_t *config, setup_t **setup);
setup_t *setup_retain(setup_t *setup);
void setup_release(setup_t *setup);

const core_settings_t *setup_core(const setup_t *setup);

/* Where a core setting ("tune", say) got its value: "the environment", "my.cfg line 3". */
const char *setup_origin(const setup_t *setup, const char *name);

/* The components of a kind, best score first and then by name. With `on_demand`, the modules that
 * wait to be needed are loaded first. The list lives as long as the setup. Any thread may ask. */
tutti_status_t setup_components(setup_t *setup, tutti_kind_t kind, bool on_demand,
                                const component_t **components, int *count);

/* What ranks must agree on, as sorted lines of "KEY=value\n" with each value in one spelling: the
 * team-wide settings, the scores and parameters of CLs and algorithms, and the builds of those that
 * are not stock. */
const char *setup_team_wide(const setup_t *setup);
