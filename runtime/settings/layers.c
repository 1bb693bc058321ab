/* Collects assignments from the environment, a tutti_config_t and a file, and applies them. */
#include "settings/layers.h"

#include <limits.h>
#include <unistd.h>

#include "base/report.h"
#include "settings/config_file.h"
#include "settings/spelling.h"

static tutti_status_t add(layers_t *layers, layer_t layer, const char *key, const char *text,
                          const char *origin)
{
    assignment_t assignment = {layer, key, spelling_variable(layers->arena, key), text, origin, 0};

    return array_push(&layers->assignments, assignment) ? TUTTI_OK : out_of_memory();
}

/* `pair` is "key=value". It is copied, since the environment may change. */
static tutti_status_t add_pair(layers_t *layers, layer_t layer, const char *pair)
{
    const char *origin = layer == LAYER_CONFIG ? process_term("tutti_config_t") : "the environment";
    const char *equals = strchrnul(pair, '=');
    size_t length = (size_t)(equals - pair);
    const char *key = spelling_trim(pair, &length);

    if (!length && !*equals)
        return TUTTI_OK;
    if (!length || !*equals)
        return tutti_fail(TUTTI_ERR_CONFIG, "\"%.60s\" in %s is not of the form key=value", pair,
                          origin);
    return add(layers, layer, arena_print(layers->arena, "%.*s", (int)length, key),
               arena_print(layers->arena, "%s", equals + 1), origin);
}

/* Names in capitals come last, so that they win over any other spelling. */
static tutti_status_t add_environment(layers_t *layers)
{
    for (int capitals = 0; capitals <= 1; capitals++) {
        for (char **pair = environ; pair && *pair; pair++) {
            if (!spelled_as(*pair, strlen("TUTTI_"), "TUTTI_") || !strchr(*pair, '='))
                continue;
            if (((*pair)[strcspn(*pair, "=abcdefghijklmnopqrstuvwxyz")] == '=') == capitals)
                TRY(add_pair(layers, LAYER_ENVIRONMENT, *pair));
        }
    }
    return TUTTI_OK;
}

static tutti_status_t add_from_file(void *context, const char *key, const char *text,
                                    const char *origin)
{
    layers_t *layers = context;

    TRY(add(layers, LAYER_FILE, key, text, origin));
    const assignment_t *added = &layers->assignments.items[layers->assignments.count - 1];
    if (strcmp(added->variable, "TUTTI_CONFIG_FILE") == 0)
        return tutti_fail(TUTTI_ERR_CONFIG, "%s: one config file cannot name another", origin);
    for (const assignment_t *other = layers->assignments.items; other != added; other++)
        if (other->layer == LAYER_FILE && strcmp(other->variable, added->variable) == 0)
            return tutti_fail(TUTTI_ERR_CONFIG, "%s: %.100s is already set in %s; keep one of them",
                              origin, key, other->origin);
    return TUTTI_OK;
}

static tutti_status_t refuse(arena_t *arena, const assignment_t *assignment,
                             const binding_t *binding)
{
    const tutti_setting_t *setting = binding->setting;
    const char *name = binding->variable;

    if (strcmp(assignment->key, name) != 0)
        name = arena_print(arena, "%s (%s)", assignment->key, name);
    const char *allowed = value_allowed(arena, setting);
    if (arena->exhausted)
        return out_of_memory();
    return tutti_fail(TUTTI_ERR_CONFIG, "%s is \"%.200s\" in %s, but it takes %s", name,
                      setting->flags & TUTTI_SETTING_SECRET ? "(hidden)" : assignment->text,
                      assignment->origin, allowed);
}

