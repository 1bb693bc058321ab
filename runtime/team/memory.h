/* Host memory that a team's ranks map from each other. */
#pragma once

#include "team/team.h"

/* Whether this process has any from tutti_mem_alloc. */
bool memory_is_held(void);

/* Has the team's large calls find out, from now on, whether all their buffers are such memory. All
 * ranks do this at the same point among their calls. */
tutti_status_t memory_start_voting(tutti_team_t *handle);
