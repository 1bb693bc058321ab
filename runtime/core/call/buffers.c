/* Asks the bridge about a request's buffers, and sorts its errors into the caller's and the team's.
 */
#include "core/call/buffers.h"

#include "base/vocabulary.h"

tutti_status_t buffers_locate(tutti_team_t *team, const summary_t *summary, size_t src_bytes,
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
    if (status == TUTTI_ERR_INVALID || status == TUTTI_ERR_UNSUPPORTED)
        return tutti_fail(status, "%s on team \"%s\", rank %d: %s", info->name, engine->params.name,
                          engine->params.rank, tutti_last_error());
    return status == TUTTI_OK ? status : engine_fail(engine, status);
}

tutti_status_t buffers_follow_stream(tutti_request_t *request)
{
    tutti_status_t status = request->passage.station ? passage_enter(&request->passage) : TUTTI_OK;

    return status == TUTTI_OK ? status : engine_fail(request->engine, status);
}

tutti_status_t buffers_locate_again(tutti_team_t *team, tutti_request_t *request)
{
    const prepared_t *prepared = request->prepared;
    const summary_t *summary = prepared ? &prepared->summary : &request->message;

    if (buffers_are_on_host(team, summary->memory, request))
        return TUTTI_OK;

    size_t bytes = summary->count * dtype_info[summary->dtype].bytes;
    size_t sent = summary->collective == TUTTI_SEND ? bytes : 0;
    tutti_status_t status = buffers_locate(team, summary, prepared ? prepared->src_bytes : sent,
                                           prepared ? prepared->dst_bytes : bytes - sent, request);

    return status == TUTTI_OK ? buffers_follow_stream(request) : status;
}
