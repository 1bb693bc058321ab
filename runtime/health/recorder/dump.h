/* Writes a flight recorder to a file, for `tutti trace`. */
#pragma once

#include <jansson.h>

#include "health/recorder/recorder.h"

/* One rank of one team. */
typedef struct {
    recorder_t *recorder;
    const char *name;
    uint64_t team; /* random, and the same on all its ranks */
    uint64_t job;  /* the `team` of the world, or else of the team that it descends from */
    int rank, size;
    uint64_t process; /* random, and the same in all of a process's teams */
    int pid;
    const char *host;
    int awaited;           /* the peer that it was last seen waiting for, or -1 */
    tutti_status_t status; /* of the team */
    const char *error;     /* NULL while it has not failed */
    const char *occasion;  /* "failure", "stall", "request" or "exit" */
} dump_subject_t;

/* Makes the folder if need be, and replaces this rank's earlier file for the team at one stroke. */
tutti_status_t dump_write(const char *folder, const dump_subject_t *subject);

/* Any bytes as a JSON string: in text that is not UTF-8, those above 127 are spelled "\xff".
 * NULL gives null. */
json_t *dump_text(const char *text);
