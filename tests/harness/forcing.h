/* Makes a team use one algorithm. */
#pragma once

#include <tutti/cl.h>

#include "base/array.h"
#include "base/types.h"
#include "harness/harness.h"
#include "loader/setup.h"

/* The setting that forces it on its collective, and on that one's v form. */
static inline const char *forcing(const tutti_algorithm_t *algorithm)
{
    const char *collective = tutti_collective_name(algorithm->collective), *uneven = "";

    for (tutti_collective_t form = 0; tutti_collective_name(form); form++)
        if (collective_info[form].uneven && collective_info[form].plain == algorithm->collective)
            uneven = scratch_text(",%sv", collective);
    return scratch_text("tune=%s%s:@%s", collective, uneven, algorithm->component.name);
}

/* The nth of the registered algorithms, or NULL. */
static inline const tutti_algorithm_t *nth_algorithm(int nth)
{
    static setup_t *setup; /* the descriptors live in it */
    const component_t *list = NULL;
    int count = 0;

    if (!setup)
        EXPECT_OK(setup_create(NULL, &setup));
    EXPECT_OK(setup_components(setup, TUTTI_KIND_ALGORITHM, false, &list, &count));
    return nth < count ? (const tutti_algorithm_t *)list[nth].descriptor : NULL;
}
