/* Makes a stream-ordered team's requests, and hands them to its proxy. */
#include "core/ordered.h"

#include "team/requests.h"

/* The engine gets a call on host memory, on every rank alike. Only an error gives up the lock. */
static tutti_status_t create(team_t *team, const tutti_team_t *handle, const tutti_call_t *call,
                             tutti_request_t **made)
{
    tutti_call_t on_host = *call;

    if (tutti_memory_name(call->memory))
        on_host.memory = TUTTI_MEMORY_HOST;

    tutti_status_t status = request_create(team, handle, &on_host, false, made);
    if (status == TUTTI_OK)
        (*made)->declared = call->memory;
    else
        engine_unlock(&team->engine);
    return status;
}

tutti_status_t ordered_make_request(team_t *team, const tutti_team_t *handle,
                                    const tutti_call_t *call, bool starts, tutti_request_t **made)
{
    TRY(create(team, handle, call, made));

    tutti_status_t status =
        starts ? proxy_start(team->proxy, made, 1, false) : proxy_check(team->proxy, *made);
    if (status != TUTTI_OK) {
        tutti_request_free(*made);
        *made = NULL;
    }
    return status;
}

tutti_status_t ordered_call(team_t *team, const tutti_team_t *handle, const tutti_call_t *call)
{
    tutti_request_t *request;

    TRY(create(team, handle, call, &request));

    tutti_status_t status = proxy_start(team->proxy, &request, 1, true);
    if (status == TUTTI_OK)
        status = tutti_request_wait(request);
    tutti_request_free(request);
    return status;
}
