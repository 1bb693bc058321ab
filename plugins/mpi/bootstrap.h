/* Makes a team over a communicator's own collectives. They meet no receive of the
 * program's, and need no duplicate, which would run its attribute callbacks. */
#pragma once

#include "communicators.h"

typedef struct {
    tutti_team_t *team; /* on all ranks or on none */
    tutti_status_t status;
    bool is_to_report; /* on one rank, or on those that failed alone */
    char error[1024];
} bootstrap_result_t;

/* All three are collective. A rank that is not ready makes the others fail too. */
void bootstrap_team(communicator_t *communicator, bool is_ready, bootstrap_result_t *result);
int bootstrap_vote(const communicator_t *communicator, int *bits); /* their OR */
int bootstrap_gather(const communicator_t *communicator, const void *mine, void *all, size_t bytes);
