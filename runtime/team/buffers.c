/* Classifies a request's buffers, and sorts the errors into the caller's and the team's. */
#include "team/buffers.h"

#include "base/types.h"

static tutti_status_t outcome(const tutti_request_t *request, const summary_t *summary,
                              tutti_status_t status)
{
    const team_info_t *team = request->engine->team;

    if (status == TUTTI_ERR_INVALID || status == TUTTI_ERR_UNSUPPORTED)
        return tutti_fail(status, "%s on team \"%s\", rank %d: %s",
                          collective_info[summary->collective].name, team->name, team->rank,
                          tutti_last_error());
    return status == TUTTI_OK ? status : engine_fail(request->engine, status);
}

tutti_status_t buffers_classify(team_t *team, const summary_t *summary, size_t src_bytes,
                                size_t dst_bytes, tutti_request_t *request)
{
    device_contexts_t *contexts = &team->engine.interpreter.memory->contexts;
    const tutti_collective_info_t *info = &collective_info[summary->collective];
    bool alone = info->src == TUTTI_LAYOUT_NONE || info->dst == TUTTI_LAYOUT_NONE;
    buffer_range_t buffers[] = {{request->src, src_bytes, alone ? "the buffer" : "src"},
                                {request->dst, dst_bytes, alone ? "the buffer" : "dst"}};
    buffer_attributes_t *attributes = &request->attributes;
    bool seeks = summary->memory == TUTTI_MEMORY_AUTO && !was_just_driverless(team, request);
    tutti_status_t status = attributes_classify(attributes, contexts, summary->memory,
                                                seeks ? loaded_drivers() : 0, buffers);

    if (status == TUTTI_OK && info->reduces)
        status = device_find_kernel(attributes->device ?: &contexts->host, summary->dtype,
                                    summary->op, &attributes->kernel);
    return outcome(request, summary, status);
}

tutti_status_t buffers_follow_stream(tutti_request_t *request)
{
    return request->attributes.device ? outcome(request, request_summary(request),
                                                attributes_mark_stream(&request->attributes))
                                      : TUTTI_OK;
}
