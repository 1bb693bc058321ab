/* Makes a setup: binds the layers to the runtime's and each component's settings, and ranks the
 * components that they allow. */
#include <sys/param.h>

#include "base/report.h"
#include "loader/setup_state.h"

/* ---- Binding ---- */

static size_t table_length(const tutti_setting_t *table)
{
    size_t length = 0;

    while (table && table[length].name)
        length++;
    return length;
}

static tutti_status_t bind_one(setup_t *setup, entry_t *entry, const tutti_setting_t *setting,
                               void *fields)
{
    return layers_bind(&setup->layers, entry->key, setting, (char *)fields + setting->offset,
                       &entry->bindings[entry->binding_count++]);
}

/* Binds a table, and then a component's own score and parameter, which `implied` describes. On
 * failure the entry is left unbound, so that asking again gives the same error. */
static tutti_status_t bind_entry(setup_t *setup, entry_t *entry, const tutti_setting_t *table,
                                 void *fields, const tutti_setting_t *implied)
{
    size_t count = table_length(table), implied_count = table_length(implied);
    tutti_status_t status = TUTTI_OK;

    entry->bindings = arena_allocate(&setup->arena, (count + implied_count) * sizeof(binding_t));
    if (!entry->bindings)
        return out_of_memory();
    for (size_t i = 0; i < implied_count && !status; i++)
        status = bind_one(setup, entry, &implied[i], &entry->component);
    for (size_t i = 0; i < count && !status; i++)
        status = bind_one(setup, entry, &table[i], fields);
    if (status) {
        entry->bindings = NULL;
        entry->binding_count = 0;
    }
    return status;
}

/* The table of the settings that a descriptor implies, whose fields are in a component_t. */
static const tutti_setting_t *implied_table(arena_t *arena, const tutti_component_t *descriptor)
{
    const tutti_algorithm_t *algorithm = (const tutti_algorithm_t *)descriptor;
    bool is_algorithm = descriptor->kind == TUTTI_KIND_ALGORITHM;
    tutti_setting_t *table = arena_allocate(arena, 3 * sizeof *table);

    if (!table)
        return NULL;
    table[0] = (tutti_setting_t){
        .name = "score",
        .type = TUTTI_SETTING_INT,
        .flags = kind_writes_plans(descriptor->kind) ? TUTTI_SETTING_TEAM_WIDE : 0,
        .offset = offsetof(component_t, score),
        .preset = arena_print(arena, "%d", descriptor->score),
        .maximum = SCORE_MAX,
        .help = "Higher is preferred, and 0 disables it.",
    };
    if (is_algorithm && algorithm->parameter.name)
        table[1] = (tutti_setting_t){
            .name = algorithm->parameter.name,
            .type = TUTTI_SETTING_INT,
            .flags = TUTTI_SETTING_TEAM_WIDE,
            .offset = offsetof(component_t, parameter),
            .minimum = algorithm->parameter.minimum,
            .maximum = algorithm->parameter.maximum,
            .help = "Left unset, it is chosen for each call.",
        };
    return table;
}

/* Loads a lazy entry if it is wanted, and binds an entry that has loaded. */
static tutti_status_t prepare(setup_t *setup, entry_t *entry, bool on_demand)
{
    if (entry->problem || entry->bindings)
        return TUTTI_OK;
    const char *filter = setup_filter(setup, entry->kind);
    component_t *component = &entry->component;

    component->named = filter_names(filter, entry->name);
    if (!component->descriptor &&
        (component->named || (on_demand && tutti_filter_allows(filter, entry->name)))) {
        tutti_status_t status = catalog_load(entry, &setup->arena);

        if (status)
            return status;
    }
    if (!component->descriptor)
        return TUTTI_OK;

    const tutti_setting_t *implied = implied_table(&setup->arena, component->descriptor);
    void *fields = arena_allocate(&setup->arena, component->descriptor->settings_size);
    if (!implied || !fields)
        return out_of_memory();
    component->settings = fields;
    return bind_entry(setup, entry, component->descriptor->settings, fields, implied);
}

/* ---- Lists of components ---- */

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

static tutti_status_t make_list(setup_t *setup, tutti_kind_t kind, bool on_demand,
                                component_list_t *list)
{
    const char *filter = setup_filter(setup, kind);
    component_t *items = arena_allocate(&setup->arena, setup->catalog.count * sizeof *items);
    size_t count = 0;

    for (size_t i = 0; items && i < setup->catalog.count; i++) {
        entry_t *entry = &setup->catalog.items[i];

        if (!entry->name || entry->kind != kind)
            continue;
        tutti_status_t status = prepare(setup, entry, on_demand);
        if (status)
            return status;
        if (entry->bindings && entry->component.score && tutti_filter_allows(filter, entry->name))
            items[count++] = entry->component;
    }
    if (!items || setup->arena.exhausted)
        return out_of_memory();
    qsort(items, count, sizeof *items, by_score);
    *list = (component_list_t){items, (int)count};
    return TUTTI_OK;
}

