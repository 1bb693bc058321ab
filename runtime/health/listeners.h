/* Where the control thread is called: its doors, and the socket for `tutti trace --pid`. */
#pragma once

#include "health/connection.h"

enum { NEAR_DOOR, FAR_DOOR, DOORS, VISITORS = DOORS, LISTENERS };

typedef struct {
    door_t *doors[DOORS];
    int visitors;
    int spare; /* a descriptor that is given up to tell a caller that there are no others */
    int64_t paused_until; /* a listener stays readable while nothing can be accepted */
} listeners_t;

/* Opens no door. listeners_close follows whatever it returns. */
tutti_status_t listeners_open(listeners_t *listeners);
tutti_status_t listeners_add_door(listeners_t *listeners, int which, const secret_t *secret,
                                  address_t *address);
/* A child only closes its copies: shutting a socket down would end it for the parent too. */
void listeners_close(listeners_t *listeners, bool in_child);

/* -1 where there is nothing to poll. */
int listeners_descriptor(const listeners_t *listeners, int which, int64_t now);
/* Once that polls readable: a caller's connection, or NULL. */
connection_t *listeners_accept(listeners_t *listeners, int which, int64_t now);
