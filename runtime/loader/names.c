/* Names that the user gave and nothing answers to: components in filters, and keys. */
#include <limits.h>

#include "base/report.h"
#include "loader/setup_state.h"
#include "settings/spelling.h"

/* The entry that answers to a name. A broken module has only its file's name to go by. */
static const entry_t *find_component(setup_t *setup, tutti_kind_t kind, const char *name)
{
    const char *files =
        arena_print(&setup->arena, "%s_%s.so,%s.so,lib%s.so", kind_name(kind), name, name, name);

    for (size_t i = 0; i < setup->catalog.count; i++) {
        const entry_t *entry = &setup->catalog.items[i];

        if (entry->name ? entry->kind == kind && spelled_as(name, strlen(name), entry->name)
                        : list_has(files, basename(entry->file)))
            return entry;
    }
    return NULL;
}

/* What there is instead, and what there might have been. */
static const char *alternatives(setup_t *setup, tutti_kind_t kind)
{
    arena_t *arena = &setup->arena;
    const char *names = "", *skipped = "";

    for (size_t i = 0; i < setup->catalog.count; i++) {
        const entry_t *entry = &setup->catalog.items[i];

        if (!entry->name && strlen(skipped) < ERROR_TEXT_MAX)
            skipped =
                arena_print(arena, "%s; %s was skipped: %s", skipped, entry->file, entry->problem);
        else if (entry->name && entry->kind == kind && !entry->problem)
            names = arena_join(arena, names, ", ", entry->name);
    }
    return arena_print(arena, "%s%s%s", *names ? "the choices are " : "none is installed", names,
                       skipped);
}

tutti_status_t names_check_filter(setup_t *setup, tutti_kind_t kind)
{
    enum { WARNINGS_MAX = 16 };
    const char *filter = setup_filter(setup, kind);
    const binding_t *binding = setup_filter_binding(setup, kind);
    int warnings = 0;

    if (!filter)
        return TUTTI_OK;
    bool leaves_out = *filter == '^';
    for (const char *item = filter + leaves_out; *item && warnings < WARNINGS_MAX;) {
        size_t length = strcspn(item, ",");
        const char *name = arena_print(&setup->arena, "%.*s", (int)length, item);
        const entry_t *entry = find_component(setup, kind, name);

        item += length + (item[length] == ',');
        if (entry && entry->problem && !leaves_out)
            return tutti_fail(
                TUTTI_ERR_CONFIG, "%s in %s asks for \"%s\", but %s cannot be used: %s",
                binding->variable, binding->origin, name, entry->file, entry->problem);
        if (entry || list_has("all", name))
            continue;
        const char *message =
            arena_print(&setup->arena, "%s is \"%.200s\" in %s, but there is no %s \"%.60s\": %s",
                        binding->variable, filter, binding->origin, kind_name(kind), name,
                        alternatives(setup, kind));
        if (!leaves_out)
            return tutti_fail(TUTTI_ERR_CONFIG, "%s", message);
        log_warn_once("%s", message);
        warnings++;
    }
    return TUTTI_OK;
}

static bool awaits_module(setup_t *setup, const char *variable)
{
    for (size_t i = 0; i < setup->catalog.count; i++) {
        const entry_t *entry = &setup->catalog.items[i];

        if (!entry->lazy || entry->replaced || entry->bindings)
            continue;
        const char *prefix = spelling_variable(&setup->arena, entry->key);
        if (strncmp(variable, prefix, strlen(prefix)) == 0)
            return true;
    }
    return false;
}

/* A name that only lacks its component, like TUTTI_SLOT_SIZE, is as near as a slip of one key. */
static int distance(const char *variable, const binding_t *binding)
{
    const char *bare = variable + strlen("TUTTI_");

    if (spelled_as(bare, strlen(bare), binding->setting->name))
        return 1;
    return spelling_distance(variable, binding->variable);
}

static const binding_t *nearest(const setup_t *setup, const char *variable)
{
    const binding_t *best = setup->runtime.bindings;
    int least = INT_MAX;

    for (size_t i = 0; i <= setup->catalog.count; i++) {
        const entry_t *entry = i ? &setup->catalog.items[i - 1] : &setup->runtime;

        for (size_t j = 0; j < entry->binding_count; j++) {
            int edits = distance(variable, &entry->bindings[j]);

            if (edits < least) {
                least = edits;
                best = &entry->bindings[j];
            }
        }
    }
    return best;
}

void names_warn_of_unknown(setup_t *setup)
{
    for (size_t i = 0; i < setup->layers.assignments.count && !setup->arena.exhausted; i++) {
        assignment_t *assignment = &setup->layers.assignments.items[i];

        if (assignment->known || awaits_module(setup, assignment->variable))
            continue;
        const binding_t *meant = nearest(setup, assignment->variable);
        bool as_variable = spelled_as(assignment->key, strlen("TUTTI_"), "TUTTI_");

        log_warn_once("%.100s in %s is not a setting, and is ignored; did you mean %s?",
                      assignment->key, assignment->origin,
                      as_variable ? meant->variable : meant->key);
        assignment->known = true;
    }
}
