/* What the making of a request shares with the rest of its life. */
#pragma once

#include "base/clock.h"
#include "team/team.h"

static inline int64_t duration_of(double seconds)
{
    return seconds < (double)TUTTI_FOREVER / 2 / SECOND ? (int64_t)(seconds * SECOND)
                                                        : TUTTI_FOREVER;
}

static inline tutti_status_t no_request(const char *function)
{
    return tutti_fail(TUTTI_ERR_INVALID, "%s: the request is NULL", function);
}

/* Of a request that has ended. */
static inline tutti_status_t result_of(const tutti_request_t *request)
{
    engine_t *engine = request->engine;
    tutti_status_t status = atomic_load_explicit(&request->status, memory_order_acquire);

    if (status == TUTTI_OK)
        return status;
    engine_lock(engine);
    tutti_set_error("%s", engine->generation == request->generation
                              ? engine->error
                              : "the request failed, and its team has since been destroyed");
    engine_unlock(engine);
    return status;
}
