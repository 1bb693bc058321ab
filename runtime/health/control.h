/* The control thread, one to a process, and its connections to other processes. It sleeps until it
 * is spoken to, and never blocks on a peer. One lock guards all of runtime/health but the recorder;
 * the functions here need it, unless they say otherwise. */
#pragma once

#include "bootstrap/door.h"

/* How to reach a process, as plain bytes. */
typedef struct {
    uint64_t process; /* random, and new each time the thread starts */
    uint64_t place;   /* equal where Unix sockets reach */
    secret_t secret;
    address_t near, far;
    int32_t pid;
    char host[68];
} contact_t;

typedef struct {
    uint64_t team;
    int32_t from, to; /* ranks */
    uint32_t type, bytes;
} envelope_t;

/* Names a connection. It is never used again, so one that has closed is harmless. 0 is none. */
typedef uint64_t line_t;

/* They run on the control thread, with the lock held. */
typedef struct {
    void (*message)(line_t line, const envelope_t *envelope, const void *body);
    /* The kernel says that a process which was called has closed, or cannot be reached. */
    void (*lost)(uint64_t process, bool unreachable);
    /* The process's own user asks for its state, and awaits control_answer_visitor. */
    void (*visitor)(line_t line);
    /* Returns when to be called next at the latest. */
    int64_t (*tick)(int64_t now);
} control_handlers_t;

/* Without the lock. The thread runs while anybody holds it. */
tutti_status_t control_hold(const control_handlers_t *handlers);
void control_release(void);

void control_lock(void);
void control_unlock(void);

/* Gives up the lock until the thread has done something, or until the deadline. */
void control_wait(int64_t deadline);
/* Makes the thread call `tick`. */
void control_wake(void);

/* This process's contact. With `far`, it also listens on an interface that `iface` allows, and
 * gives a silent link `link_timeout` before it counts as cut. */
tutti_status_t control_contact(bool far, const char *iface, int64_t link_timeout,
                               contact_t *contact);

/* The line to a process, which is opened if need be. It closes when it has been idle for a while,
 * or when its last pin goes. 0: out of memory. */
line_t control_dial(const contact_t *contact);
void control_pin(line_t line, int change);

/* Queues what cannot be written at once. A message to a line that has closed is dropped. */
void control_send(line_t line, const envelope_t *envelope, const void *body);
void control_answer_visitor(line_t line, const char *text);
