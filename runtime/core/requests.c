/* Non-blocking and persistent requests: making, starting, waiting for and freeing them. */
#include "team/requests.h"

#include "core/ordered.h"
#include "engine/wait.h"

#define WAIT_OVERRUN (200 * MILLISECOND) /* a wait may begin and end that much late */

static tutti_status_t no_request(const char *function)
{
    return tutti_fail(TUTTI_ERR_INVALID, "%s: the request is NULL", function);
}

static tutti_status_t make_request(const tutti_team_t *handle, const tutti_call_t *call, bool start,
                                   tutti_request_t **request)
{
    if (!request)
        return no_request(start ? "tutti_post" : "tutti_request_create");
    *request = NULL;

    team_t *team = team_of(handle);
    if (!team || !call_is_descriptor(call))
        return call_refusal(handle, call);

    engine_lock(&team->engine);
    if (__builtin_expect(team->proxy != NULL, 0) && team_is_usable(team, handle))
        return ordered_make_request(team, handle, call, start, request);

    tutti_status_t status = team_is_usable(team, handle)
                                ? request_create(team, handle, call, start, request)
                                : team_refusal(team, handle);
    if (status == TUTTI_OK && start)
        engine_submit(&team->engine, *request);
    engine_unlock(&team->engine);
    if (start)
        progress_thread_notify();
    return status;
}

tutti_status_t tutti_post(tutti_team_t *team, const tutti_call_t *call, tutti_request_t **request)
{
    return make_request(team, call, true, request);
}

tutti_status_t tutti_request_create(tutti_team_t *team, const tutti_call_t *call,
                                    tutti_request_t **request)
{
    return make_request(team, call, false, request);
}

static inline tutti_status_t check_start(const tutti_request_t *request, const tutti_team_t *handle)
{
    engine_t *engine = request->engine;

    if (request->handle != handle)
        return tutti_fail(TUTTI_ERR_INVALID, "requests that start together must be of one %s",
                          process_term("team"));
    if (engine->team->handle != handle)
        return tutti_fail(TUTTI_ERR_STATE, "the request's %s has been %s", process_term("team"),
                          process_term("destroyed or finalized"));
    if (!engine_is_usable(engine))
        return engine_refusal(engine);
    if (!request_ended(request))
        return tutti_fail(TUTTI_ERR_STATE, "the request is running already; wait for it first");
    return TUTTI_OK;
}

static inline tutti_status_t start_all(tutti_request_t *const *requests, size_t count)
{
    const tutti_team_t *handle = requests[0]->handle;
    team_t *team = team_of(handle);
    tutti_status_t status = TUTTI_OK;

    engine_lock(&team->engine);
    for (size_t i = 0; i < count && status == TUTTI_OK; i++)
        status = check_start(requests[i], handle);
    if (__builtin_expect(team->proxy != NULL, 0) && status == TUTTI_OK)
        return proxy_start(team->proxy, requests, count, false);
    for (size_t i = 0; i < count && status == TUTTI_OK; i++)
        if ((status = request_classify_again(team, requests[i])) == TUTTI_OK)
            engine_submit_again(&team->engine, requests[i]);
    engine_unlock(&team->engine);
    progress_thread_notify();
    return status;
}

tutti_status_t tutti_request_start(tutti_request_t *request)
{
    return request ? start_all(&request, 1) : no_request(__func__);
}

static int by_address(const void *left, const void *right)
{
    uintptr_t a = *(const uintptr_t *)left, b = *(const uintptr_t *)right;

    return (a > b) - (a < b);
}

static tutti_status_t check_list(tutti_request_t *const *requests, size_t count)
{
    uintptr_t *sorted = calloc(count, sizeof *sorted);
    bool repeats = false;

    if (!sorted)
        return out_of_memory();
    for (size_t i = 0; i < count; i++)
        sorted[i] = (uintptr_t)requests[i];
    qsort(sorted, count, sizeof *sorted, by_address);
    for (size_t i = 0; i < count; i++)
        repeats |= sorted[i] == (i > 0 ? sorted[i - 1] : 0);
    free(sorted);
    return repeats ? tutti_fail(TUTTI_ERR_INVALID,
                                "tutti_request_start_all: a request is NULL, or is listed twice")
                   : TUTTI_OK;
}

tutti_status_t tutti_request_start_all(tutti_request_t *const *requests, size_t count)
{
    if (count == 0)
        return TUTTI_OK;
    if (!requests)
        return no_request(__func__);
    TRY(check_list(requests, count));
    return start_all(requests, count);
}

/* Under the lock. */
static void extend(tutti_request_t *request, int64_t until)
{
    if (request->is_pending)
        proxy_extend(team_of(request->handle)->proxy, request, until);
    else if (request_is_queued(request))
        timeouts_extend(request->engine, request, until);
}

/* A wait's limit holds above the team's timeout, though not above the call's own. It does so once,
 * or a loop of such waits would never end. */
static void hold_for_wait(tutti_request_t *request, int64_t longest_wait)
{
    engine_t *engine = request->engine;

    engine_lock(engine);
    if (request->timeout == engine->team->timeout && request->held_until == 0)
        extend(request, deadline_after(longest_wait + WAIT_OVERRUN));
    engine_unlock(engine);
}

