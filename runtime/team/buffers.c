/* Asks the bridge about a request's buffers, and sorts its errors into the caller's and the team's.
 */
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

tutti_status_t buffers_locate(team_t *team, const summary_t *summary, size_t src_bytes,
                              size_t dst_bytes, tutti_request_t *request)
{
    engine_t *engine = &team->engine;
    const collective_info_t *info = &collective_info[summary->collective];
    bool alone = info->src == LAYOUT_NONE || info->dst == LAYOUT_NONE;
    buffer_use_t buffers[] = {{request->src, src_bytes, alone ? "the buffer" : "src"},
                              {request->dst, dst_bytes, alone ? "the buffer" : "dst"}};
    tutti_kernel_fn kernel;
    tutti_status_t status =
        passage_locate(engine->bridge, summary->memory, buffers, &request->passage);

    if (status == TUTTI_OK && info->reduces)
        status = passage_kernel(engine->bridge, request->passage.station, summary->dtype,
                                summary->op, &kernel);
    return outcome(request, summary, status);
}

tutti_status_t buffers_follow_stream(tutti_request_t *request)
{
    return request->passage.station
               ? outcome(request, request_summary(request), passage_enter(&request->passage))
               : TUTTI_OK;
}

tutti_status_t buffers_locate_again(team_t *team, tutti_request_t *request)
{
    const summary_t *summary = request_summary(request);

    if (buffers_are_on_host(team, summary->memory, request))
        return TUTTI_OK;

    tutti_status_t status = buffers_locate(team, summary, request_src_bytes(request),
                                           request_dst_bytes(request), request);

    return status == TUTTI_OK ? buffers_follow_stream(request) : status;
}
