/* For tests of selection: asks what a team would choose, with no team. */
#pragma once

#include "harness/harness.h"
#include "select/selection.h"

#define KIB ((size_t)1 << 10)
#define MIB ((size_t)1 << 20)
#define WITH_ODD_CANDIDATES ("TUTTI_COMPONENT_PATH=" BUILD_DIR "/tests/mocks/candidates/.libs")

/* Zero means 4 ranks on one host, and elements of int8. */
typedef struct {
    tutti_collective_t collective;
    size_t count;
    int ranks, hosts;
    bool crowded, speak;
    tutti_dtype_t dtype;
    tutti_memory_t memory;
    const char *tune, *setting;
} scenario_t;

static inline setup_t *setup_for(const scenario_t *scenario)
{
    const char *tune = scratch_text("tune=%s", scenario->tune ? scenario->tune : "");
    bool odd = scenario->setting && strcmp(scenario->setting, WITH_ODD_CANDIDATES) == 0;
    const char *cls = odd ? "cls=basic,odd" : "cls=basic";
    tutti_config_t config = {.size = sizeof config,
                             .settings = STRINGS(cls, tune, scenario->setting)};
    setup_t *setup = NULL;

    EXPECT_OK(setup_create(&config, &setup));
    return setup;
}

static inline topology_t topology_for(const scenario_t *scenario)
{
    topology_t topology = {.ranks = scenario->ranks ? scenario->ranks : 4,
                           .hosts = scenario->hosts ? scenario->hosts : 1,
                           .local = {150, 30, 0.04, 128 * KIB, 1, .lends = true},
                           .remote = {10000, 4000, 0.4, 512 * KIB, 2, .lends = false},
                           .crowded = scenario->crowded};
    int *host_of = scratch_memory(topology.ranks * sizeof *host_of);

    for (int rank = 0; rank < topology.ranks; rank++)
        host_of[rank] = (int)((int64_t)rank * topology.hosts / topology.ranks);
    topology.host_of = host_of;
    return topology;
}

static inline tutti_status_t select_in(const scenario_t *scenario, selection_t **selection)
{
    setup_t *setup = setup_for(scenario);
    topology_t topology = topology_for(scenario);

    topology.link_rate = setup_core(setup)->link_rate;

    tutti_status_t status = selection_validate(setup);
    if (status == TUTTI_OK)
        status = selection_create(setup, &topology, scenario->speak, selection);
    setup_release(setup);
    return status;
}

/* "ring" or "knomial/4"; after a failure, its status and text. */
static inline const char *chosen_in(const scenario_t *scenario)
{
    selection_t *selection = NULL;
    const choice_t *choice = NULL;
    const char *name;
    tutti_status_t status = select_in(scenario, &selection);

    if (status == TUTTI_OK)
        status = selection_choose(selection,
                                  &(selected_call_t){scenario->collective, scenario->count,
                                                     scenario->dtype, .memory = scenario->memory},
                                  &choice);
    if (status != TUTTI_OK)
        name = scratch_text("%s: %s", tutti_status_name(status), tutti_last_error());
    else if (choice->candidate.parameter_name)
        name = scratch_text("%s/%d", choice->candidate.name, choice->candidate.parameter);
    else
        name = scratch_text("%s", choice->candidate.name);
    selection_destroy(selection);
    return name;
}

#define chosen(collective_, ...) chosen_in(&(scenario_t){TUTTI_##collective_, .count = __VA_ARGS__})

static inline void select_aloud(int rank, int size, void *argument)
{
    scenario_t scenario = *(const scenario_t *)argument;

    (void)rank;
    (void)size;
    scenario.speak = true;
    chosen_in(&scenario);
    chosen_in(&scenario);
}

/* What a process logs that makes the same selection twice. */
#define logged(...) run_ranks(1, select_aloud, .argument = &(scenario_t){__VA_ARGS__})->err

static inline int count_lines(const char *text)
{
    int lines = 0;

    for (; *text; text++)
        lines += *text == '\n';
    return lines;
}
