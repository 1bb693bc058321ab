/* Calls by descriptor: blocking, non-blocking and persistent. Every call comes through here. */
#include "core/call.h"

#include "base/abi.h"
#include "core/requests.h"
#include "engine/wait.h"
#include "team/buffers.h"
#include "team/prepare.h"

static tutti_status_t check_size(const tutti_call_t *call)
{
    return abi_check_size("tutti_call_t", call->size, sizeof *call);
}

static tutti_status_t refuse_null(const tutti_team_t *handle, const tutti_call_t *call)
{
    const char *name = call ? tutti_collective_name(call->collective) : NULL;

    return call ? team_missing(handle, name ? name : "a call")
                : tutti_fail(TUTTI_ERR_INVALID, "the call is NULL");
}

static tutti_status_t set_timeout(tutti_request_t *request, double seconds)
{
    if (!(seconds > 0))
        return tutti_fail(TUTTI_ERR_INVALID, "the call has a timeout of %g seconds", seconds);
    request->timeout = duration_of(seconds);
    return TUTTI_OK;
}

/* A call that cannot start for lack of something would leave the peers waiting. */
static tutti_status_t share_resource_error(engine_t *engine, tutti_status_t status)
{
    bool lacks = status == TUTTI_ERR_NO_MEMORY || status == TUTTI_ERR_SYSTEM;

    return lacks && engine_is_usable(engine) ? engine_fail(engine, status) : status;
}

__attribute__((noinline)) static tutti_status_t
check_and_prepare(team_t *team, const tutti_call_t *call, tutti_request_t *request, bool starts)
{
    arguments_t arguments;
    tutti_status_t status = arguments_check(&team->engine.params, call, &arguments);

    request->passage.stream = call->stream;
    if (status == TUTTI_OK)
        status = buffers_locate(team, &arguments.summary, arguments.footprint.src_bytes,
                                arguments.footprint.dst_bytes, request);
    if (status == TUTTI_OK && call->collective >= TUTTI_SEND)
        request->message = arguments.summary;
    else if (status == TUTTI_OK)
        status = prepare(team, &arguments, passage_lends(&request->passage), &request->prepared);
    return status == TUTTI_OK && starts ? buffers_follow_stream(request)
                                        : share_resource_error(&team->engine, status);
}

/* Under the lock: fills in what the engine wants of a request's maker. */
__attribute__((always_inline)) static inline tutti_status_t
describe(team_t *team, const tutti_team_t *handle, const tutti_call_t *call,
         tutti_request_t *request, bool starts)
{
    engine_t *engine = &team->engine;

    if (!team_is(team, handle) || !engine_is_usable(engine))
        return team_refusal(team, handle);
    request->engine = engine;
    request->generation = (uintptr_t)handle;
    request->src = call->src;
    request->dst = call->dst;
    request->timeout = engine->params.timeout;
    request->callback = call->callback;
    request->context = call->context;
    request->nonblocking = false;
    if (call->timeout != 0 && set_timeout(request, call->timeout) != TUTTI_OK)
        return TUTTI_ERR_INVALID;
    request->prepared =
        buffers_are_on_host(team, call->memory, request) ? prepared_before(team, call) : NULL;
    return request->prepared ? TUTTI_OK : check_and_prepare(team, call, request, starts);
}

tutti_status_t tutti_call(tutti_team_t *team, const tutti_call_t *call)
{
    team_t *found = team_of(team);
    tutti_request_t request;
    tutti_status_t status;

    if (!found || !call)
        return refuse_null(team, call);
    if ((status = check_size(call)) != TUTTI_OK)
        return status;

    engine_lock(&found->engine);
    status = describe(found, team, call, &request, true);
    if (status == TUTTI_OK)
        engine_submit(&found->engine, &request);
    engine_unlock(&found->engine);
    if (status != TUTTI_OK)
        return status;
    if (!request_ended(&request))
        wait_for(&request);
    return result_of(&request);
}

tutti_status_t call_swap(tutti_team_t *handle, uint64_t tag, size_t bytes, const void *src, int to,
                         void *dst, int from)
{
    team_t *team;
    tutti_status_t status = team_lock_open(handle, "tutti_team_split", &team);

    if (status != TUTTI_OK)
        return status;

    engine_t *engine = &team->engine;
    tutti_request_t send = {.engine = engine,
                            .src = src,
                            .timeout = engine->params.timeout,
                            .generation = engine->generation,
                            .tick = recorder_tick(),
                            .message = {TUTTI_SEND, TUTTI_UINT8, .root = to, bytes, tag}};
    tutti_request_t recv = send;

    recv.dst = dst;
    recv.message.collective = TUTTI_RECV;
    recv.message.root = from;
    status = engine_is_usable(engine) ? TUTTI_OK : engine_refusal(engine);
    if (status == TUTTI_OK) {
        engine_submit(engine, &send);
        engine_submit(engine, &recv);
    }
    engine_unlock(engine);
    if (status != TUTTI_OK)
        return status;
    wait_for(&send);
    wait_for(&recv);
    status = result_of(&send);
    return status == TUTTI_OK ? result_of(&recv) : status;
}

tutti_status_t tutti_team_synchronize(tutti_team_t *team)
{
    team_t *locked;
    tutti_status_t status = team_lock_open(team, __func__, &locked);

    if (status != TUTTI_OK)
        return status;

    tutti_request_t flush = {.engine = &locked->engine, .generation = (uintptr_t)team};
    engine_flush(&locked->engine, &flush);
    engine_unlock(&locked->engine);
    waiter_enter();
    wait_for(&flush);
    waiter_leave();
    return result_of(&flush);
}

/* ---- Making requests ---- */

/* Under the lock. */
static tutti_status_t create_request(team_t *team, const tutti_team_t *handle,
                                     const tutti_call_t *call, bool starts, tutti_request_t **made)
{
    tutti_request_t *request = team->spare_requests;

    if (request) {
        team->spare_requests = request->next;
        team->spare_count--;
    } else if (!(request = calloc(1, sizeof *request))) {
        return team_is(team, handle) ? share_resource_error(&team->engine, out_of_memory())
                                     : team_refusal(team, handle);
    }

    tutti_status_t status = describe(team, handle, call, request, starts);
    if (status != TUTTI_OK) {
        request_discard(request);
        return status;
    }
    if (request->prepared)
        request->prepared->holders++;
    request->nonblocking = true;
    request->passage.stream = call->stream;
    request->matched = false;
    request->shapes.count = 0;
    atomic_init(&request->slept_on, false);
    atomic_init(&request->status, TUTTI_OK);
    *made = request;
    return TUTTI_OK;
}

static tutti_status_t make_request(const tutti_team_t *handle, const tutti_call_t *call, bool start,
                                   tutti_request_t **request)
{
    if (!request)
        return no_request(start ? "tutti_post" : "tutti_request_create");
    *request = NULL;

    team_t *team = team_of(handle);
    if (!team || !call)
        return refuse_null(handle, call);

    tutti_status_t status = check_size(call);
    if (status != TUTTI_OK)
        return status;
    engine_lock(&team->engine);
    status = create_request(team, handle, call, start, request);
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
