/* Reports a setup's components and settings to a caller outside the library. */
#include <tutti/inspect.h>

#include "base/report.h"
#include "core/selection/selection.h"
#include "core/setup/setup_state.h"

static const char *why_unavailable(setup_t *setup, const entry_t *entry)
{
    if (entry->problem)
        return entry->problem;
    if (!tutti_filter_allows(setup_filter(setup, entry->kind), entry->name)) {
        const binding_t *filter = setup_filter_binding(setup, entry->kind);

        return pool_print(&setup->pool, "left out by %s in %s", filter->variable, filter->origin);
    }
    if (entry->bindings && !entry->component.score)
        return pool_print(&setup->pool, "disabled by a score of 0 in %s", entry->bindings->origin);
    return NULL;
}

static tutti_component_info_t describe_component(setup_t *setup, const entry_t *entry)
{
    const char *label = entry->name ? strchr(entry->label, '/') : NULL;

    return (tutti_component_info_t){
        .size = sizeof(tutti_component_info_t),
        .kind = label ? kind_name(entry->kind) : NULL,
        .name = label ? label + 1 : NULL,
        .summary = entry->component.descriptor ? entry->component.descriptor->summary : "",
        .file = entry->file,
        .score = entry->bindings ? entry->component.score : -1,
        .unavailable = why_unavailable(setup, entry),
    };
}

static tutti_setting_info_t describe_setting(pool_t *pool, const entry_t *entry,
                                             const binding_t *binding)
{
    const tutti_setting_t *setting = binding->setting;
    const char *value = binding->set ? value_format(pool, setting, binding->field) : NULL;

    return (tutti_setting_info_t){
        .size = sizeof(tutti_setting_info_t),
        .component = entry->label,
        .variable = binding->variable,
        .key = binding->key,
        .value = value && setting->flags & TUTTI_SETTING_SECRET ? "(hidden)" : value,
        .origin = binding->origin,
        .preset = setting->preset,
        .allowed = value_allowed(pool, setting),
        .help = setting->help ? setting->help : "",
        .flags = setting->flags,
    };
}

static tutti_status_t report(setup_t *setup, tutti_component_info_fn on_component,
                             tutti_setting_info_fn on_setting, void *context)
{
    for (size_t i = 0; on_component && i < setup->catalog.count; i++) {
        tutti_component_info_t info = describe_component(setup, &setup->catalog.items[i]);

        on_component(&info, context);
    }
    for (size_t i = 0; on_setting && i <= setup->catalog.count; i++) {
        const entry_t *entry = i ? &setup->catalog.items[i - 1] : &setup->runtime;

        for (size_t j = 0; j < entry->binding_count; j++) {
            tutti_setting_info_t info = describe_setting(&setup->pool, entry, &entry->bindings[j]);

            on_setting(&info, context);
        }
    }
    return setup->pool.exhausted ? out_of_memory() : TUTTI_OK;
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