/* A value that a stronger layer replaces is checked too: it is a mistake that waits for its day. */
static tutti_status_t bind_setting(layers_t *layers, const char *prefix,
                                   const tutti_setting_t *setting, void *field, binding_t *binding)
{
    arena_t *arena = layers->arena;
    const char *key = arena_print(arena, "%s%s", prefix, setting->name);

    *binding =
        (binding_t){setting, field, key, spelling_variable(arena, key), "the default", false};
    if (setting->preset)
        binding->set = value_parse(arena, setting, setting->preset, field) == VALUE_SET;
    for (layer_t layer = LAYER_FILE; layer <= LAYER_ENVIRONMENT; layer++) {
        for (size_t i = 0; i < layers->assignments.count; i++) {
            assignment_t *assignment = &layers->assignments.items[i];

            if (assignment->layer != layer || strcmp(assignment->variable, binding->variable) != 0)
                continue;
            assignment->known = true;
            value_result_t result = value_parse(arena, setting, assignment->text, field);
            if (result == VALUE_BAD)
                return refuse(arena, assignment, binding);
            if (result == VALUE_SET) {
                binding->set = true;
                binding->origin = assignment->origin;
            }
        }
    }
    return arena->exhausted ? out_of_memory() : TUTTI_OK;
}

tutti_status_t layers_read(layers_t *layers, const tutti_config_t *config,
                           const tutti_setting_t *file_setting)
{
    const char *path = NULL;
    binding_t file;

    if (config->file)
        TRY(add_pair(layers, LAYER_CONFIG,
                     arena_print(layers->arena, "%s=%s", file_setting->name, config->file)));
    for (const char *const *pair = config->settings; pair && *pair; pair++)
        TRY(add_pair(layers, LAYER_CONFIG, *pair));
    TRY(add_environment(layers));
    TRY(bind_setting(layers, "", file_setting, &path, &file));
    if (!path)
        return TUTTI_OK;
    return config_file_read(layers->arena, path, file.origin, add_from_file, layers);
}

void layers_free(layers_t *layers)
{
    free(layers->assignments.items);
    free(layers->tables.items);
}

tutti_status_t layers_bind(layers_t *layers, const char *prefix, const tutti_setting_t *table,
                           void *fields, bindings_t *bindings)
{
    size_t count = setting_count(table);
    binding_t *items = arena_allocate(layers->arena, count * sizeof *items);

    if (!items)
        return out_of_memory();
    for (size_t i = 0; i < count; i++)
        TRY(bind_setting(layers, prefix, &table[i], (char *)fields + table[i].offset, &items[i]));
    if (!array_push(&layers->tables, (bindings_t){items, count}))
        return out_of_memory();
    *bindings = (bindings_t){items, count};
    return TUTTI_OK;
}

const binding_t *bindings_find(const bindings_t *bindings, const char *name)
{
    for (size_t i = 0; i < bindings->count; i++)
        if (strcmp(bindings->items[i].setting->name, name) == 0)
            return &bindings->items[i];
    return NULL;
}

/* ---- Unknown keys ---- */

/* A name that only lacks its component, like TUTTI_SLOT_SIZE, is as near as a slip of one key. */
static int distance(const char *variable, const binding_t *binding)
{
    const char *bare = variable + strlen("TUTTI_");

    if (spelled_as(bare, strlen(bare), binding->setting->name))
        return 1;
    return spelling_distance(variable, binding->variable);
}

static const binding_t *nearest(const layers_t *layers, const char *variable)
{
    const binding_t *best = layers->tables.items->items;
    int least = INT_MAX;

    for (size_t i = 0; i < layers->tables.count; i++) {
        for (size_t j = 0; j < layers->tables.items[i].count; j++) {
            const binding_t *binding = &layers->tables.items[i].items[j];
            int edits = distance(variable, binding);

            if (edits < least) {
                least = edits;
                best = binding;
            }
        }
    }
    return best;
}

void layers_warn_of_unknown(layers_t *layers, bool (*may_come)(void *context, const char *variable),
                            void *context)
{
    for (size_t i = 0; i < layers->assignments.count && !layers->arena->exhausted; i++) {
        assignment_t *assignment = &layers->assignments.items[i];

        if (assignment->known || may_come(context, assignment->variable))
            continue;
        const binding_t *meant = nearest(layers, assignment->variable);
        bool as_variable = spelled_as(assignment->key, strlen("TUTTI_"), "TUTTI_");

        log_warn_once("%.100s in %s is not a setting, and is ignored; did you mean %s?",
                      assignment->key, assignment->origin,
                      as_variable ? meant->variable : meant->key);
        assignment->known = true;
    }
}
