/* An event loop: watchers, each with a descriptor and a timer, and a wakeup. One thread runs it,
 * and that thread alone removes a watcher, or touches the fields of one that has been added. Any
 * thread may add, trigger and wake. A loop is empty when all zero, and cannot fail: when memory
 * runs out it reports every descriptor as ready now and then. */
#pragma once

#include <poll.h>
#include <stdatomic.h>
#include <stddef.h>
#include <tutti/component.h>

enum { WATCHER_READY = 0x1, WATCHER_DUE = 0x2, WATCHER_TRIGGERED = 0x4 };

typedef struct watcher watcher_t;

struct watcher {
    void (*callback)(watcher_t *watcher);
    int64_t due;   /* TUTTI_FOREVER for no timer. It fires in every turn until it is moved */
    int fd;        /* -1 for none */
    short events;  /* as for poll(2) */
    uint8_t fired; /* WATCHER_* bits, from the latest wait */
    atomic_bool triggered;
    watcher_t *next;
};

#define WATCHER(callback_)                                                                         \
    ((watcher_t){.callback = (callback_), .due = TUTTI_FOREVER, .fd = -1, .events = POLLIN})

/* The `type` whose `member` this watcher is. */
#define WATCHER_OWNER(watcher, type, member) ((type *)((char *)(watcher)-offsetof(type, member)))

typedef struct {
    watcher_t *next_dispatched;
    watcher_t *_Atomic first;
    bool has_wakeup;
    int wakeup;
} loop_t;

/* Only a loop that other threads wake needs this descriptor. A failure has errno. */
bool loop_open_wakeup(loop_t *loop);
void loop_close_wakeup(loop_t *loop);

/* From another thread, loop_wake or loop_trigger follows. */
void loop_add(loop_t *loop, watcher_t *watcher);
void loop_remove(loop_t *loop, watcher_t *watcher);

void loop_wake(const loop_t *loop);
void loop_trigger(const loop_t *loop, watcher_t *watcher);

/* A turn is these two. The first sleeps until a watcher fires, the loop is woken, or the deadline.
 * The second calls those that have fired, which may add and remove any. A caller may take a lock
 * between them, or look at `fired` itself. */
void loop_wait(loop_t *loop, int64_t deadline);
void loop_dispatch(loop_t *loop);
