/* Draws the conclusions from this rank's queries: a verdict, a warning, or an answer for a caller.
 * Everything here needs the control lock. */
#pragma once

#include "health/monitor.h"
#include "health/trace_files.h"

typedef struct {
    status_query_t *query;
    monitor_t *monitor;
    trace_file_t *trace_file;
    int64_t timeout; /* that a query FOR_TIMEOUT is about */
    LIST_HEAD(, diagnosis_request) requests;
} diagnosis_t;

/* As health_diagnose. It gives up the lock while it waits. */
void diagnosis_await(diagnosis_t *diagnosis, const stall_t *stall, char *text, size_t bytes);
/* Returns when it is next due. */
int64_t diagnosis_tick(diagnosis_t *diagnosis, int64_t now);
