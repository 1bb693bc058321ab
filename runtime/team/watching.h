/* Sets up a new team's health. */
#pragma once

#include "team/agreement.h"
#include "team/team.h"

/* Whatever comes of it, `*health` is to be closed. */
tutti_status_t watching_begin(const council_t *council, const team_recipe_t *recipe,
                              health_t **health);
