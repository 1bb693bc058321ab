/* Which communicators get a team, and when. Making one takes a hundred times as long as
 * MPI_Comm_dup, so only the first few get theirs at once, and the others when they prove busy. */
#pragma once

#include "communicators.h"

typedef enum { AT_CREATION, AT_CALL } occasion_t;

/* Both are collective. On all ranks or on none, the communicator then has a team. */
int teams_make_for_world(communicator_t *world);
int teams_consider(communicator_t *communicator, occasion_t occasion);

/* Gives the team the name that the program has set by now. */
void teams_describe(communicator_t *communicator, handle_t comm);

/* A call of the plugin's own, under the name that a mismatch is to show. */
tutti_status_t teams_call_uncounted(communicator_t *communicator, const char *name,
                                    const tutti_call_t *call);

/* Gives a failure that the program has not heard of yet. */
tutti_status_t teams_destroy(communicator_t *communicator);
int teams_close_world(communicator_t *world); /* raises such a one */
