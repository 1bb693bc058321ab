/* Each team has an engine, which runs its requests: collectives one after another, in the order in
 * which they were started, and sends and receives beside them. Any thread may drive it, under its
 * lock. An engine's memory is never freed, only used again, so that a stale handle is harmless. */
#pragma once

#include "engine/engine_list.h"
#include "engine/failure.h"
#include "engine/p2p/messages.h"
#include "engine/sleepers.h"
#include "engine/team_info.h"
#include "engine/timeouts.h"
#include "stats/meter.h"

/* When an engine last got anywhere, for its timeouts, and to tell when it is idle. */
typedef struct {
    uint64_t events, events_seen; /* requests that have started or ended; as of `active_at` */
    uint64_t place;               /* where the interpreter stood at `moved_at` */
    int64_t moved_at, active_at;
    int64_t idle_at; /* when it last took the messages that no receive has asked for */
} engine_activity_t;

struct engine {
    _Atomic bool locked;
    bool open;
    int polls;         /* how often to look for a message before giving up the lock */
    team_info_t *team; /* the same for good, once it is set */
    request_queue_t collectives;
    request_queue_t finished; /* their callbacks run when the lock is given up */
    request_queue_t flushes;  /* they end once there is no other request */
    request_queue_t pending;  /* they have started, and wait for a stream; see runtime/proxy */
    _Atomic int ending;       /* requests that are in `finished`, or were and have yet to end */
    int device_requests;      /* that run, and have a device context */
    uint64_t signature;       /* a hash of all the collectives that have started */
    recorder_t *recorder;
    interpreter_t interpreter;

    health_t *health;
    _Atomic bool health_is_open; /* and it stays so for those who hold it */
    _Atomic int health_holders;

    /* NULL, or what the program's threads call now and then as they wait. It gives up the lock. */
    void (*_Atomic watch_device)(void *context);
    void *watch_context;

    messages_t messages;
    engine_activity_t activity;
    engine_list_entry_t entry;
    timeouts_t timeouts;
    failure_t failure;
    _Atomic(meter_t *) meter; /* NULL without TUTTI_STATS; the same for good, once it is set */
};

/* ---- lock.c ---- */

void engine_lock_contended(engine_t *engine);
void engine_unlock_and_call_back(engine_t *engine);

/* Whether this thread is in a request's callback. */
bool engine_is_calling_back(void);

static inline bool engine_try_lock(engine_t *engine)
{
    return !atomic_exchange_explicit(&engine->locked, true, memory_order_acquire);
}

static inline void engine_lock(engine_t *engine)
{
    if (!engine_try_lock(engine))
        engine_lock_contended(engine);
}

/* A plain store: a second atomic operation would wait for the message just written. */
static inline void engine_unlock(engine_t *engine)
{
    if (__builtin_expect(engine->finished.first != NULL, 0))
        engine_unlock_and_call_back(engine);
    else
        atomic_store_explicit(&engine->locked, false, memory_order_release);
}

/* ---- life.c ---- */

/* Under the lock, as are the next three. It takes over the last two arguments. All of opening that
 * can fail is messages_open, which comes first. */
void engine_open(engine_t *engine, team_info_t *team, const interpreter_t *interpreter,
                 health_t *health);
/* It closes whatever it returns, which is what health_close does, unless a call has said so. */
tutti_status_t engine_close(engine_t *engine);
/* Of one that has failed: closes the routes, and then ends every request with its status. */
void engine_purge(engine_t *engine);
/* Whether a running request has a buffer that starts in that memory. */
bool engine_uses_memory(const engine_t *engine, const void *start, size_t bytes);

/* With or without the lock: keeps that team's health open, if it still is. Whoever holds it must
 * not wait for the lock. */
bool engine_hold_health(engine_t *engine, const tutti_team_t *handle);
void engine_release_health(engine_t *engine);

/* ---- engine.c: the caller holds the lock ---- */

static inline bool engine_is_usable(const engine_t *engine)
{
    return atomic_load_explicit(&engine->failure.status, memory_order_acquire) == TUTTI_OK;
}

static inline bool engine_is_busy(const engine_t *engine)
{
    return engine->collectives.first || messages_run(&engine->messages);
}

/* The interpreter is on the first collective. */
static inline bool engine_is_running(const engine_t *engine)
{
    return engine->collectives.first && engine->collectives.first->collective.cursor.running;
}

/* Whether it waits for things that wake no sleeper, and has work to halt if it fails. */
static inline bool engine_polls_memory(const engine_t *engine)
{
    return engine->device_requests > 0 ||
           (engine_is_running(engine) && engine->interpreter.uses_memory);
}

/* It changes whenever the interpreter gets further. */
static inline uint64_t engine_place(const engine_t *engine)
{
    const interpreter_t *interpreter = &engine->interpreter;

    return hash_mix(hash_mix(interpreter->tag, interpreter->pass),
                    (uintptr_t)interpreter->next + interpreter->completed);
}

static inline void engine_activate(engine_t *engine)
{
    if (__builtin_expect(engine->entry.parked, 0))
        engine_list_unpark(engine);
}

/* Starts a collective, send or recv on a usable engine, and takes it as far as it goes. Only for a
 * blocking call does it poll, for a moment. */
void engine_submit(engine_t *engine, tutti_request_t *request);
/* The same for a persistent request, whose shapes and site go to the flight recorder. */
void engine_submit_again(engine_t *engine, tutti_request_t *request);
/* Makes `flush` a request of that kind, and starts it. */
void engine_flush(engine_t *engine, tutti_request_t *flush);

/* Polls for a moment, or until the request has ended. */
void engine_spin(engine_t *engine, const tutti_request_t *request);

/* Polls everything once, and enforces timeouts. True if anything moved. */
bool engine_drive(engine_t *engine, int64_t now);

/* Ends a request that is in no queue any more. */
void engine_finish(engine_t *engine, tutti_request_t *request, tutti_status_t status);
/* A pending request runs as far as the program can tell, but the engine does nothing for it, except
 * to end it after a failure. The oldest is either taken, to be submitted, or ended. */
void engine_add_pending(engine_t *engine, tutti_request_t *request);
tutti_request_t *engine_take_pending(engine_t *engine);
void engine_end_pending(engine_t *engine, tutti_status_t status);
/* Ends all requests with the engine's status; and the flushes whose time has come. */
void engine_end_requests(engine_t *engine);
void engine_end_flushes(engine_t *engine);
