/* What an engine needs to know of its team, which owns it. It is set when the team is made, under
 * the engine's lock. */
#pragma once

#include "base/report.h"
#include "transport/table.h"

enum { TEAM_NAME_MAX = 64 };

typedef struct {
    tutti_progress_fn function;
    void *context;
} progress_hook_t;

typedef struct {
    _Atomic(const tutti_team_t *) handle; /* no other team of the process has had it */
    int rank, size;
    int64_t timeout;
    _Atomic bool crowded; /* ranks outnumber cores here */
    bool networked;       /* a route does not lend, so that polling it is slow */
    route_table_t routes; /* an engine that fails or closes has them closed */
    char name[TEAM_NAME_MAX];
    wording_t wording; /* a binding may change these two later */
    progress_hook_t progress;
} team_info_t;
