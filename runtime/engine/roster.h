/* The process's engines, closed ones too, so that a wait on one team can drive all the others. */
#pragma once

#include "engine/engine.h"

void roster_enrol(engine_t *engine);

/* The list only grows, at its head, so that it can be walked by `next_enrolled` with no lock. */
engine_t *roster_first(void);

/* Adds to an engine's count of unattended requests, and to the process's. */
void roster_count_unattended(engine_t *engine, int change);
int roster_unattended(void);
