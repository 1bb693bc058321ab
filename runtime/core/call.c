/* The blocking call by descriptor, which every other blocking call makes. */
#include "core/ordered.h"
#include "engine/wait.h"
#include "team/requests.h"

tutti_status_t tutti_call(tutti_team_t *team, const tutti_call_t *call)
{
    team_t *found = team_of(team);
    tutti_request_t request;
    tutti_status_t status;

    if (!found || !call_is_descriptor(call))
        return call_refusal(team, call);

    engine_lock(&found->engine);
    if (__builtin_expect(found->proxy != NULL, 0) && team_is_usable(found, team))
        return ordered_call(found, team, call);
    status = team_is_usable(found, team) ? request_describe(found, team, call, &request, true)
                                         : team_refusal(found, team);
    if (status == TUTTI_OK)
        engine_submit(&found->engine, &request);
    engine_unlock(&found->engine);
    if (status != TUTTI_OK)
        return status;
    if (!request_ended(&request))
        wait_for(&request);
    return request_result(&request);
}
