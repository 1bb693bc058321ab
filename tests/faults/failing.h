/* What the tests of failures share: the transports to run over, and the check of a verdict. */
#pragma once

#include <poll.h>

#include "base/clock.h"
#include "harness/exercise.h"
#include "harness/modes.h"
#include "loader/setup.h"

/* Adds a test for each transport between processes. Its argument is the ranks' environment. */
static inline void add_over_transports(void (*test)(const void *), const char *suite,
                                       const char *name)
{
    static setup_t *setup;
    static char filters[8][64];
    static const char *environments[8][TRANSPORT_MODES][4];
    const component_t *list = NULL;
    int count = 0;

    if (!setup)
        EXPECT_OK(setup_create(NULL, &setup));
    EXPECT_OK(setup_components(setup, TUTTI_KIND_TL, true, &list, &count));
    for (int i = 0; i < count && i < 8; i++) {
        const char *transport = list[i].descriptor->name;

        snprintf(filters[i], sizeof filters[i], "TUTTI_TLS=self,%s", transport);
        for (int mode = 0; mode < TRANSPORT_MODES && strcmp(transport, "self") != 0; mode++) {
            environments[i][mode][0] = filters[i];
            environments[i][mode][1] = "TUTTI_IFACE=lo";
            environments[i][mode][2] = transport_modes[mode].setting;
            if (takes_mode(transport, mode, name))
                test_add(test, environments[i][mode], "%s_%s%s.%s", suite, transport,
                         transport_modes[mode].suffix, name);
        }
    }
}

#define TRANSPORT_TEST(suite, name)                                                                \
    static void suite##_##name(const void *environment);                                           \
    TEST_GENERATOR(add_##suite##_##name)                                                           \
    {                                                                                              \
        add_over_transports(suite##_##name, #suite, #name);                                        \
    }                                                                                              \
    static void suite##_##name(const void *environment)

/* For ranks on the test hosts, which shared memory alone cannot join, and nor can loopback. */
static inline const char *const *between_hosts(const char *const *environment, const char *setting)
{
    const char **list = scratch_memory(4 * sizeof *list), **end = list;

    if (setting)
        *end++ = setting;
    if (!strstr(environment[0], "shm"))
        *end++ = environment[0];
    *end = environment[2];
    return list;
}

/* A rank that only sends may not know yet, so the error may come from the barrier after the call.
 */
static inline void expect_failure(tutti_team_t *team, tutti_status_t status, tutti_status_t wanted,
                                  const char *text)
{
    if (status == TUTTI_OK)
        status = tutti_barrier(team);
    EXPECT_ERROR(status, wanted, text);
    EXPECT_ERROR(tutti_barrier(team), wanted, text);
}
