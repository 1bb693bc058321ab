/* A listener has a few listening sockets, and gives only streams that have passed their handshake.
 * It is empty when all zero, and holds at most LISTENER_PENDING handshakes. A new connection
 * displaces the oldest, so strangers can neither fill it nor keep anybody out. But up to
 * LISTENER_PROTECTED clients whose hello has shown the key stay for a while, so that some of any
 * crowd get through. */
#pragma once

#include "net/stream.h"

enum { LISTENER_SOCKETS = 80, LISTENER_PENDING = 64, LISTENER_PROTECTED = 48 };

typedef struct {
    stream_t stream;
    int64_t arrived_at, protected_until;
} pending_t;

typedef struct {
    int socket_count, sockets[LISTENER_SOCKETS];
    const auth_t *auths[LISTENER_SOCKETS];
    bool started;
    int descriptor;     /* once it has started: polls readable when listener_accept has work */
    int rejections;     /* of clients with another key, identity or user */
    int breaks;         /* handshakes that the client left */
    int last_rejection; /* its errno */
    uid_t last_user;    /* of the last EUSERS */
    pending_t pending[LISTENER_PENDING];
} listener_t;

/* Adds a socket, and fills in the port or name that the kernel chose. [::] also takes IPv4. `auth`
 * must outlive the listener. A failure has errno. */
bool listener_bind(listener_t *listener, address_t *address, const auth_t *auth);

/* Until it starts, and after a pause, connections wait in the kernel, and a forked child may take
 * the listener over. A pause drops the handshakes under way, whose clients dial again. */
tutti_status_t listener_start(listener_t *listener);
void listener_pause(listener_t *listener);

/* Does a bounded amount of work without blocking. `stream` is then open, or else closed. It
 * fails only for a shortage, which may have cost a client its connection. */
tutti_status_t listener_accept(listener_t *listener, stream_t *stream);

/* Whether listener_accept has work now, and whether it awaits more from a caller. */
bool listener_has_work(const listener_t *listener);
bool listener_has_handshakes(const listener_t *listener);

/* For a process that may be out of descriptors or memory, and must still say so. It waits for one
 * connection, and then for its handshake. `reject` takes the stream over, and closes it; it may be
 * called on another thread, with no other descriptor. Returns whether it was. */
bool listener_reject(listener_t *listener, int64_t deadline, int64_t handshake_timeout,
                     void (*reject)(void *context, stream_t stream), void *context);

/* Ends the sockets even where a forked process still holds them. */
void listener_shutdown(listener_t *listener);
bool listener_was_shut_down(const listener_t *listener); /* by such a process */

/* Closes only this process's descriptors. */
void listener_close(listener_t *listener);
