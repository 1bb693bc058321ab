/* The ways into a team, for the ranks of a sweep. */
#pragma once

#include <stdatomic.h>

#include "harness/harness.h"

typedef enum { BY_NAME, BY_PORT, BY_DERIVED_PORT, BY_ID, BY_CALLBACK, BY_PMI, WAYS } way_t;

extern const char *const way_names[WAYS];

enum { SWEEP_RANKS_MAX = 72 };

/* Shared by the ranks. */
typedef struct {
    way_t way;
    const char *host; /* rank 0's */
    int size, port;
    tutti_id_t id;
    char value[256]; /* PMI's */
    atomic_int arrivals;
    char gathered[SWEEP_RANKS_MAX * 8192];
} entrance_t;

/* Before the ranks start. Gives a descriptor that keeps their port, to be closed after them. */
int entrance_open(entrance_t *entrance, way_t way, int size);

/* On each rank: all that comes before the call, and then the call. */
void entrance_prepare(entrance_t *entrance, int rank);
tutti_status_t entrance_join(entrance_t *entrance, int rank, tutti_team_t **team);
