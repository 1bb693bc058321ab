/* One rank's choice of the members of a shrink, and its words where it cannot go on. Everything
 * here needs the control lock. */
#pragma once

#include "health/shrink/view.h"

typedef enum {
    MEMBERS_PENDING,
    MEMBERS_CHOSEN,
    MEMBERS_NO_MAJORITY,
    MEMBERS_NO_MEMORY
} members_result_t;

/* Once every rank that this one reaches has told its links: sets this rank's SET_MEMBERS. `inputs`
 * is a hash, from 0, which saves choosing anew from the same. */
members_result_t members_choose(shrink_view_t *view, uint64_t *inputs);

/* These set the thread's error. */
tutti_status_t members_refuse(shrink_view_t *view, const char *reason);
tutti_status_t members_blame(const shrink_view_t *view, tutti_status_t status);

/* The lowest rank that this one reaches and that is stopped or has not called, or -1. */
int members_first_absent(const shrink_view_t *view);
