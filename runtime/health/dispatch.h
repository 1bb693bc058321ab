/* A team's health is its parts, each of which knows only those before it here. This header is for
 * the two files that have to know them all: health.c takes calls, and dispatch.c takes events. */
#pragma once

#include "health/diagnosis.h"
#include "health/shrink/view.h"

struct health {
    peers_t peers; /* first, since the registry finds that */
    shrink_view_t view;
    own_status_t own;
    team_failure_t failure;
    trace_file_t trace_file;
    leaving_t leaving;
    status_query_t query;
    monitor_t monitor;
    diagnosis_t diagnosis;

    int unreached;     /* a neighbour whose link has failed to open, or -1, */
    dial_text_t tried; /* and why */

    failure_fn on_failure;
    void *context;
    bool is_linked, was_attached;
    bool skips_comparison; /* of the numbers of calls, at its close */
};

extern const control_handlers_t dispatch_handlers;
