/* Reports a setup's components and settings to a caller outside the library. */
#include <tutti/ec.h>
#include <tutti/inspect.h>

#include "base/libraries.h"
#include "base/report.h"
#include "check/check.h"
#include "loader/catalog.h"
#include "loader/setup.h"
#include "select/selection.h"
#include "transport/rdma_ports.h"

/* Of a loaded MC or EC; any other entry counts as the host's. */
static tutti_memory_t memory_of(const catalog_entry_t *entry)
{
    const void *descriptor = entry->bindings.items ? entry->component.descriptor : NULL;

    if (descriptor && entry->kind == TUTTI_KIND_MC)
        return ((const tutti_mc_t *)descriptor)->memory;
    if (descriptor && entry->kind == TUTTI_KIND_EC)
        return ((const tutti_ec_t *)descriptor)->memory;
    return TUTTI_MEMORY_HOST;
}

/* Asks the MC of that memory, which starts its driver. */
static const char *why_no_device(setup_t *setup, tutti_memory_t memory)
{
    const catalog_t *catalog = setup_catalog(setup);
    const component_t *found;
    int count = 0, devices;

    setup_components(setup, TUTTI_KIND_MC, true, &found, &count);
    for (int i = 0; i < count; i++) {
        const tutti_mc_t *mc = (const tutti_mc_t *)found[i].descriptor;
        void *context;

        if (mc->memory != memory || !mc->device.count)
            continue;
        tutti_status_t status = mc->open(found[i].settings, &context);
        if (!status) {
            status = mc->device.count(context, &devices);
            mc->close(context);
        }
        return status ? arena_print(catalog->arena, "%s", tutti_last_error()) : NULL;
    }
    return arena_print(catalog->arena, "no MC serves %s memory", tutti_memory_name(memory));
}

static const char *why_unavailable(setup_t *setup, const catalog_entry_t *entry)
{
    const catalog_t *catalog = setup_catalog(setup);

    if (entry->problem)
        return entry->problem;
    if (!catalog_allows(catalog, entry)) {
        const binding_t *filter = catalog_filter(catalog, entry->kind);

        return arena_print(catalog->arena, "left out by %s in %s", filter->variable,
                           filter->origin);
    }
    if (entry->bindings.items && !entry->component.score)
        return arena_print(catalog->arena, "disabled by a score of 0 in %s",
                           entry->bindings.items->origin);
    return memory_of(entry) == TUTTI_MEMORY_HOST ? NULL : why_no_device(setup, memory_of(entry));
}

/* A team refuses an algorithm only at the sizes where it is broken, so it stays available. */
static const char *finding_on(const catalog_t *catalog, const catalog_entry_t *entry)
{
    if (entry->kind != TUTTI_KIND_ALGORITHM)
        return NULL;

    tutti_status_t status = check_algorithm((const tutti_algorithm_t *)entry->component.descriptor,
                                            CHECK_EVERY_SIZE, &(coverage_t){0});
    catalog->arena->exhausted |= status == TUTTI_ERR_NO_MEMORY;
    return status == TUTTI_OK ? NULL : arena_print(catalog->arena, "%s", tutti_last_error());
}

/* That of a transport which drives RDMA adds what it has to work with on this host. */
static const char *summary_of(setup_t *setup, const catalog_entry_t *entry)
{
    const tutti_component_t *descriptor = entry->component.descriptor;
    const char *summary = descriptor && descriptor->summary ? descriptor->summary : "", *names = "";
    arena_t *arena = setup_catalog(setup)->arena;
    rdma_ports_t ports;

    if (!descriptor || entry->kind != TUTTI_KIND_TL ||
        !((const tutti_tl_t *)descriptor)->drives_rdma)
        return summary;
    arena->exhausted |= rdma_ports_list(setup_core(setup)->rdma_devices, &ports) != TUTTI_OK;
    for (size_t i = 0; i < ports.usable.count; i++)
        names = arena_join(arena, names, ", ", ports.usable.items[i].names.name);
    summary = *names ? arena_print(arena, "%s; RDMA ports here: %s", summary, names)
                     : arena_print(arena, "%s; %s, so it runs only if TUTTI_TLS names it", summary,
                                   *ports.absence ? ports.absence : "there is no RDMA port to use");
    rdma_ports_free(&ports);
    return summary;
}

static tutti_component_info_t describe_component(setup_t *setup, const catalog_entry_t *entry)
{
    const char *label = entry->name ? strchr(entry->label, '/') : NULL;
    const char *unavailable = why_unavailable(setup, entry);
    bool needs_proof = !unavailable && kind_writes_plans(entry->kind) && !entry->component.stock;

    return (tutti_component_info_t){
        .size = sizeof(tutti_component_info_t),
        .kind = label ? kind_name(entry->kind) : NULL,
        .name = label ? label + 1 : NULL,
        .summary = summary_of(setup, entry),
        .file = entry->file,
        .score = entry->bindings.items ? entry->component.score : -1,
        .unavailable = unavailable,
        .needs_proof = needs_proof,
        .finding = needs_proof ? finding_on(setup_catalog(setup), entry) : NULL,
    };
}

