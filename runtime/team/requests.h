/* Turns a call's descriptor into a request for the team's engine. The caller holds the team's lock,
 * unless it says otherwise. */
#pragma once

#include "team/prepare.h"

static inline int64_t duration_of(double seconds)
{
    return seconds < (double)TUTTI_FOREVER / 2 / SECOND ? (int64_t)(seconds * SECOND)
                                                        : TUTTI_FOREVER;
}

/* Without the lock: the error for a handle that never was one, or a descriptor that is none. */
tutti_status_t call_refusal(const tutti_team_t *handle, const tutti_call_t *call);

static inline bool call_is_descriptor(const tutti_call_t *call)
{
    return __builtin_expect(call && call->size == sizeof *call, 1);
}

/* A program gets device memory only from a driver that it has loaded. Loading one takes far longer
 * than a moment, so calls in quick succession need not each ask the dynamic linker. */
static inline bool was_just_driverless(const team_t *team, const tutti_request_t *request)
{
    return request->tick - team->driverless_at < MOMENT_TICKS;
}

/* As far as is known without a look at the pointers. It stamps the request. */
static inline bool buffers_are_on_host(team_t *team, tutti_memory_t declared,
                                       tutti_request_t *request)
{
    request->attributes.device = NULL;
    request->tick = recorder_tick();
    if (__builtin_expect(declared != TUTTI_MEMORY_AUTO, 0))
        return declared == TUTTI_MEMORY_HOST;
    if (__builtin_expect(was_just_driverless(team, request), 1))
        return true;
    if (driver_is_loaded())
        return false;
    team->driverless_at = request->tick;
    return true;
}

/* The slow ends of request_describe. */
tutti_status_t request_set_timeout(tutti_request_t *request, double seconds);
tutti_status_t request_check_and_prepare(team_t *team, const tutti_call_t *call,
                                         tutti_request_t *request, bool starts);

/* On a usable team: fills in what the engine wants of a request's maker. `starts`: engine_submit
 * follows at once. */
__attribute__((always_inline)) static inline tutti_status_t
request_describe(team_t *team, const tutti_team_t *handle, const tutti_call_t *call,
                 tutti_request_t *request, bool starts)
{
    request->engine = &team->engine;
    request->handle = handle;
    request->kind = REQUEST_COLLECTIVE;
    request->src = call->src;
    request->dst = call->dst;
    request->timeout = team->info.timeout;
    request->callback = call->callback;
    request->context = call->context;
    request->nonblocking = false;
    if (__builtin_expect(call->timeout != 0, 0) &&
        request_set_timeout(request, call->timeout) != TUTTI_OK)
        return TUTTI_ERR_INVALID;
    request->collective.prepared =
        buffers_are_on_host(team, call->memory, request) ? prepared_before(team, call) : NULL;
    return __builtin_expect(request->collective.prepared != NULL, 1)
               ? TUTTI_OK
               : request_check_and_prepare(team, call, request, starts);
}

/* The same for a non-blocking request, which holds its prepared call until request_destroy. */
tutti_status_t request_create(team_t *team, const tutti_team_t *handle, const tutti_call_t *call,
                              bool starts, tutti_request_t **made);
void request_destroy(team_t *team, tutti_request_t *request);

/* Before each start of a persistent request, whose addresses may have been freed and used again. */
tutti_status_t request_classify_again(team_t *team, tutti_request_t *request);
