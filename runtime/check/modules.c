/* Finds the algorithms and CLs that the checker is asked about, and reports on each. */
#include <errno.h>
#include <limits.h>
#include <tutti/check.h>
#include <tutti/spelling.h>

#include "base/report.h"
#include "check/check.h"
#include "loader/loader.h"
#include "loader/setup.h"

typedef struct {
    tutti_check_verdict_fn report;
    void *context;
    int checked, broken;
} tally_t;

static tutti_status_t announce(tally_t *tally, tutti_check_verdict_t verdict, tutti_status_t status,
                               const coverage_t *coverage)
{
    if (status == TUTTI_ERR_NO_MEMORY)
        return status;
    verdict.size = sizeof verdict;
    verdict.problem = status == TUTTI_OK ? NULL : tutti_last_error();
    verdict.teams = coverage->teams;
    verdict.runs = coverage->runs;
    verdict.largest_team = coverage->largest_team;
    verdict.largest_run = coverage->largest_run;
    tally->checked++;
    tally->broken += status != TUTTI_OK;
    tally->report(tally->context, &verdict);
    return TUTTI_OK;
}

static tutti_status_t check_component(tally_t *tally, const tutti_component_t *component)
{
    if (component->kind != TUTTI_KIND_ALGORITHM)
        return TUTTI_OK;

    const tutti_algorithm_t *algorithm = (const tutti_algorithm_t *)component;
    tutti_check_verdict_t verdict = {.algorithm = algorithm, .collective = algorithm->collective};
    coverage_t coverage = {0};

    return announce(tally, verdict, check_algorithm(algorithm, TUTTI_MAX_TEAM_SIZE, &coverage),
                    &coverage);
}

static tutti_status_t check_one_layer(tally_t *tally, const component_t *layer,
                                      const tutti_cl_algorithm_t *algorithms, int count)
{
    const tutti_cl_t *cl = (const tutti_cl_t *)layer->descriptor;

    for (int collective = 0; collective < collective_count; collective++) {
        tutti_check_verdict_t verdict = {.cl = cl, .collective = collective};
        coverage_t coverage = {0};
        tutti_status_t status = has_plans(collective) ? check_layer(cl, layer->settings, algorithms,
                                                                    count, collective, &coverage)
                                                      : TUTTI_OK;

        if (status != TUTTI_OK || coverage.teams > 0)
            TRY(announce(tally, verdict, status, &coverage));
    }
    return TUTTI_OK;
}

static tutti_status_t check_layers(tally_t *tally, setup_t *setup, const component_t *algorithms,
                                   int count)
{
    const component_t *layers = NULL;
    int layer_count = 0;

    TRY(setup_components(setup, TUTTI_KIND_CL, true, &layers, &layer_count));

    tutti_cl_algorithm_t *entries = calloc((size_t)count + 1, sizeof *entries);
    tutti_status_t status = entries ? TUTTI_OK : out_of_memory();

    for (int i = 0; entries && i < count; i++)
        entries[i] = (tutti_cl_algorithm_t){(const tutti_algorithm_t *)algorithms[i].descriptor,
                                            .score = algorithms[i].score,
                                            .parameter = algorithms[i].parameter};
    for (int i = 0; i < layer_count && status == TUTTI_OK; i++)
        status = check_one_layer(tally, &layers[i], entries, count);
    free(entries);
    return status;
}

static tutti_status_t check_module(tally_t *tally, const char *path)
{
    char expanded[PATH_MAX], absolute[PATH_MAX];

    TRY(tutti_path_expand(path, expanded, sizeof expanded));

    arena_t arena = {0};
    module_t module = realpath(expanded, absolute) ? loader_open(&arena, absolute)
                                                   : (module_t){.problem = strerror(errno)};
    tutti_status_t status = TUTTI_OK;

    if (module.problem)
        status = tutti_fail(TUTTI_ERR_CONFIG, "cannot load %s: %s", path, module.problem);
    for (size_t i = 0; i < module.count && status == TUTTI_OK; i++)
        status = check_component(tally, module.descriptors[i]);
    arena_free(&arena);
    return status;
}

static tutti_status_t check_allowed(tally_t *tally)
{
    const component_t *components = NULL;
    setup_t *setup;
    int count = 0;

    TRY(setup_create(NULL, &setup));

    tutti_status_t status =
        setup_components(setup, TUTTI_KIND_ALGORITHM, true, &components, &count);

    for (int collective = 0; collective < collective_count; collective++)
        for (int i = 0; i < count && status == TUTTI_OK; i++)
            if ((int)((const tutti_algorithm_t *)components[i].descriptor)->collective ==
                collective)
                status = check_component(tally, components[i].descriptor);
    /* A CL would only repeat the faults of an algorithm that it embeds. */
    if (status == TUTTI_OK && tally->broken == 0)
        status = check_layers(tally, setup, components, count);
    setup_release(setup);
    return status;
}

tutti_status_t tutti_check(const char *path, tutti_check_verdict_fn report, void *context)
{
    tally_t tally = {report, context, 0, 0};

    if (!report)
        return tutti_fail(TUTTI_ERR_INVALID, "tutti_check needs a function to report to");
    TRY(path ? check_module(&tally, path) : check_allowed(&tally));
    if (tally.checked == 0 && path)
        return tutti_fail(TUTTI_ERR_CONFIG, "%s holds no algorithm; TUTTI_ALGORITHM declares one",
                          path);
    if (tally.checked == 0)
        return tutti_fail(TUTTI_ERR_CONFIG, "no algorithm is available; `tutti info` says why");
    if (tally.broken > 0)
        return tutti_fail(TUTTI_ERR_INVALID, "broken algorithms: %d of %d", tally.broken,
                          tally.checked);
    return TUTTI_OK;
}
