/* Sets up a new team's health. */
#pragma once

#include "team/bootstrap_group.h"
#include "team/team.h"

/* Whatever comes of it, `*health` is to be closed. */
tutti_status_t health_setup(const bootstrap_group_t *group, const team_spec_t *spec,
                            health_t **health);