tutti_status_t setup_components(setup_t *setup, tutti_kind_t kind, bool on_demand,
                                const component_t **components, int *count)
{
    component_list_t *list = on_demand ? &setup->on_demand[kind] : &setup->at_start[kind];
    tutti_status_t status = TUTTI_OK;

    pthread_mutex_lock(&setup->lock);
    if (!list->items) {
        status = make_list(setup, kind, true, list);
        if (!status)
            names_warn_of_unknown(setup);
    }
    *components = list->items;
    *count = list->count;
    pthread_mutex_unlock(&setup->lock);
    return status;
}

/* ---- The setup ---- */

tutti_status_t setup_copy_config(const tutti_config_t *given, tutti_config_t *config)
{
    enum { SIZE_LIMIT = 1024 };

    *config = (tutti_config_t)TUTTI_CONFIG_INIT;
    if (!given)
        return TUTTI_OK;
    if (given->size < sizeof given->size || given->size > SIZE_LIMIT ||
        given->size % sizeof(void *))
        return tutti_fail(TUTTI_ERR_INVALID,
                          "tutti_config_t gives its size as %zu; start from TUTTI_CONFIG_INIT",
                          given->size);
    for (size_t i = sizeof *config; i < given->size; i++)
        if (((const char *)given)[i])
            return tutti_fail(
                TUTTI_ERR_INVALID,
                "tutti_config_t has a size of %zu and sets a field that Tutti %s lacks",
                given->size, tutti_version());
    memcpy(config, given, MIN(given->size, sizeof *config));
    config->size = sizeof *config;
    if (config->constraints & ~(unsigned long)TUTTI_NO_DEVICE_WORK)
        return tutti_fail(TUTTI_ERR_INVALID, "tutti_config_t has unknown constraints: %#lx",
                          config->constraints);
    if (!tutti_memory_name(config->memory) || config->device < 0)
        return tutti_fail(TUTTI_ERR_INVALID, "tutti_config_t asks for device %d of memory type %d",
                          config->device, (int)config->memory);
    return TUTTI_OK;
}

static tutti_status_t fill(setup_t *setup, const tutti_config_t *config)
{
    tutti_status_t status = layers_read(&setup->layers, config, &core_table[0]);

    if (!status)
        status = bind_entry(setup, &setup->runtime, core_table, &setup->core, NULL);
    if (status)
        return status;
    log_set_level((tutti_log_level_t)setup->core.log_level);
    status = catalog_scan(&setup->catalog, &setup->arena, setup->core.component_path);
    for (int kind = 0; kind < KIND_COUNT && !status; kind++) {
        status = make_list(setup, (tutti_kind_t)kind, false, &setup->at_start[kind]);
        if (!status)
            status = names_check_filter(setup, (tutti_kind_t)kind);
    }
    if (status)
        return status;
    names_warn_of_unknown(setup);
    setup->team_wide = team_wide_text(setup);
    return setup->arena.exhausted ? out_of_memory() : TUTTI_OK;
}

tutti_status_t setup_create(const tutti_config_t *config, setup_t **setup)
{
    tutti_config_t whole;
    tutti_status_t status = setup_copy_config(config, &whole);

    *setup = NULL;
    if (status)
        return status;
    setup_t *made = malloc(sizeof *made);
    if (!made)
        return out_of_memory();
    *made = (setup_t){.references = 1,
                      .core = {.rank = -1, .size = -1},
                      .runtime = {.key = ""},
                      .lock = PTHREAD_MUTEX_INITIALIZER,
                      .layers = {.arena = &made->arena}};
    status = fill(made, &whole);
    if (status && made->arena.exhausted) /* what was refused may have been cut short */
        status = out_of_memory();
    if (status)
        setup_release(made);
    else
        *setup = made;
    return status;
}

setup_t *setup_retain(setup_t *setup)
{
    atomic_fetch_add(&setup->references, 1);
    return setup;
}

void setup_release(setup_t *setup)
{
    if (!setup || atomic_fetch_sub(&setup->references, 1) != 1)
        return;
    pthread_mutex_destroy(&setup->lock);
    free(setup->catalog.items);
    free(setup->layers.assignments.items);
    arena_free(&setup->arena);
    free(setup);
}

const core_settings_t *setup_core(const setup_t *setup)
{
    return &setup->core;
}

const char *setup_team_wide(const setup_t *setup)
{
    return setup->team_wide;
}

const binding_t *setup_binding(const setup_t *setup, const char *name)
{
    for (size_t i = 0; i < setup->runtime.binding_count; i++)
        if (strcmp(setup->runtime.bindings[i].key, name) == 0)
            return &setup->runtime.bindings[i];
    return NULL;
}

const char *setup_origin(const setup_t *setup, const char *name)
{
    const binding_t *binding = setup_binding(setup, name);

    return binding ? binding->origin : "the default";
}

const binding_t *setup_filter_binding(const setup_t *setup, tutti_kind_t kind)
{
    static const char *const names[KIND_COUNT] = {"tls", "mcs", "ecs", "cls", ""};

    return setup_binding(setup, names[kind]);
}

const char *setup_filter(const setup_t *setup, tutti_kind_t kind)
{
    const binding_t *binding = setup_filter_binding(setup, kind);

    return binding ? *(const char *const *)binding->field : NULL;
}
