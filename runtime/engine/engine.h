/* Each team has an engine, which runs its requests: collectives one after another, in the order in
 * which they were started, and sends and receives beside them. Any thread may drive it, under its
 * lock. An engine's memory is never freed, only used again, so that a stale handle is harmless. */
#pragma once

#include "base/report.h"
#include "engine/request.h"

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

struct engine {
    _Atomic bool locked;
    _Atomic tutti_status_t status; /* the first failure, which sticks; `error` has its text */
    int polls;                     /* how often to look for a message before giving up the lock */
    request_queue_t collectives, messages;
    request_queue_t finished;  /* their callbacks run when the lock is given up */
    bool running;              /* the interpreter is on the first collective */
    uint64_t calls, signature; /* how many collectives have started, and a hash of them all */
    uint64_t ended;            /* requests of any kind */
    interpreter_t interpreter;

    engine_params_t params;
    _Atomic bool crowded;   /* as in `params` while it is open, for those without the lock */
    _Atomic int unattended; /* running requests that are so */
    uint64_t place;         /* a hash of where the interpreter stood at `moved_at` */
    int64_t moved_at, supervised_at;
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

/* Takes over the interpreter's routes and `params->route_of`; the MC and EC stay the caller's. */
void engine_open(engine_t *engine, const engine_params_t *params, const interpreter_t *interpreter);
void engine_close(engine_t *engine);

static inline bool engine_is_usable(const engine_t *engine)
{
    return atomic_load_explicit(&engine->status, memory_order_acquire) == TUTTI_OK;
}

/* Why it is not usable, as this thread's error. */
tutti_status_t engine_refusal(const engine_t *engine);

/* Starts a request on a usable engine, and takes it as far as it goes. Only for a blocking
 * collective does it poll, for a moment. */
void engine_submit(engine_t *engine, tutti_request_t *request);

/* Polls for a moment, or until the request has ended. */
void engine_spin(engine_t *engine, const tutti_request_t *request);

/* Polls everything once, and enforces timeouts. True if anything moved. */
bool engine_drive(engine_t *engine, int64_t now);

/* Without the lock, from any thread: fails the team, unless it has failed already. Its requests end
 * when it is next driven. */
void engine_poison(engine_t *engine, tutti_status_t status, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

/* For messages.c: takes a request from its queue, and ends it. */
void engine_finish(engine_t *engine, request_queue_t *queue, tutti_request_t **link,
                   tutti_status_t status);

/* ---- messages.c ---- */

/* Posts the sends and receives that can be, and ends those that are over. */
void messages_advance(engine_t *engine);

/* ---- failure.c: each poisons the team with a text for people ---- */

void failure_of_collective(engine_t *engine, const tutti_request_t *request, tutti_status_t status);
void failure_of_message(engine_t *engine, const tutti_request_t *request);
void failure_by_timeout(engine_t *engine, const tutti_request_t *request);
