/* What the harness's files share, and tests do not see. */
#pragma once

#include <sys/types.h>

#include "harness.h"

typedef struct {
    pid_t pid;    /* 0 once it has ended */
    int out, err; /* files in memory, so that a child never blocks on its output */
    bool may_fail;
} child_t;

/* Forks, and is true in the child. */
bool child_start(child_t *child, const char *input);

/* Waits for all, but only briefly once one has failed. False if any had to be killed. */
bool children_finish(child_t *children, outcome_t *outcomes, int count, double deadline);

void outcome_show(const char *who, outcome_t outcome);
void environment_apply(const char *const *environment);

/* In a forked child: from here on a failure or a crash ends the process, not CMocka's test. */
void suite_leave(void);

char *read_descriptor(int descriptor);
void scratch_release(void);
void hosts_release(void);
