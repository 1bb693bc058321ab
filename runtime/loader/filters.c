/* The settings that filter each kind of component, and the names in them that nothing has. */
#include "base/report.h"
#include "loader/catalog.h"
#include "settings/spelling.h"

const binding_t *catalog_filter(const catalog_t *catalog, tutti_kind_t kind)
{
    static const char *const names[KIND_COUNT] = {"tls", "mcs", "ecs", "cls", ""};

    return bindings_find(&catalog->core, names[kind]);
}

static const char *filter_text(const catalog_t *catalog, tutti_kind_t kind)
{
    const binding_t *binding = catalog_filter(catalog, kind);

    return binding ? *(const char *const *)binding->field : NULL;
}

bool catalog_allows(const catalog_t *catalog, const catalog_entry_t *entry)
{
    return tutti_filter_allows(filter_text(catalog, entry->kind), entry->name);
}

bool catalog_names(const catalog_t *catalog, const catalog_entry_t *entry)
{
    return filter_names(filter_text(catalog, entry->kind), entry->name);
}

/* The entry that answers to a name. A broken module has only its file's name to go by. */
static const catalog_entry_t *find_component(catalog_t *catalog, tutti_kind_t kind,
                                             const char *name)
{
    const char *files =
        arena_print(catalog->arena, "%s_%s.so,%s.so,lib%s.so", kind_name(kind), name, name, name);

    for (size_t i = 0; i < catalog->entries.count; i++) {
        const catalog_entry_t *entry = &catalog->entries.items[i];

        if (entry->name ? entry->kind == kind && spelled_as(name, strlen(name), entry->name)
                        : list_has(files, basename(entry->file)))
            return entry;
    }
    return NULL;
}

/* What there is instead, and what there might have been. */
static const char *alternatives(catalog_t *catalog, tutti_kind_t kind)
{
    arena_t *arena = catalog->arena;
    const char *names = "", *skipped = "";

    for (size_t i = 0; i < catalog->entries.count; i++) {
        const catalog_entry_t *entry = &catalog->entries.items[i];

        if (!entry->name && strlen(skipped) < ERROR_TEXT_MAX)
            skipped =
                arena_print(arena, "%s; %s was skipped: %s", skipped, entry->file, entry->problem);
        else if (entry->name && entry->kind == kind && !entry->problem)
            names = arena_join(arena, names, ", ", entry->name);
    }
    return arena_print(arena, "%s%s%s", *names ? "the choices are " : "none is installed", names,
                       skipped);
}

tutti_status_t catalog_check_filter(catalog_t *catalog, tutti_kind_t kind)
{
    enum { WARNINGS_MAX = 16 };
    const char *filter = filter_text(catalog, kind);
    const binding_t *binding = catalog_filter(catalog, kind);
    int warnings = 0;

    if (!filter)
        return TUTTI_OK;
    bool leaves_out = *filter == '^';
    for (const char *item = filter + leaves_out; *item && warnings < WARNINGS_MAX;) {
        size_t length = strcspn(item, ",");
        const char *name = arena_print(catalog->arena, "%.*s", (int)length, item);
        const catalog_entry_t *entry = find_component(catalog, kind, name);

        item += length + (item[length] == ',');
        if (entry && entry->problem && !leaves_out)
            return tutti_fail(
                TUTTI_ERR_CONFIG, "%s in %s asks for \"%s\", but %s cannot be used: %s",
                binding->variable, binding->origin, name, entry->file, entry->problem);
        if (entry || list_has("all", name))
            continue;
        const char *message =
            arena_print(catalog->arena, "%s is \"%.200s\" in %s, but there is no %s \"%.60s\": %s",
                        binding->variable, filter, binding->origin, kind_name(kind), name,
                        alternatives(catalog, kind));
        if (!leaves_out)
            return tutti_fail(TUTTI_ERR_CONFIG, "%s", message);
        log_warn_once("%s", message);
        warnings++;
    }
    return TUTTI_OK;
}
