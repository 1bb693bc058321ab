/* Each team has an engine, which runs its requests: collectives one after another, in the order in
 * which they were started, and sends and receives beside them. Any thread may drive it, under its
 * lock. An engine's memory is never freed, only used again, so that a stale handle is harmless. */
#pragma once

#include "base/report.h"
#include "engine/request.h"
#include "health/health.h"

enum { TEAM_NAME_MAX = 64 };

/* Fixed when the team is made. */
typedef struct {
    char name[TEAM_NAME_MAX];
    int rank, size;
    int64_t timeout;
    bool crowded;   /* ranks outnumber cores here */
    bool networked; /* a route does not lend, so that polling it is slow */
    int route_count;
    int self_route;    /* for a send to the rank itself */
    uint8_t *route_of; /* as in lowering_target_t */
} engine_params_t;

typedef enum { VOTE_NONE, VOTE_OPEN, VOTE_COUNTED } vote_t;

struct engine {
    _Atomic bool locked;
    _Atomic tutti_status_t status; /* the first failure, which sticks; `error` has its text */
    int polls;                     /* how often to look for a message before giving up the lock */
    request_queue_t collectives, messages;
    request_queue_t finished; /* their callbacks run when the lock is given up */
    request_queue_t fences;   /* they end once there is no other request */
    _Atomic int ending;       /* requests that are in `finished`, or were and have yet to end */
    bool bridged;             /* the collective that runs is the bridge's */
    bool running;             /* the interpreter is on the first collective */
    bool agreeing;            /* or rather on the `agreement` that follows it */
    int64_t halted_at;        /* it awaits a verdict, or has wound down; else 0 */
    uint64_t signature;       /* a hash of all the collectives that have started */
    uint64_t events;          /* requests that have started or ended */
    recorder_t *recorder;
    prepared_t *agreement; /* under TUTTI_CHECK=strict: a barrier, which ends every call */
    interpreter_t interpreter;
    bridge_t *bridge;
    int passengers; /* running requests that have a station; a device wakes no sleeper */

    /* Tiles must be alike on all ranks, so they vote on whether a call runs its twin. */
    prepared_t *ballot;  /* an allreduce of `in_favour`; NULL until the team has shared memory */
    uint64_t votes_from; /* the number of the first call that may have a vote */
    vote_t vote;         /* on the first collective */
    uint8_t in_favour;
    const passage_t *shared;

    engine_params_t params;
    _Atomic bool crowded;   /* as in `params` while it is open, for those without the lock */
    _Atomic int unattended; /* running requests that are so */
    int unposted;           /* those of `messages` that no transport has yet */
    health_t *health;
    uint64_t place, events_seen; /* where the interpreter stood at `moved_at`; as of `active_at` */
    int64_t moved_at, active_at, supervised_at;
    int64_t condemned_at; /* when the failure was first seen by a driver; else 0 */
    bool open, inherited; /* `inherited`: by a forked child */
    unsigned generation;
    _Atomic bool failing; /* somebody has claimed `error` */
    char error[ERROR_TEXT_MAX];

    bool enrolled;
    engine_t *next_enrolled;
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

/* ---- engine.c: the caller holds the lock, unless it says otherwise ---- */

/* Takes over the health, the bridge, the interpreter's routes and `params->route_of`. */
void engine_open(engine_t *engine, const engine_params_t *params, const interpreter_t *interpreter,
                 bridge_t *bridge, health_t *health);
void engine_close(engine_t *engine);

/* For the calls that start from now on. */
void engine_hold_votes(engine_t *engine, prepared_t *ballot);

/* Fails the team on every rank, and ends this rank's requests at once. */
void engine_abort(engine_t *engine);
/* The same, for this thread's last error, which a call has met before it could start. Returns the
 * team's refusal. */
tutti_status_t engine_fail(engine_t *engine, tutti_status_t status);

/* Starts a request that has only its engine, and does nothing but outlast the others. */
void engine_fence(engine_t *engine, tutti_request_t *fence);

static inline bool engine_is_usable(const engine_t *engine)
{
    return atomic_load_explicit(&engine->status, memory_order_acquire) == TUTTI_OK;
}

/* Why it is not usable, as this thread's error. */
tutti_status_t engine_refusal(const engine_t *engine);

/* Starts a request on a usable engine, and takes it as far as it goes. Only for a blocking
 * call does it poll, for a moment. */
void engine_submit(engine_t *engine, tutti_request_t *request);

/* Polls for a moment, or until the request has ended. */
void engine_spin(engine_t *engine, const tutti_request_t *request);

/* Polls everything once, and enforces timeouts. True if anything moved. */
bool engine_drive(engine_t *engine, int64_t now);

/* For messages.c: takes a request from its queue, and ends it. */
void engine_finish(engine_t *engine, request_queue_t *queue, tutti_request_t **link,
                   tutti_status_t status);

/* ---- messages.c ---- */

void messages_submit(engine_t *engine, tutti_request_t *request);
/* Posts the receives that can be, and ends the sends and receives that are over. */
void messages_advance(engine_t *engine);
void messages_record_end(recorder_t *recorder, const tutti_request_t *request,
                         tutti_status_t status);

/* ---- supervision.c ---- */

void supervise(engine_t *engine, int64_t now);
/* Halts the engine. This thread's last error is the component's. */
void supervise_failure(engine_t *engine, const tutti_request_t *request, tutti_status_t status);
