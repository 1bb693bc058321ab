/* Calls on a stream-ordered team. Both are called under the lock of a usable one, and give it up.
 */
#pragma once

#include "team/team.h"

tutti_status_t ordered_make_request(team_t *team, const tutti_team_t *handle,
                                    const tutti_call_t *call, bool starts, tutti_request_t **made);

/* The blocking form, which waits only if the call is on no stream. */
tutti_status_t ordered_call(team_t *team, const tutti_team_t *handle, const tutti_call_t *call);
