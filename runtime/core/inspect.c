/* Reports a setup's components and settings to a caller outside the library. */
#include <tutti/ec.h>
#include <tutti/inspect.h>

#include "base/report.h"
#include "check/check.h"
#include "loader/setup_state.h"
#include "select/selection.h"

/* Of a loaded MC or EC; any other entry counts as the host's. */
static tutti_memory_t memory_of(const entry_t *entry)
{
    const void *descriptor = entry->bindings ? entry->component.descriptor : NULL;

    if (descriptor && entry->kind == TUTTI_KIND_MC)
        return ((const tutti_mc_t *)descriptor)->memory;
    if (descriptor && entry->kind == TUTTI_KIND_EC)
        return ((const tutti_ec_t *)descriptor)->memory;
    return TUTTI_MEMORY_HOST;
}

/* Asks the MC of that memory, which starts its driver. */
static const char *why_no_device(setup_t *setup, tutti_memory_t memory)
{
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
        return status ? arena_print(&setup->arena, "%s", tutti_last_error()) : NULL;
    }
    return arena_print(&setup->arena, "no MC serves %s memory", tutti_memory_name(memory));
}

static const char *why_unavailable(setup_t *setup, const entry_t *entry)
{
    if (entry->problem)
        return entry->problem;
    if (!tutti_filter_allows(setup_filter(setup, entry->kind), entry->name)) {
        const binding_t *filter = setup_filter_binding(setup, entry->kind);

        return arena_print(&setup->arena, "left out by %s in %s", filter->variable, filter->origin);
    }
    if (entry->bindings && !entry->component.score)
        return arena_print(&setup->arena, "disabled by a score of 0 in %s",
                           entry->bindings->origin);
    return memory_of(entry) == TUTTI_MEMORY_HOST ? NULL : why_no_device(setup, memory_of(entry));
}

/* A team refuses an algorithm only at the sizes where it is broken, so it stays available. */
static const char *finding_on(setup_t *setup, const entry_t *entry)
{
    if (entry->kind != TUTTI_KIND_ALGORITHM)
        return NULL;

    tutti_status_t status = check_algorithm((const tutti_algorithm_t *)entry->component.descriptor,
                                            CHECK_EVERY_SIZE, &(coverage_t){0});
    setup->arena.exhausted |= status == TUTTI_ERR_NO_MEMORY;
    return status == TUTTI_OK ? NULL : arena_print(&setup->arena, "%s", tutti_last_error());
}

static tutti_component_info_t describe_component(setup_t *setup, const entry_t *entry)
{
    const char *label = entry->name ? strchr(entry->label, '/') : NULL;
    const char *unavailable = why_unavailable(setup, entry);
    bool needs_proof = !unavailable && kind_writes_plans(entry->kind) && !entry->component.stock;

    return (tutti_component_info_t){
        .size = sizeof(tutti_component_info_t),
        .kind = label ? kind_name(entry->kind) : NULL,
        .name = label ? label + 1 : NULL,
        .summary = entry->component.descriptor ? entry->component.descriptor->summary : "",
        .file = entry->file,
        .score = entry->bindings ? entry->component.score : -1,
        .unavailable = unavailable,
        .needs_proof = needs_proof,
        .finding = needs_proof ? finding_on(setup, entry) : NULL,
    };
}

/* The stock MC and EC of a type of device memory have its name. */
static void report_if_absent(setup_t *setup, tutti_kind_t kind, tutti_memory_t memory,
                             tutti_component_info_fn on_component, void *context)
{
    const char *name = tutti_memory_name(memory);

    for (size_t i = 0; i < setup->catalog.count; i++) {
        const entry_t *entry = &setup->catalog.items[i];

        if (entry->name && entry->kind == kind && strcmp(entry->name, name) == 0)
            return;
    }
    on_component(
        &(tutti_component_info_t){
            .size = sizeof(tutti_component_info_t),
            .kind = kind_name(kind),
            .name = name,
            .summary = "",
            .file = arena_print(&setup->arena, "%s/lazy_%s_%s.so", loader_home(), kind_name(kind),
                                name),
            .score = -1,
            .unavailable = "not built, or not installed; configure's summary says what it needs",
        },
        context);
}

static tutti_setting_info_t describe_setting(arena_t *arena, const entry_t *entry,
                                             const binding_t *binding)
{
    const tutti_setting_t *setting = binding->setting;
    const char *value = binding->set ? value_format(arena, setting, binding->field) : NULL;

    return (tutti_setting_info_t){
        .size = sizeof(tutti_setting_info_t),
        .component = entry->label,
        .variable = binding->variable,
        .key = binding->key,
        .value = value && setting->flags & TUTTI_SETTING_SECRET ? "(hidden)" : value,
        .origin = binding->origin,
        .preset = setting->preset,
        .allowed = value_allowed(arena, setting),
        .help = setting->help ? setting->help : "",
        .flags = setting->flags & ~(SETTING_PATH | SETTING_PATH_LIST),
    };
}

static tutti_status_t report(setup_t *setup, tutti_component_info_fn on_component,
                             tutti_setting_info_fn on_setting, void *context)
{
    for (size_t i = 0; on_component && i < setup->catalog.count; i++) {
        tutti_component_info_t info = describe_component(setup, &setup->catalog.items[i]);

        on_component(&info, context);
    }
    for (tutti_memory_t memory = TUTTI_MEMORY_HOST + 1; on_component && tutti_memory_name(memory);
         memory++) {
        report_if_absent(setup, TUTTI_KIND_MC, memory, on_component, context);
        report_if_absent(setup, TUTTI_KIND_EC, memory, on_component, context);
    }
    for (size_t i = 0; on_setting && i <= setup->catalog.count; i++) {
        const entry_t *entry = i ? &setup->catalog.items[i - 1] : &setup->runtime;

        for (size_t j = 0; j < entry->binding_count; j++) {
            tutti_setting_info_t info = describe_setting(&setup->arena, entry, &entry->bindings[j]);

            on_setting(&info, context);
        }
    }
    return setup->arena.exhausted ? out_of_memory() : TUTTI_OK;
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
} lent_mc_t;

static tutti_status_t open_best_mc(lent_mc_t *lent, tutti_memory_t memory)
{
    const component_t *list;
    int count = 0;
    tutti_status_t status = setup_components(lent->setup, TUTTI_KIND_MC, true, &list, &count);

    for (int i = 0; !status && i < count; i++) {
        lent->visible.mc = (const tutti_mc_t *)list[i].descriptor;
        if (lent->visible.mc->memory == memory)
            return lent->visible.mc->open(list[i].settings, &lent->visible.context);
    }
    return status
               ?: tutti_fail(TUTTI_ERR_UNSUPPORTED,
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

    lent_mc_t *lent = calloc(1, sizeof *lent);
    if (!lent)
        return out_of_memory();

    tutti_status_t status = setup_create(config, &lent->setup) ?: open_best_mc(lent, memory);
    if (status) {
        setup_release(lent->setup);
        free(lent);
        return status;
    }
    *opened = &lent->visible;
    return TUTTI_OK;
}

void tutti_mc_close(tutti_open_mc_t *opened)
{
    lent_mc_t *lent = (lent_mc_t *)opened;

    if (!lent)
        return;
    opened->mc->close(opened->context);
    setup_release(lent->setup);
    free(lent);
}
