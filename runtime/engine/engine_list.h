/* The process's engines, so that a wait on one team can drive all the others. One that has been
 * idle for a while is parked: one descriptor then watches for all such, and a waiter never visits
 * them. */
#pragma once

#include "engine/request.h"
#include "transport/table.h"

/* An engine's place in the lists. */
typedef struct {
    bool parked;
    _Atomic int nonblocking; /* running requests that are so */
    engine_t *next_listed, *previous_active;
    _Atomic(engine_t *) next_active;
    TAILQ_ENTRY(engine) parked_link;
    int watched[MAX_ROUTES], watched_count; /* while it is parked: its routes' descriptors */
} engine_list_entry_t;

/* Each team holds that descriptor open. */
tutti_status_t engine_list_hold(void);
void engine_list_release(void);

/* ---- Under the engine's lock ---- */

/* `is_new`: its memory has held no engine before. */
void engine_list_add(engine_t *engine, bool is_new);
void engine_list_unpark(engine_t *engine);
/* Of an engine that is not parked, and closes. */
void engine_list_remove(engine_t *engine);

/* Adds to an engine's count of non-blocking requests, and to the process's. */
void engine_list_count_nonblocking(engine_t *engine, int change);

/* ---- Under no lock ---- */

/* The engines that are not parked, by `entry.next_active`. A walk meets each that is active all
 * through it, and may meet others, closed ones too. */
engine_t *engine_list_first(void);

int engine_list_nonblocking(void);
bool engine_list_has_crowded(void);

/* It turns readable when something has come for a parked engine, which engine_list_wake_parked
 * activates. */
int engine_list_descriptor(void);
void engine_list_wake_parked(void);

/* Now and then drives the engines that have no request, and parks those that are idle. Cheap to
 * call often. */
void engine_list_park_idle(int64_t now);
