/* The addresses at which a team's ranks reach each other. A rank offers all that it has, first the
 * one by which it met the others. The control links then show which of them work. */
#pragma once

#include "health/health.h"
#include "team/bootstrap_group.h"

/* All zero in a team whose ranks share one network namespace. The teams that descend from a team
 * have the same. */
typedef struct {
    candidates_t candidates;
    address_t single; /* for a transport that takes only one; the ranks' are of one family */
} team_addresses_t;

/* Collective, once the ranks have linked up by `contacts`. Where each host was reached at one
 * address, the others are dropped, in `contacts` too: a refusal there is then a death, and silence
 * a cut, with no second address to wait for. */
tutti_status_t addresses_settle(const bootstrap_group_t *group, health_t *health,
                                contact_t *contacts, team_addresses_t *addresses);
