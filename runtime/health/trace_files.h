/* When the flight recorders of the process's teams are written to files, for `tutti trace`. */
#pragma once

#include "health/failure.h"

typedef struct trace_file {
    const team_failure_t *failure;
    uint64_t job;
    char *folder;     /* or NULL */
    bool is_attached; /* the team is past being made, and not yet closing */
    bool
        traces_exit; /* every rank of the team had room: each leaves a file even if all goes well */

    LIST_ENTRY(trace_file) link;
    bool is_written;
    uint64_t records; /* by then, to tell whether the file is still up to date */
} trace_file_t;

/* ---- Without the control lock ---- */

/* A copy for `folder`. No chdir moves it, or parts it from that of the teams before. NULL for NULL,
 * or if memory has run out. */
char *trace_files_folder(const char *given);

/* Only so many of a process's teams have `traces_exit`, or a long job would fill the disk. */
bool trace_files_have_room(void);

void trace_files_write_at_exit(void);

/* ---- Under it ---- */

void trace_files_add(trace_file_t *file);
void trace_files_remove(trace_file_t *file);

/* If this team has a folder, writes its recorder there, and those of the process's other teams. */
void trace_files_write(trace_file_t *file, const char *occasion);

/* As the team is destroyed, or the process exits. */
void trace_files_write_last(trace_file_t *file);
