/* The service thread, one to a process: a loop on which teams and channels drive their transports
 * while the program does not. It runs while it has a watcher. Unlike the control thread, it may
 * block for as long as opening a transport takes. Callbacks run under no lock, and may call these.
 */
#pragma once

#include "net/loop.h"

/* It cannot fail while another watcher is there. */
tutti_status_t service_add(watcher_t *watcher);

/* From another thread it waits for the turn to end, so the caller holds no lock that a callback
 * takes. */
void service_remove(watcher_t *watcher);

void service_trigger(watcher_t *watcher);

/* For a callback that may be about to do something slow. Once one has been slow, no other may in
 * that turn, so that all watchers are served between any two. It is then triggered for the next. */
bool service_may_block(watcher_t *watcher);
