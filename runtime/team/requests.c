/* The checks of a call that the cache does not know, where a request's buffers are each time that
 * it starts, and the team's spare requests. */
#include "team/requests.h"

#include "base/abi.h"

enum { SPARE_REQUESTS = 256 };

tutti_status_t call_refusal(const tutti_team_t *handle, const tutti_call_t *call)
{
    if (!call)
        return tutti_fail(TUTTI_ERR_INVALID, "the call is NULL");
    if (!team_of(handle))
        return team_missing(handle, tutti_collective_name(call->collective) ?: "a call");
    return abi_check_size("tutti_call_t", call->size, sizeof *call);
}

tutti_status_t request_set_timeout(tutti_request_t *request, double seconds)
{
    if (!(seconds > 0))
        return tutti_fail(TUTTI_ERR_INVALID, "the call has a timeout of %g seconds", seconds);
    request->timeout = duration_of(seconds);
    return TUTTI_OK;
}

static tutti_status_t find_kernel(const device_context_t *device, const summary_t *summary,
                                  tutti_kernel_fn *kernel)
{
    if (summary->op != USER_OP)
        return device_find_kernel(device, summary->dtype, summary->op, kernel);
    *kernel = user_fold_kernel;
    return device->attached ? tutti_fail(TUTTI_ERR_UNSUPPORTED,
                                         "a user's op runs on the host, and the call has %s memory",
                                         memory_info[device->mc->memory].name)
                            : TUTTI_OK;
}

/* After buffers_are_on_host, fills in the request's attributes. */
static tutti_status_t buffers_classify(team_t *team, const summary_t *summary, size_t src_bytes,
                                       size_t dst_bytes, tutti_request_t *request)
{
    device_contexts_t *contexts = &team->engine.interpreter.memory->contexts;
    const tutti_collective_info_t *info = &collective_info[summary->collective];
    buffer_range_t buffers[] = {{request->src, src_bytes, request_buffer_name(summary, "src")},
                                {request->dst, dst_bytes, request_buffer_name(summary, "dst")}};
    buffer_attributes_t *attributes = &request->attributes;
    bool seeks = summary->memory == TUTTI_MEMORY_AUTO && !was_just_driverless(team, request);

    /* Messages pass here on every call, and one that has no device needs no other attribute. */
    if (info->point_to_point && !seeks && summary->memory <= TUTTI_MEMORY_HOST)
        return TUTTI_OK;

    tutti_status_t status = attributes_classify(attributes, contexts, summary->memory,
                                                seeks ? loaded_drivers() : 0, buffers);

    if (status == TUTTI_OK && info->reduces)
        status = find_kernel(attributes->device ?: &contexts->host, summary, &attributes->kernel);
    return engine_sort_error(request->engine, summary, status);
}

/* The last step before engine_submit. */
static tutti_status_t buffers_follow_stream(tutti_request_t *request)
{
    return request->attributes.device
               ? engine_sort_error(request->engine, request_summary(request),
                                   attributes_mark_stream(&request->attributes))
               : TUTTI_OK;
}

/* A call that cannot start for lack of something would leave the peers waiting. */
static tutti_status_t share_resource_error(engine_t *engine, tutti_status_t status)
{
    bool lacks = status == TUTTI_ERR_NO_MEMORY || status == TUTTI_ERR_SYSTEM;

    return lacks && engine_is_usable(engine) ? engine_fail(engine, status) : status;
}

tutti_status_t request_check_and_prepare(team_t *team, const tutti_call_t *call,
                                         tutti_request_t *request, bool starts)
{
    arguments_t arguments;
    tutti_status_t status = arguments_check(&team->info, call, &arguments);

    request->attributes.stream = call->stream;
    if (status == TUTTI_OK)
        status = buffers_classify(team, &arguments.summary, arguments.footprint.src_bytes,
                                  arguments.footprint.dst_bytes, request);
    if (status == TUTTI_OK && collective_info[call->collective].point_to_point) {
        request->kind =
            tutti_is_send(&collective_info[call->collective]) ? REQUEST_SEND : REQUEST_RECV;
        request->message.summary = arguments.summary;
        request->message.matched = false;
    } else if (status == TUTTI_OK) {
        status = prepare(team, &arguments, &request->attributes, &request->collective.prepared);
    }
    user_op_release(arguments.user_op);
    return status == TUTTI_OK && starts ? buffers_follow_stream(request)
                                        : share_resource_error(&team->engine, status);
}

tutti_status_t request_classify_again(team_t *team, tutti_request_t *request)
{
    const summary_t *summary = request_summary(request);
    bool collective = request_is_collective(request);

    if (buffers_are_on_host(team, summary->memory, request) &&
        (!collective || request->collective.prepared->program.memory.type == 0))
        return TUTTI_OK;
    TRY(buffers_classify(team, summary, request_src_bytes(request), request_dst_bytes(request),
                         request));
    if (collective)
        TRY(share_resource_error(&team->engine, prepare_again(team, &request->attributes,
                                                              &request->collective.prepared)));
    return buffers_follow_stream(request);
}

tutti_status_t request_create(team_t *team, const tutti_team_t *handle, const tutti_call_t *call,
                              bool starts, tutti_request_t **made)
{
    tutti_request_t *request = team->spare_requests;

    if (request) {
        team->spare_requests = request->next;
        team->spare_count--;
    } else if (!(request = calloc(1, sizeof *request))) {
        return share_resource_error(&team->engine, out_of_memory());
    }

    tutti_status_t status = request_describe(team, handle, call, request, starts);
    if (status != TUTTI_OK) {
        request_discard(request);
        return status;
    }
    if (request_is_collective(request))
        request->collective.prepared->holders++;
    request->nonblocking = true;
    request->is_pending = false;
    request->attributes.stream = call->stream;
    request->shapes.count = 0;
    request->site = NULL;
    atomic_init(&request->slept_on, false);
    atomic_init(&request->status, TUTTI_OK);
    *made = request;
    return TUTTI_OK;
}

void request_destroy(team_t *team, tutti_request_t *request)
{
    if (request_is_collective(request))
        prepared_release(request->collective.prepared);
    if (team->engine.open && team->spare_count < SPARE_REQUESTS) {
        request->next = team->spare_requests;
        team->spare_requests = request;
        team->spare_count++;
    } else {
        request_discard(request);
    }
}
