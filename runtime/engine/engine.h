/* Each team has an engine, which runs its requests: collectives one after another, in the order in
 * which they were started, and sends and receives beside them. Any thread may drive it, under its
 * lock. An engine's memory is never freed, only used again, so that a stale handle is harmless. */
#pragma once

#include "base/report.h"
#include "engine/p2p/messages.h"
#include "health/health.h"

enum { TEAM_NAME_MAX = 64 };

/* Fixed when the team is made. */
typedef struct {
    char name[TEAM_NAME_MAX];
    uintptr_t generation; /* no other team of the process has had it */
    int rank, size;
    int64_t timeout;
    bool crowded;   /* ranks outnumber cores here */
    bool networked; /* a route does not lend, so that polling it is slow */
    int route_count;
    int self_route;    /* for a send to the rank itself */
    uint8_t *route_of; /* as in lowering_target_t */
} engine_params_t;

struct engine {
    _Atomic bool locked;
    _Atomic tutti_status_t status; /* the first failure, which sticks; `error` has its text */
    _Atomic uintptr_t generation;
    bool parked; /* see engine_list.h */
    int polls;   /* how often to look for a message before giving up the lock */
    request_queue_t collectives;
    request_queue_t finished; /* their callbacks run when the lock is given up */
    request_queue_t flushes;  /* they end once there is no other request */
    _Atomic int ending;       /* requests that are in `finished`, or were and have yet to end */
    bool bridged;             /* the collective that runs is the bridge's */
    int64_t halted_at;        /* it awaits a verdict, or has been purged; else 0 */
    uint64_t signature;       /* a hash of all the collectives that have started */
    uint64_t events;          /* requests that have started or ended */
    recorder_t *recorder;
    interpreter_t interpreter;
    messages_t messages;
    bridge_t *bridge;
    int device_requests; /* running requests that have a station; a device wakes no sleeper */

    engine_params_t params;
    _Atomic bool crowded;    /* as in `params` while it is open, for those without the lock */
    _Atomic int nonblocking; /* running requests that are so */
    health_t *health;
    uint64_t place, events_seen; /* where the interpreter stood at `moved_at`; as of `active_at` */
    int64_t moved_at, active_at, checked_at, idle_at;
    int64_t queue_due;     /* no collective behind the first can time out before that */
    int64_t held_until;    /* nor any at all, */
    uint64_t held_through; /* until the one of this number has ended */
    int64_t failed_at;     /* when the failure was first seen by a driver; else 0 */
    bool open;
    _Atomic bool inherited; /* by a forked child */
    _Atomic bool failing;   /* somebody has claimed `error` */
    char error[ERROR_TEXT_MAX];

    _Atomic bool aborted; /* by this rank, so that its requests get no time to end by themselves */
    _Atomic bool
        health_is_open; /* `health` is open, and stays so for those who hold `health_holders` */
    _Atomic int health_holders;
    _Atomic bool refused; /* a call has been told of the failure */

    /* The engine list's. */
    bool listed;
    engine_t *next_listed, *previous_active;
    _Atomic(engine_t *) next_active;
    TAILQ_ENTRY(engine) parked_link;
    int watched[MAX_ROUTES], watched_count;
};

/* ---- lock.c ---- */

void engine_lock_contended(engine_t *engine);
void engine_unlock_and_call_back(engine_t *engine);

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

/* ---- life.c and engine.c: the caller holds the lock, unless it says otherwise ---- */

/* Takes over the health, the bridge, the interpreter's routes and `params->route_of`. Its messages
 * are open already. */
void engine_open(engine_t *engine, const engine_params_t *params, const interpreter_t *interpreter,
                 bridge_t *bridge, health_t *health);
/* It closes whatever it returns, which is what health_close does, unless a call has said so. */
tutti_status_t engine_close(engine_t *engine);

/* With or without the lock: keeps that team's health open, if it still is. Whoever holds it must
 * not wait for the lock. */
bool engine_hold_health(engine_t *engine, uintptr_t generation);
void engine_release_health(engine_t *engine);

/* Without the lock, for which it waits only a moment: fails that team on every rank, and ends its
 * shrink. This rank's requests end at once, or as soon as another thread looks. False: it is not
 * open. */
bool engine_abort(engine_t *engine, uintptr_t generation);
/* Fails the team for this thread's last error, which a call has met before it could start. Returns
 * the team's refusal. */
tutti_status_t engine_fail(engine_t *engine, tutti_status_t status);

/* Starts a request that has only its engine, and does nothing but outlast the others. */
void engine_flush(engine_t *engine, tutti_request_t *flush);

static inline bool engine_is_usable(const engine_t *engine)
{
    return atomic_load_explicit(&engine->status, memory_order_acquire) == TUTTI_OK;
}

static inline bool engine_is_busy(const engine_t *engine)
{
    return engine->collectives.first || messages_run(&engine->messages);
}

/* The interpreter is on the first collective. */
static inline bool engine_is_running(const engine_t *engine)
{
    return engine->collectives.first && engine->collectives.first->running;
}

/* Why it is not usable, as this thread's error. */
tutti_status_t engine_refusal(engine_t *engine);

/* Starts a request on a usable engine, and takes it as far as it goes. Only for a blocking
 * call does it poll, for a moment. */
void engine_submit(engine_t *engine, tutti_request_t *request);

/* Polls for a moment, or until the request has ended. */
void engine_spin(engine_t *engine, const tutti_request_t *request);

/* Polls everything once, and enforces timeouts. True if anything moved. */
bool engine_drive(engine_t *engine, int64_t now);

/* Between the two. The first closes the routes of an engine that has failed, and then has the
 * second end every request with its status. The third ends the flushes whose time has come. */
void engine_purge(engine_t *engine);
void engine_end_requests(engine_t *engine);
void engine_end_flushes(engine_t *engine);

/* For messages.c: ends a request that is in no queue any more. */
void engine_finish(engine_t *engine, tutti_request_t *request, tutti_status_t status);
