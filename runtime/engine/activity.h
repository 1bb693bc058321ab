/* When an engine last got anywhere, for its timeouts, and to tell when it is idle. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

typedef struct {
    uint64_t events, events_seen; /* requests that have started or ended; as of `active_at` */
    uint64_t place;               /* where the interpreter stood at `moved_at` */
    int64_t moved_at, active_at;
    int64_t idle_at; /* when it last took the messages that no receive has asked for */
} engine_activity_t;

/* Spinning also moves requests on, so they are compared with what was last seen here. True if
 * anything has moved. */
static inline bool activity_note(engine_activity_t *activity, uint64_t place, bool bytes_moved,
                                 int64_t now)
{
    bool moved =
        bytes_moved || place != activity->place || activity->events != activity->events_seen;

    if (place != activity->place)
        activity->moved_at = now;
    if (moved)
        activity->active_at = now;
    activity->place = place;
    activity->events_seen = activity->events;
    return moved;
}

static inline bool activity_is_quiet(const engine_activity_t *activity, int64_t since)
{
    return activity->active_at < since && activity->events == activity->events_seen;
}