/* The stock MC and EC of a type of device memory have its name. */
static void report_if_absent(const catalog_t *catalog, tutti_kind_t kind, tutti_memory_t memory,
                             tutti_component_info_fn on_component, void *context)
{
    const char *name = tutti_memory_name(memory);

    for (size_t i = 0; i < catalog->entries.count; i++) {
        const catalog_entry_t *entry = &catalog->entries.items[i];

        if (entry->name && entry->kind == kind && strcmp(entry->name, name) == 0)
            return;
    }
    on_component(
        &(tutti_component_info_t){
            .size = sizeof(tutti_component_info_t),
            .kind = kind_name(kind),
            .name = name,
            .summary = "",
            .file = arena_print(catalog->arena, "%s/lazy_%s_%s.so", tutti_module_folder(),
                                kind_name(kind), name),
            .score = -1,
            .unavailable = "not built, or not installed; configure's summary says what it needs",
        },
        context);
}

static tutti_setting_info_t describe_setting(arena_t *arena, const char *label,
                                             const binding_t *binding)
{
    const tutti_setting_t *setting = binding->setting;
    const char *value = binding->set ? value_format(arena, setting, binding->field) : NULL;

    return (tutti_setting_info_t){
        .size = sizeof(tutti_setting_info_t),
        .component = label,
        .variable = binding->variable,
        .key = binding->key,
        .value = value && setting->flags & TUTTI_SETTING_SECRET ? "(hidden)" : value,
        .origin = binding->origin,
        .preset = setting->preset,
        .allowed = value_allowed(arena, setting),
        .help = setting->help ? setting->help : "",
        .flags = setting->flags & ~SETTING_PRIVATE_FLAGS,
    };
}

static tutti_status_t report(setup_t *setup, tutti_component_info_fn on_component,
                             tutti_setting_info_fn on_setting, void *context)
{
    const catalog_t *catalog = setup_catalog(setup);

    for (size_t i = 0; on_component && i < catalog->entries.count; i++) {
        tutti_component_info_t info = describe_component(setup, &catalog->entries.items[i]);

        on_component(&info, context);
    }
    for (tutti_memory_t memory = TUTTI_MEMORY_HOST + 1; on_component && tutti_memory_name(memory);
         memory++) {
        report_if_absent(catalog, TUTTI_KIND_MC, memory, on_component, context);
        report_if_absent(catalog, TUTTI_KIND_EC, memory, on_component, context);
    }
    for (size_t i = 0; on_setting && i <= catalog->entries.count; i++) {
        const catalog_entry_t *entry = i ? &catalog->entries.items[i - 1] : NULL;
        const bindings_t *bindings = entry ? &entry->bindings : &catalog->core;

        for (size_t j = 0; j < bindings->count; j++) {
            tutti_setting_info_t info =
                describe_setting(catalog->arena, entry ? entry->label : NULL, &bindings->items[j]);

            on_setting(&info, context);
        }
    }
    return catalog->arena->exhausted ? out_of_memory() : TUTTI_OK;
}

tutti_status_t tutti_inspect(const tutti_config_t *config, tutti_component_info_fn on_component,
                             tutti_setting_info_fn on_setting, void *context)
{
    setup_t *setup;
    tutti_status_t status = setup_create(config, &setup);

    for (int kind = 0; kind < KIND_COUNT && !status; kind++) {
        const component_t *components;
        int count;

        status = setup_components(setup, (tutti_kind_t)kind, true, &components, &count);
    }
    if (!status)
        status = selection_validate(setup);
    if (!status)
        status = report(setup, on_component, on_setting, context);
    setup_release(setup);
    return status;
}

typedef struct {
    tutti_open_mc_t visible;
    setup_t *setup; /* holds the module and its settings */
} tool_mc_t;

static tutti_status_t open_best_mc(tool_mc_t *held, tutti_memory_t memory)
{
    const component_t *list;
    int count = 0;

    TRY(setup_components(held->setup, TUTTI_KIND_MC, true, &list, &count));
    for (int i = 0; i < count; i++) {
        held->visible.mc = (const tutti_mc_t *)list[i].descriptor;
        if (held->visible.mc->memory == memory)
            return held->visible.mc->open(list[i].settings, &held->visible.context);
    }
    return tutti_fail(TUTTI_ERR_UNSUPPORTED,
                      "no MC serves %s memory; see TUTTI_MCS and `tutti info`",
                      tutti_memory_name(memory));
}

tutti_status_t tutti_mc_open(const tutti_config_t *config, tutti_memory_t memory,
                             tutti_open_mc_t **opened)
{
    if (!opened || !tutti_memory_name(memory))
        return tutti_fail(TUTTI_ERR_INVALID,
                          "tutti_mc_open needs a type of memory, and a place for its result");
    *opened = NULL;

    tool_mc_t *held = calloc(1, sizeof *held);
    if (!held)
        return out_of_memory();

    tutti_status_t status = setup_create(config, &held->setup) ?: open_best_mc(held, memory);
    if (status) {
        setup_release(held->setup);
        free(held);
        return status;
    }
    *opened = &held->visible;
    return TUTTI_OK;
}

void tutti_mc_close(tutti_open_mc_t *opened)
{
    tool_mc_t *held = (tool_mc_t *)opened;

    if (!held)
        return;
    opened->mc->close(opened->context);
    setup_release(held->setup);
    free(held);
}
