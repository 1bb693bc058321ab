/* The process's teams, as the control thread finds them. An idle team costs it nothing: a message
 * finds its team by a hash, and only the teams that have something due get a tick. Everything here
 * needs the control lock. */
#pragma once

#include "health/control/peers.h"

extern uint64_t registry_visits; /* how often a team has been looked at */

void registry_add(peers_t *peers);
void registry_remove(peers_t *peers);

/* A team that is found gets the next tick. NULL if there is none. */
peers_t *registry_find(uint64_t team, int rank);
/* The first comes after NULL, and NULL after the last. */
peers_t *registry_next(const peers_t *peers);

/* From now on the team gets ticks, until one returns TUTTI_FOREVER for the time of the next. */
void registry_wake(peers_t *peers);
int64_t registry_tick(int64_t (*tick)(peers_t *peers, int64_t now), int64_t now);
