/* An agreement among a team's ranks that holds while some of them die. */
#pragma once

#include "team/team.h"

/* Succeeds on all that are left or on none, and only if `status` is TUTTI_OK on each. Otherwise it
 * gives the first rank's error. Ranks that shrink the team instead make it fail. */
tutti_status_t recovery_agree(tutti_team_t *team, tutti_status_t status, int64_t deadline);
