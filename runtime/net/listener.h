/* A door admits the connections that first present a secret. It never waits for a caller, parses
 * nothing of a stranger's, and holds at most DOOR_CALLERS who have yet to present it. */
#pragma once

#include "net/socket.h"

enum { DOOR_LISTENERS = 2, DOOR_CALLERS = 64 };

typedef struct {
    unsigned char bytes[16];
} secret_t;

tutti_status_t secret_create(secret_t *secret);
secret_t secret_from_text(const char *token, const char *job); /* either may be NULL */

typedef struct door door_t;

/* Takes over the listeners, even if it fails; one that is negative is left out. */
tutti_status_t door_open(const secret_t *secret, const int *listeners, int count, door_t **result);
void door_close(door_t *door);   /* may be NULL */
void door_abandon(door_t *door); /* the same in a forked child, whose parent keeps the door */

/* A door on listeners that stay the caller's. Those who had yet to be admitted knock again. */
tutti_status_t door_borrow(const secret_t *secret, const int *listeners, int count,
                           door_t **result);
void door_return(door_t *door); /* may be NULL */

/* Polls readable when door_admit has work. */
int door_descriptor(const door_t *door);

/* Does a bounded amount of work, and gives an admitted connection or -1. */
tutti_status_t door_admit(door_t *door, int *fd);

/* How many callers spoke this protocol, but had another secret. */
int door_refusals(const door_t *door);

/* Connects and presents the secret. A failure is -1 with errno: EKEYREJECTED for another secret,
 * EPROTO for an answer that is not a door's, and ECONNRESET if the door dropped the caller, as a
 * crowded one may: then knock again. */
int door_knock(const address_t *address, const secret_t *secret, int64_t deadline);

/* The same in steps, on a connected socket: the answer is there once it polls readable. */
bool door_present(int fd, const secret_t *secret, int64_t deadline);
bool door_read_answer(int fd, int64_t deadline);

/* The door's own part, for one accepted caller, where there is no memory for a door. */
bool door_hear_knock(int fd, const secret_t *secret, int64_t deadline);
