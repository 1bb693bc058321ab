/* The inside of a setup, for the few files that make one or report on it. */
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "loader/catalog.h"

/* It begins with config_file. */
extern const tutti_setting_t core_table[];

typedef struct {
    component_t *items; /* NULL until the list is made */
    int count;
} component_list_t;

struct setup {
    atomic_int references;
    core_settings_t core;
    entry_t runtime; /* holds the bindings of the core settings */
    const char *team_wide;
    component_list_t at_start[KIND_COUNT];

    pthread_mutex_t lock; /* over what loading on demand changes, which is all below */
    arena_t arena;
    layers_t layers;
    catalog_t catalog;
    component_list_t on_demand[KIND_COUNT];
};

/* The core setting of that name, or NULL. */
const binding_t *setup_binding(const setup_t *setup, const char *name);

/* The setting that filters a kind, or NULL for algorithms; and its value. */
const binding_t *setup_filter_binding(const setup_t *setup, tutti_kind_t kind);
const char *setup_filter(const setup_t *setup, tutti_kind_t kind);

/* ---- names.c ---- */

/* Fails if a filter asks for a component that does not exist or cannot be used. */
tutti_status_t names_check_filter(setup_t *setup, tutti_kind_t kind);

/* Warns of keys that no setting has, but for those that a module may have once it is loaded. */
void names_warn_of_unknown(setup_t *setup);

/* ---- team_wide.c ---- */

const char *team_wide_text(setup_t *setup);