/* With a `longest_wait` of 0, it looks once. */
static tutti_status_t await(tutti_request_t *request, int64_t longest_wait)
{
    if (request_ended(request))
        return request_result(request);
    if (request->engine->failure.inherited)
        return engine_refusal(request->engine);
    if (longest_wait >= request->timeout && longest_wait != TUTTI_FOREVER)
        hold_for_wait(request, longest_wait);
    if (longest_wait == 0) {
        wait_poll(request);
    } else {
        waiter_enter();
        wait_at_most(request, longest_wait);
        waiter_leave();
    }
    return request_ended(request) ? request_result(request) : TUTTI_IN_PROGRESS;
}

tutti_status_t tutti_request_test(tutti_request_t *request)
{
    return request ? await(request, 0) : no_request(__func__);
}

tutti_status_t tutti_request_wait(tutti_request_t *request)
{
    return request ? await(request, TUTTI_FOREVER) : no_request(__func__);
}

static tutti_status_t check_wait(const char *function, const tutti_request_t *request,
                                 double seconds)
{
    if (!(seconds >= 0))
        return tutti_fail(TUTTI_ERR_INVALID, "%s: cannot wait for %g seconds", function, seconds);
    return request ? TUTTI_OK : no_request(function);
}

tutti_status_t tutti_request_wait_for(tutti_request_t *request, double seconds)
{
    TRY(check_wait(__func__, request, seconds));
    return await(request, duration_of(seconds));
}

tutti_status_t tutti_request_run(tutti_request_t *request, double seconds)
{
    TRY(check_wait(__func__, request, seconds));
    waiter_enter();

    tutti_status_t status = tutti_request_start(request);
    if (status == TUTTI_OK)
        status = await(request, duration_of(seconds));
    waiter_leave();
    return status;
}

tutti_status_t tutti_request_extend(tutti_request_t *request, double seconds)
{
    TRY(check_wait(__func__, request, seconds));
    if (request_ended(request))
        return TUTTI_OK;
    engine_lock(request->engine);
    if (!request->engine->failure.inherited)
        extend(request, deadline_after(duration_of(seconds)));
    engine_unlock(request->engine);
    return TUTTI_OK;
}

tutti_status_t tutti_request_diagnose(tutti_request_t *request)
{
    if (!request)
        return no_request(__func__);

    engine_t *engine = request->engine;
    char text[ERROR_TEXT_MAX];

    engine_lock(engine);

    bool is_pending = request->is_pending && engine_is_usable(engine);
    const tutti_request_t *runs =
        is_pending ? proxy_running(team_of(request->handle)->proxy) : request;
    if (!runs) {
        proxy_explain_stall(team_of(request->handle)->proxy);
        engine_unlock(engine);
        return TUTTI_ERR_TIMEOUT;
    }

    bool asks = request_is_queued(runs) && engine_hold_health(engine, request->handle);
    stall_t stall = asks ? request_stall(engine, runs, tutti_now()) : (stall_t){0};
    engine_unlock(engine);
    if (asks) {
        health_diagnose(engine->health, &stall, text, sizeof text);
        engine_release_health(engine);
    }
    if (!asks || !engine_is_usable(engine) || request_ended(request))
        return await(request, TUTTI_FOREVER);
    return tutti_fail(TUTTI_ERR_TIMEOUT, "%s", text);
}

tutti_status_t tutti_request_set_shapes(tutti_request_t *request, const tutti_extents_t *inputs,
                                        size_t input_count, const tutti_extents_t *outputs,
                                        size_t output_count)
{
    if (!request)
        return no_request(__func__);
    if (!request_ended(request))
        return tutti_fail(TUTTI_ERR_STATE, "the request is running; set its shapes before a start");
    return shapes_encode(&request->shapes, inputs, input_count, outputs, output_count);
}

tutti_status_t tutti_request_received(const tutti_request_t *request, int *peer, size_t *count)
{
    if (!request)
        return no_request(__func__);
    if (request->kind != REQUEST_RECV)
        return tutti_fail(TUTTI_ERR_INVALID, "the request is not a recv");
    if (request->status != TUTTI_OK || !request->message.matched)
        return tutti_fail(TUTTI_ERR_STATE, "the recv has not taken a message");
    if (peer)
        *peer = request->message.peer;
    if (count)
        *count = request->message.done / dtype_info[request->message.summary.dtype].bytes;
    return TUTTI_OK;
}

tutti_status_t tutti_request_free(tutti_request_t *request)
{
    if (!request)
        return TUTTI_OK;

    team_t *team = team_of(request->handle);

    if (!request_ended(request) && team->engine.failure.aborted) {
        engine_lock(&team->engine);
        engine_drive(&team->engine, tutti_now());
        engine_unlock(&team->engine);
    }
    if (!request_ended(request))
        return tutti_fail(TUTTI_ERR_STATE, "the request is still running; wait for it first");
    engine_lock(&team->engine);
    request_destroy(team, request);
    engine_unlock(&team->engine);
    return TUTTI_OK;
}
