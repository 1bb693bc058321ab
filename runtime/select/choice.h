/* A candidate that serves calls, with what selection has found out about its plans. */
#pragma once

#include "plan/plan.h"

typedef struct {
    tutti_candidate_t candidate;
    const char *cl;
    plan_outline_t outline;
    uint64_t fingerprint; /* of all ranks' plans, where this rank has proved them; else 0 */
} choice_t;
