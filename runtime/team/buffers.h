/* Settles where a request's buffers are, each time that it starts. All run under the team's lock.
 */
#pragma once

#include "team/team.h"

/* A program gets device memory only from a driver that it has loaded. Loading one takes far longer
 * than a moment, so calls in quick succession need not each ask the dynamic linker. */
static inline bool was_just_driverless(const team_t *team, const tutti_request_t *request)
{
    return request->tick - team->driverless_at < MOMENT_TICKS;
}

/* Whether they are, as far as is known without a look at the pointers. It stamps the request. */
static inline bool buffers_are_on_host(team_t *team, tutti_memory_t declared,
                                       tutti_request_t *request)
{
    request->attributes.device = NULL;
    request->tick = recorder_tick();
    if (declared != TUTTI_MEMORY_AUTO)
        return declared == TUTTI_MEMORY_HOST;
    if (was_just_driverless(team, request))
        return true;
    if (driver_is_loaded())
        return false;
    team->driverless_at = request->tick;
    return true;
}

/* Next, fills in the request's attributes. A driver's failure, here and below, fails the team. */
tutti_status_t buffers_classify(team_t *team, const summary_t *summary, size_t src_bytes,
                                size_t dst_bytes, tutti_request_t *request);

/* The last step before engine_submit. */
tutti_status_t buffers_follow_stream(tutti_request_t *request);
