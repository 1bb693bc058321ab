/* Calls by descriptor: blocking, non-blocking and persistent. Every call comes through here. */
#include "core/call/call.h"

#include "base/clock.h"
#include "core/call/buffers.h"
#include "core/call/prepare.h"
#include "engine/wait.h"

enum { SPARE_REQUESTS = 256 };

/* A later release's descriptor is welcome while it asks for nothing new. When the struct grows, one
 * that ends with `context` must still be taken, and padded with zeros. */
static tutti_status_t check_size(const tutti_call_t *call)
{
    enum { LARGEST_PLAUSIBLE = 4096 };

    if (call->size < sizeof *call || call->size > LARGEST_PLAUSIBLE)
        return tutti_fail(TUTTI_ERR_INVALID, "the call's `size` is %zu, not sizeof(tutti_call_t)",
                          call->size);
    for (size_t i = sizeof *call; i < call->size; i++)
        if (((const char *)call)[i] != 0)
            return tutti_fail(TUTTI_ERR_UNSUPPORTED, "the call sets a field that Tutti %s lacks",
                              tutti_version());
    return TUTTI_OK;
}

static tutti_status_t refuse_null(const tutti_call_t *call)
{
    const char *name = call ? tutti_collective_name(call->collective) : NULL;

    return call ? team_missing(name ? name : "a call")
                : tutti_fail(TUTTI_ERR_INVALID, "the call is NULL");
}

static int64_t duration_of(double seconds)
{
    return seconds < (double)TUTTI_FOREVER / 2 / SECOND ? (int64_t)(seconds * SECOND)
                                                        : TUTTI_FOREVER;
}

static tutti_status_t set_timeout(tutti_request_t *request, double seconds)
{
    if (!(seconds > 0))
        return tutti_fail(TUTTI_ERR_INVALID, "the call has a timeout of %g seconds", seconds);
    request->timeout = duration_of(seconds);
    return TUTTI_OK;
}

__attribute__((noinline)) static tutti_status_t check_and_prepare(tutti_team_t *team,
                                                                  const tutti_call_t *call,
                                                                  tutti_request_t *request,
                                                                  bool starts)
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
    return status == TUTTI_OK && starts ? buffers_follow_stream(request) : status;
}

