/* Gives each component its settings, and ranks those that the settings allow. */
#include <sys/param.h>
#include <tutti/tl.h>

#include "base/report.h"
#include "loader/catalog.h"
#include "settings/spelling.h"

/* The settings that a descriptor implies. Their fields follow the component's own. */
typedef struct {
    int score, parameter;
} implied_t;

/* The implied settings, whose fields are at `offset`, and then the descriptor's. */
static const tutti_setting_t *whole_table(arena_t *arena, const tutti_component_t *descriptor,
                                          size_t offset)
{
    const tutti_algorithm_t *algorithm = (const tutti_algorithm_t *)descriptor;
    size_t count = setting_count(descriptor->settings);
    tutti_setting_t *table = arena_allocate(arena, (count + 3) * sizeof *table), *next = table;

    if (!table)
        return NULL;
    *next++ = (tutti_setting_t){
        .name = "score",
        .type = TUTTI_SETTING_INT,
        .flags = kind_writes_plans(descriptor->kind) ? TUTTI_SETTING_TEAM_WIDE : 0,
        .offset = offset + offsetof(implied_t, score),
        .preset = arena_print(arena, "%d", descriptor->score),
        .maximum = SCORE_MAX,
        .help = "Higher is preferred, and 0 disables it.",
    };
    if (descriptor->kind == TUTTI_KIND_ALGORITHM && algorithm->parameter.name)
        *next++ = (tutti_setting_t){
            .name = algorithm->parameter.name,
            .type = TUTTI_SETTING_INT,
            .flags = TUTTI_SETTING_TEAM_WIDE,
            .offset = offset + offsetof(implied_t, parameter),
            .minimum = algorithm->parameter.minimum,
            .maximum = algorithm->parameter.maximum,
            .help = "Left unset, it is chosen for each call.",
        };
    for (size_t i = 0; i < count; i++)
        *next++ = descriptor->settings[i];
    return table;
}

/* On failure the entry is left unbound, so that asking again gives the same error. */
static tutti_status_t bind_entry(catalog_t *catalog, catalog_entry_t *entry)
{
    component_t *component = &entry->component;
    size_t offset = roundup(component->descriptor->settings_size, sizeof(implied_t));
    const tutti_setting_t *table = whole_table(catalog->arena, component->descriptor, offset);
    char *fields = arena_allocate(catalog->arena, offset + sizeof(implied_t));

    if (!table || !fields)
        return out_of_memory();
    TRY(layers_bind(catalog->layers, entry->key, table, fields, &entry->bindings));

    const implied_t *implied = (const void *)(fields + offset);
    component->settings = fields;
    component->score = implied->score;
    component->parameter = implied->parameter;
    return TUTTI_OK;
}

static bool is_demanded(const catalog_t *catalog, const catalog_entry_t *entry, demand_t demand)
{
    return demand != DEMAND_NONE && catalog_allows(catalog, entry) &&
           (demand == DEMAND_ALL || !loader_has_note(entry->file, TUTTI_RDMA_NOTE));
}

/* Loads a lazy entry if it is wanted, and binds an entry that has loaded. */
static tutti_status_t configure(catalog_t *catalog, catalog_entry_t *entry, demand_t demand)
{
    component_t *component = &entry->component;

    if (entry->problem || entry->bindings.items)
        return TUTTI_OK;
    component->named = catalog_names(catalog, entry);
    if (!component->descriptor && (component->named || is_demanded(catalog, entry, demand)))
        TRY(catalog_load(catalog, entry));
    return component->descriptor ? bind_entry(catalog, entry) : TUTTI_OK;
}

static int by_score(const void *first, const void *second)
{
    const component_t *one = first, *other = second;
    int order = other->score - one->score;

    if (!order)
        order = strcmp(one->descriptor->name, other->descriptor->name);
    if (!order) /* only algorithms share a name */
        order = (int)((const tutti_algorithm_t *)one->descriptor)->collective -
                (int)((const tutti_algorithm_t *)other->descriptor)->collective;
    return order;
}

tutti_status_t catalog_list(catalog_t *catalog, tutti_kind_t kind, demand_t demand,
                            component_list_t *list)
{
    component_t *items = arena_allocate(catalog->arena, catalog->entries.count * sizeof *items);
    size_t count = 0;
    bool partial = false;

    for (size_t i = 0; items && i < catalog->entries.count; i++) {
        catalog_entry_t *entry = &catalog->entries.items[i];

        if (!entry->name || entry->kind != kind)
            continue;
        TRY(configure(catalog, entry, demand));
        if (entry->component.score && catalog_allows(catalog, entry))
            items[count++] = entry->component;
        partial |=
            !entry->component.descriptor && !entry->problem && catalog_allows(catalog, entry);
    }
    if (!items || catalog->arena->exhausted)
        return out_of_memory();
    qsort(items, count, sizeof *items, by_score);
    *list = (component_list_t){items, (int)count, partial};
    return TUTTI_OK;
}

static bool awaits_module(void *context, const char *variable)
{
    const catalog_t *catalog = context;

    for (size_t i = 0; i < catalog->entries.count; i++) {
        const catalog_entry_t *entry = &catalog->entries.items[i];

        if (!entry->lazy || entry->replaced || entry->bindings.items)
            continue;
        const char *prefix = spelling_variable(catalog->arena, entry->key);
        if (strncmp(variable, prefix, strlen(prefix)) == 0)
            return true;
    }
    return false;
}

void catalog_warn_of_unknown(catalog_t *catalog)
{
    layers_warn_of_unknown(catalog->layers, awaits_module, catalog);
}
