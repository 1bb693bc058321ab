/* The ways in which the suites that take every transport run each one. */
#pragma once

#include "harness/harness.h"

typedef struct {
    const char *tl;      /* NULL for all */
    const char *suffix;  /* of the transport's name in a test's */
    const char *setting; /* as a variable, or NULL */
} transport_mode_t;

static const transport_mode_t transport_modes[] = {
    {NULL, "", NULL},
    {"tcp", "_clear", "TUTTI_ENCRYPT=n"},
    {"tcp", "_striped", "TUTTI_TL_TCP_STRIPING=always"},
};

enum { TRANSPORT_MODES = sizeof transport_modes / sizeof *transport_modes };

static inline bool has_mode(const char *tl, int mode)
{
    return !transport_modes[mode].tl || strcmp(transport_modes[mode].tl, tl) == 0;
}

/* Unless TEST_EVERYTHING is set, a test takes one of a transport's modes, by its name. Under a
 * sanitizer it takes the next, so that CI runs it in two. */
static inline bool takes_mode(const char *tl, int mode, const char *test)
{
    unsigned sum = SANITIZED;

    if (!has_mode(tl, TRANSPORT_MODES - 1) || getenv("TEST_EVERYTHING"))
        return has_mode(tl, mode);
    while (*test)
        sum += (unsigned char)*test++;
    return sum % TRANSPORT_MODES == (unsigned)mode;
}
