/* Host memory that a team's ranks map from each other. */
#pragma once

#include "team/team.h"

tutti_status_t memory_allocate(const tutti_mc_t *mc, size_t bytes, void **memory);
/* The first ignores what is not such memory. The second refuses it, and what a request uses. */
void memory_release(void *memory);
tutti_status_t memory_release_if_idle(void *memory);

/* Whether this process has any. */
bool memory_is_held(void);

/* Has the team's large calls find out, from now on, whether all their buffers are such memory. All
 * ranks do this at the same point among their calls. */
tutti_status_t memory_start_voting(tutti_team_t *handle);
