/* The stock algorithms, straight from their module. */
#pragma once

#include <dlfcn.h>

#include "check/check.h"
#include "harness/harness.h"

/* The list ends with NULL. */
static inline const tutti_algorithm_t *const *stock_algorithms(void)
{
    void *module = dlopen(MODULE_DIR "/algorithms.so", RTLD_NOW);

    EXPECT_THAT(module, "%s", dlerror());
    return dlsym(module, "tutti_module");
}

static inline tutti_candidate_t stock_candidate(tutti_collective_t collective, const char *name)
{
    for (const tutti_algorithm_t *const *stock = stock_algorithms(); *stock; stock++)
        if ((*stock)->collective == collective_info[collective].plain &&
            strcmp((*stock)->component.name, name) == 0)
            return check_candidate_of(*stock, collective);
    FAIL("there is no %s algorithm \"%s\"", tutti_collective_name(collective), name);
}

static inline tutti_status_t check_on(const tutti_candidate_t *candidate, int size)
{
    return check_candidate(candidate, &(tutti_shape_t){.ranks = size, .hosts = 1},
                           &(coverage_t){0});
}
