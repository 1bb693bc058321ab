/* When the flight recorders of the process's teams are written to files, for `tutti trace`.
 * Everything here needs the control lock. */
#pragma once

#include "health/failure.h"

typedef struct trace_file {
    const team_failure_t *failure;
    uint64_t job;
    char *folder;     /* or NULL */
    bool is_attached; /* the team is past being made, and not yet closing */

    LIST_ENTRY(trace_file) link;
    bool is_written;
    uint64_t records; /* by then, to tell whether the file is still up to date */
} trace_file_t;

void trace_files_add(trace_file_t *file);
void trace_files_remove(trace_file_t *file);

/* If this team has a folder, writes its recorder there, and those of the process's other teams. */
void trace_files_write(trace_file_t *file, const char *occasion);