/* Under the lock: fills in what the engine wants of a request's maker. */
__attribute__((always_inline)) static inline tutti_status_t
describe(tutti_team_t *team, const tutti_call_t *call, tutti_request_t *request, bool starts)
{
    engine_t *engine = &team->engine;

    if (!engine_is_usable(engine))
        return engine_refusal(engine);
    request->engine = engine;
    request->generation = engine->generation;
    request->src = call->src;
    request->dst = call->dst;
    request->timeout = engine->params.timeout;
    request->callback = call->callback;
    request->context = call->context;
    request->unattended = false;
    if (call->timeout != 0 && set_timeout(request, call->timeout) != TUTTI_OK)
        return TUTTI_ERR_INVALID;
    request->prepared =
        buffers_are_on_host(team, call->memory, request) ? prepared_before(team, call) : NULL;
    return request->prepared ? TUTTI_OK : check_and_prepare(team, call, request, starts);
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

tutti_status_t tutti_call(tutti_team_t *team, const tutti_call_t *call)
{
    tutti_request_t request;
    tutti_status_t status;

    if (!team || !call)
        return refuse_null(call);
    if (call->size != sizeof *call && (status = check_size(call)) != TUTTI_OK)
        return status;

    engine_lock(&team->engine);
    status = describe(team, call, &request, true);
    if (status == TUTTI_OK)
        engine_submit(&team->engine, &request);
    engine_unlock(&team->engine);
    if (status != TUTTI_OK)
        return status;
    if (!request_ended(&request))
        wait_for(&request);
    return result_of(&request);
}

tutti_status_t call_swap(tutti_team_t *team, uint64_t tag, size_t bytes, const void *src, int to,
                         void *dst, int from)
{
    engine_t *engine = &team->engine;
    tutti_request_t recv = {.engine = engine,
                            .dst = dst,
                            .timeout = engine->params.timeout,
                            .generation = engine->generation,
                            .tick = recorder_tick(),
                            .message = {TUTTI_RECV, TUTTI_UINT8, .root = from, bytes, tag}};
    tutti_request_t send = {.engine = engine,
                            .src = src,
                            .timeout = engine->params.timeout,
                            .generation = engine->generation,
                            .tick = recorder_tick(),
                            .message = {TUTTI_SEND, TUTTI_UINT8, .root = to, bytes, tag}};

    engine_lock(engine);
    tutti_status_t status = engine_is_usable(engine) ? TUTTI_OK : engine_refusal(engine);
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
    tutti_status_t status = team_lock_open(team, __func__);

    if (status != TUTTI_OK)
        return status;

    tutti_request_t fence = {.engine = &team->engine, .generation = team->engine.generation};
    engine_fence(&team->engine, &fence);
    engine_unlock(&team->engine);
    deputy_begin();
    wait_for(&fence);
    deputy_end();
    return result_of(&fence);
}

/* ---- Requests ---- */

static tutti_status_t no_request(const char *function)
{
    return tutti_fail(TUTTI_ERR_INVALID, "%s: the request is NULL", function);
}

/* Under the lock. */
static tutti_status_t create_request(tutti_team_t *team, const tutti_call_t *call, bool starts,
                                     tutti_request_t **made)
{
    tutti_request_t *request = team->spare_requests;

    if (request) {
        team->spare_requests = request->next;
        team->spare_count--;
    } else if (!(request = calloc(1, sizeof *request))) {
        return out_of_memory();
    }

    tutti_status_t status = describe(team, call, request, starts);
    if (status != TUTTI_OK) {
        request_discard(request);
        return status;
    }
    if (request->prepared)
        request->prepared->holders++;
    request->unattended = true;
    request->passage.stream = call->stream;
    request->posted = false;
    request->shapes.count = 0;
    atomic_init(&request->slept_on, false);
    atomic_init(&request->status, TUTTI_OK);
    *made = request;
    return TUTTI_OK;
}

static tutti_status_t make_request(tutti_team_t *team, const tutti_call_t *call, bool start,
                                   tutti_request_t **request)
{
    if (!request)
        return no_request(start ? "tutti_post" : "tutti_request_create");
    *request = NULL;
    if (!team || !call)
        return refuse_null(call);

    tutti_status_t status = check_size(call);
    if (status != TUTTI_OK)
        return status;
    engine_lock(&team->engine);
    status = create_request(team, call, start, request);
    if (status == TUTTI_OK && start)
        engine_submit(&team->engine, *request);
    engine_unlock(&team->engine);
    if (start)
        server_summon();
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

static tutti_status_t submit_again(engine_t *engine, tutti_request_t *request)
{
    tutti_status_t status = buffers_locate_again((tutti_team_t *)engine, request);

    if (status != TUTTI_OK)
        return status;
    if (request->shapes.count > 0)
        recorder_keep_shapes(engine->recorder, !request->prepared, &request->shapes);
    atomic_store_explicit(&request->slept_on, false, memory_order_relaxed);
    engine_submit(engine, request);
    return TUTTI_OK;
}

tutti_status_t tutti_request_start(tutti_request_t *request)
{
    if (!request)
        return no_request(__func__);

    engine_t *engine = request->engine;
    tutti_status_t status = TUTTI_OK;

    engine_lock(engine);
    if (engine->generation != request->generation)
        status = tutti_fail(TUTTI_ERR_STATE, "the request's team has been destroyed or finalized");
    else if (!engine_is_usable(engine))
        status = engine_refusal(engine);
    else if (!request_ended(request))
        status = tutti_fail(TUTTI_ERR_STATE, "the request is running already; wait for it first");
    else
        status = submit_again(engine, request);
    engine_unlock(engine);
    server_summon();
    return status;
}

/* With no patience, it looks once. */
static tutti_status_t await(tutti_request_t *request, int64_t patience)
{
    if (request_ended(request))
        return result_of(request);
    if (request->engine->inherited)
        return engine_refusal(request->engine);
    if (patience == 0) {
        wait_poll(request);
    } else {
        deputy_begin();
        wait_at_most(request, patience);
        deputy_end();
    }
    return request_ended(request) ? result_of(request) : TUTTI_IN_PROGRESS;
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
    tutti_status_t status = check_wait(__func__, request, seconds);

    return status == TUTTI_OK ? await(request, duration_of(seconds)) : status;
}

tutti_status_t tutti_request_run(tutti_request_t *request, double seconds)
{
    tutti_status_t status = check_wait(__func__, request, seconds);

    if (status != TUTTI_OK)
        return status;
    deputy_begin();
    status = tutti_request_start(request);
    if (status == TUTTI_OK)
        status = await(request, duration_of(seconds));
    deputy_end();
    return status;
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
    if (request->prepared || request->message.collective != TUTTI_RECV)
        return tutti_fail(TUTTI_ERR_INVALID, "the request is not a recv");
    if (request->status != TUTTI_OK || !request->posted)
        return tutti_fail(TUTTI_ERR_STATE, "the recv has not taken a message");
    if (peer)
        *peer = request->transfer.peer;
    if (count)
        *count =
            (request->done + request->transfer.received) / dtype_info[request->message.dtype].bytes;
    return TUTTI_OK;
}

tutti_status_t tutti_request_free(tutti_request_t *request)
{
    if (!request)
        return TUTTI_OK;
    if (!request_ended(request))
        return tutti_fail(TUTTI_ERR_STATE, "the request is still running; wait for it first");

    tutti_team_t *team = (tutti_team_t *)request->engine;

    engine_lock(&team->engine);
    if (request->prepared)
        prepared_release(request->prepared);
    if (team->engine.open && team->spare_count < SPARE_REQUESTS) {
        request->next = team->spare_requests;
        team->spare_requests = request;
        team->spare_count++;
    } else {
        request_discard(request);
    }
    engine_unlock(&team->engine);
    return TUTTI_OK;
}
