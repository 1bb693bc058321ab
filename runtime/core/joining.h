/* What the ways into a team share. */
#pragma once

#include "team/team.h"

typedef struct {
    team_spec_t spec;
    join_options_t options;
} joining_t;

/* They point into the setup. */
join_options_t joining_options(const setup_t *setup, int64_t deadline);

/* Everything that can be refused without waiting for anybody. The caller releases the setup. */
tutti_status_t joining_begin(const tutti_config_t *given, joining_t *joining);
