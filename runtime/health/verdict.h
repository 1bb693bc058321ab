/* The pieces of a verdict's text. */
#pragma once

#include "health/ward.h"

enum { MOST_GROUPS = 6 };

/* Names the stalled call, if any, and the team. */
verdict_t text_begin(const health_t *health, const stall_t *stall, tutti_status_t status);
void text_add(verdict_t *verdict, const char *format, ...) __attribute__((format(printf, 2, 3)));
void text_add_process(verdict_t *verdict, const health_t *health, int rank);

/* Ranks that have something in common. One rank is named with its process. */
typedef struct {
    const health_t *health;
    bool *members;
    int count, first;
} group_t;

group_t group_make(const health_t *health);
void group_add(group_t *group, int rank);
/* Names the group, and frees it. */
void text_add_group(verdict_t *verdict, group_t *group, bool with_process);
