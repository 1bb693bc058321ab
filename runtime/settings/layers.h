/* What the user has set, in a file, a tutti_config_t and the environment, and how it reaches the
 * fields that a table of settings describes. */
#pragma once

#include "settings/value.h"

/* From weakest to strongest. The defaults lie below them all. */
typedef enum { LAYER_FILE, LAYER_CONFIG, LAYER_ENVIRONMENT } layer_t;

typedef struct {
    layer_t layer;
    const char *key;      /* as it was typed */
    const char *variable; /* what the key stands for */
    const char *text, *origin;
    bool known; /* some setting has this name */
} assignment_t;

/* One setting of a table, tied to its field. */
typedef struct {
    const tutti_setting_t *setting;
    void *field;
    const char *key, *variable;
    const char *origin;
    bool set; /* false where neither the user nor the table gives a value */
} binding_t;

/* A table's bindings, in its order. They live in the arena. */
typedef struct {
    const binding_t *items; /* NULL until the table is bound */
    size_t count;
} bindings_t;

typedef struct {
    arena_t *arena;
    ARRAY(assignment_t) assignments;
    ARRAY(bindings_t) tables; /* those that have been bound */
} layers_t;

/* Reads all three. `file_setting` is the one that names the file. Free them either way. */
tutti_status_t layers_read(layers_t *layers, const tutti_config_t *config,
                           const tutti_setting_t *file_setting);
void layers_free(layers_t *layers);

/* Gives each field its default and then each layer's value. `prefix` is "" or like "tl.shm.". A
 * failure leaves `bindings` as it was. */
tutti_status_t layers_bind(layers_t *layers, const char *prefix, const tutti_setting_t *table,
                           void *fields, bindings_t *bindings);

/* Warns once of each key that no bound table has, unless a table that is yet to come may. */
void layers_warn_of_unknown(layers_t *layers, bool (*may_come)(void *context, const char *variable),
                            void *context);

/* The setting of that name in its table, or NULL. */
const binding_t *bindings_find(const bindings_t *bindings, const char *name);
