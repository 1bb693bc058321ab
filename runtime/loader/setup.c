/* A setup's life, and the lock under which its threads load modules on demand. */
#include "loader/setup.h"

#include <pthread.h>
#include <stdatomic.h>

#include "base/abi.h"
#include "base/report.h"
#include "loader/catalog.h"

struct setup {
    atomic_int references;
    core_settings_t core;
    const char *team_wide;
    component_list_t at_start[KIND_COUNT];

    pthread_mutex_t lock; /* over what loading on demand changes */
    arena_t arena;
    layers_t layers;
    catalog_t catalog;
    component_list_t on_demand[KIND_COUNT], without_rdma;
};

static tutti_status_t list_once(setup_t *setup, tutti_kind_t kind, demand_t demand,
                                component_list_t *list, const component_t **components, int *count)
{
    tutti_status_t status = TUTTI_OK;

    pthread_mutex_lock(&setup->lock);
    if (!list->items) {
        status = catalog_list(&setup->catalog, kind, demand, list);
        if (!status)
            catalog_warn_of_unknown(&setup->catalog);
    }
    *components = list->items;
    *count = list->count;
    pthread_mutex_unlock(&setup->lock);
    return status;
}

tutti_status_t setup_components(setup_t *setup, tutti_kind_t kind, bool on_demand,
                                const component_t **components, int *count)
{
    return list_once(setup, kind, DEMAND_ALL,
                     on_demand ? &setup->on_demand[kind] : &setup->at_start[kind], components,
                     count);
}

tutti_status_t setup_transports_without_rdma(setup_t *setup, const component_t **components,
                                             int *count, bool *partial)
{
    TRY(list_once(setup, TUTTI_KIND_TL, DEMAND_ALL_BUT_RDMA, &setup->without_rdma, components,
                  count));
    *partial = setup->without_rdma.partial;
    return TUTTI_OK;
}

tutti_status_t setup_copy_config(const tutti_config_t *given, tutti_config_t *config)
{
    *config = (tutti_config_t)TUTTI_CONFIG_INIT;
    if (!given)
        return TUTTI_OK;
    TRY(abi_check_size("tutti_config_t", given->size, sizeof *given));
    *config = *given;
    if (config->constraints & ~(unsigned long)(TUTTI_NO_DEVICE_WORK | TUTTI_EXPECT_SHARED_MEMORY |
                                               TUTTI_NO_DEFAULT_TIMEOUT | TUTTI_STREAM_ORDERED))
        return tutti_fail(TUTTI_ERR_INVALID, "tutti_config_t has unknown constraints: %#lx",
                          config->constraints);
    if (!tutti_memory_name(config->memory) || config->device < 0)
        return tutti_fail(TUTTI_ERR_INVALID, "tutti_config_t asks for device %d of memory type %d",
                          config->device, (int)config->memory);
    if ((config->constraints & TUTTI_STREAM_ORDERED) &&
        (config->memory <= TUTTI_MEMORY_HOST || (config->constraints & TUTTI_NO_DEVICE_WORK)))
        return tutti_fail(TUTTI_ERR_INVALID,
                          "TUTTI_STREAM_ORDERED is for a team that works on a device; set the "
                          "config's memory and device, and leave out TUTTI_NO_DEVICE_WORK");
    return TUTTI_OK;
}

static tutti_status_t fill(setup_t *setup, const tutti_config_t *config)
{
    catalog_t *catalog = &setup->catalog;

    TRY(layers_read(&setup->layers, config, &core_table[0]));
    TRY(layers_bind(&setup->layers, "", core_table, &setup->core, &catalog->core));
    log_set_level((tutti_log_level_t)setup->core.log_level);
    if (setup->core.compress && setup->core.reproducible)
        return tutti_fail(
            TUTTI_ERR_CONFIG,
            "TUTTI_COMPRESS=%s, from %s, rounds a sum where it crosses a network, which "
            "TUTTI_REPRODUCIBLE, from %s, rules out; unset one of them",
            compression_names[setup->core.compress], setup_origin(setup, "compress"),
            setup_origin(setup, "reproducible"));
    TRY(catalog_scan(catalog, setup->core.component_path));
    for (int kind = 0; kind < KIND_COUNT; kind++) {
        TRY(catalog_list(catalog, (tutti_kind_t)kind, DEMAND_NONE, &setup->at_start[kind]));
        TRY(catalog_check_filter(catalog, (tutti_kind_t)kind));
    }
    catalog_warn_of_unknown(catalog);
    setup->team_wide = catalog_team_wide(catalog);
    return setup->arena.exhausted ? out_of_memory() : TUTTI_OK;
}

tutti_status_t setup_create(const tutti_config_t *config, setup_t **setup)
{
    tutti_config_t whole;

    *setup = NULL;
    TRY(setup_copy_config(config, &whole));
    setup_t *made = malloc(sizeof *made);
    if (!made)
        return out_of_memory();
    *made = (setup_t){.references = 1,
                      .core = {.rank = -1, .size = -1},
                      .lock = PTHREAD_MUTEX_INITIALIZER,
                      .layers = {.arena = &made->arena},
                      .catalog = {.arena = &made->arena, .layers = &made->layers}};
    tutti_status_t status = fill(made, &whole);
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
    free(setup->catalog.entries.items);
    layers_free(&setup->layers);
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

const char *setup_origin(const setup_t *setup, const char *name)
{
    const binding_t *binding = bindings_find(&setup->catalog.core, name);

    return binding ? binding->origin : "the default";
}

catalog_t *setup_catalog(setup_t *setup)
{
    return &setup->catalog;
}
