/* The lists of engines, parking, and what becomes of engines in a forked child. */
#include <errno.h>
#include <pthread.h>
#include <sys/epoll.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fork.h"
#include "engine/engine.h"

#define PARK_AFTER (10 * MILLISECOND)

/* A transport may miss its arming, so a few parked engines are looked at now and then anyway. */
#define SWEEP_EVERY (100 * MILLISECOND)
enum { SWEPT_AT_ONCE = 8, WOKEN_AT_ONCE = 64 };

/* It guards changes to the lists, and is taken after an engine's lock. An engine that leaves the
 * active list keeps its `next_active`, and joins again at the head, so walks need no lock. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static _Atomic(engine_t *) first_active;
static TAILQ_HEAD(, engine) parked = TAILQ_HEAD_INITIALIZER(parked);
static engine_t *first_listed; /* of all that there have been */
static int holders;
static _Atomic int watch = -1; /* an epoll set of the parked engines' descriptors */

static _Atomic int nonblocking, crowded;
static _Atomic int64_t parked_at, swept_at;

/* The threads that held locks are not in the child, and what it sent would reach the peers as the
 * parent's. Calls that were running end at once, untouched by the transports. */
static void mark_inherited(engine_t *engine)
{
    engine->entry.nonblocking = 0;
    engine->entry.parked = false;
    engine->health_is_open = false;
    failure_inherit(&engine->failure);
}

static void forget_in_child(void)
{
    for (engine_t *engine = first_listed; engine; engine = engine->entry.next_listed) {
        engine->locked = false;
        engine->health_holders = 0;
        engine->ending = 0;
        queue_clear(&engine->finished);
        if (engine->open)
            mark_inherited(engine);
    }
    if (holders > 0)
        close(watch);
    watch = -1;
    first_active = NULL;
    TAILQ_INIT(&parked);
    holders = 0;
    nonblocking = 0;
    crowded = 0;
}

FORK_HOOK(engines, FORK_LEAF, .lock = &lock, .in_child = forget_in_child)

tutti_status_t engine_list_hold(void)
{
    tutti_status_t status = TUTTI_OK;

    pthread_mutex_lock(&lock);
    if (holders == 0)
        watch = epoll_create1(EPOLL_CLOEXEC);
    if (watch < 0)
        status = tutti_fail_errno(errno, "cannot make an epoll set");
    holders += status == TUTTI_OK;
    pthread_mutex_unlock(&lock);
    return status;
}

void engine_list_release(void)
{
    pthread_mutex_lock(&lock);
    if (--holders == 0)
        close(atomic_exchange(&watch, -1));
    pthread_mutex_unlock(&lock);
}

/* ---- The lists ---- */

static void join_active(engine_t *engine)
{
    engine_t *next = first_active;

    engine->entry.next_active = next;
    engine->entry.previous_active = NULL;
    if (next)
        next->entry.previous_active = engine;
    first_active = engine;
}

static void leave_active(const engine_t *engine)
{
    engine_t *next = engine->entry.next_active;

    *(engine->entry.previous_active ? &engine->entry.previous_active->entry.next_active
                                    : &first_active) = next;
    if (next)
        next->entry.previous_active = engine->entry.previous_active;
}

void engine_list_add(engine_t *engine, bool is_new)
{
    pthread_mutex_lock(&lock);
    if (is_new) {
        engine->entry.next_listed = first_listed;
        first_listed = engine;
    }
    join_active(engine);
    crowded += engine->team->crowded;
    pthread_mutex_unlock(&lock);
}

void engine_list_remove(engine_t *engine)
{
    pthread_mutex_lock(&lock);
    leave_active(engine);
    crowded -= engine->team->crowded;
    pthread_mutex_unlock(&lock);
}

engine_t *engine_list_first(void)
{
    return first_active;
}

void engine_list_count_nonblocking(engine_t *engine, int change)
{
    engine->entry.nonblocking += change;
    nonblocking += change;
}

int engine_list_nonblocking(void)
{
    return nonblocking;
}

bool engine_list_has_crowded(void)
{
    return crowded > 0;
}

/* ---- Parking ---- */

static void unwatch(engine_t *engine)
{
    while (engine->entry.watched_count > 0)
        epoll_ctl(watch, EPOLL_CTL_DEL, engine->entry.watched[--engine->entry.watched_count], NULL);
}

/* False if some route has to be polled. */
static bool watch_routes(engine_t *engine)
{
    for (int i = 0; i < engine->team->routes.count; i++) {
        const route_t *route = &engine->team->routes.routes[i];

        if (!route->tl->arm)
            continue;

        int descriptor = route->tl->arm(route->context);
        if (descriptor < 0 || epoll_ctl(watch, EPOLL_CTL_ADD, descriptor,
                                        &(struct epoll_event){EPOLLIN, {.ptr = engine}}) != 0)
            return false;
        engine->entry.watched[engine->entry.watched_count++] = descriptor;
    }
    return true;
}

void engine_list_unpark(engine_t *engine)
{
    unwatch(engine);
    engine->entry.parked = false;
    pthread_mutex_lock(&lock);
    TAILQ_REMOVE(&parked, engine, entry.parked_link);
    join_active(engine);
    pthread_mutex_unlock(&lock);
}

/* The drive after the arming misses nothing from before it, and activates the engine if need be. */
static void park(engine_t *engine, int64_t now)
{
    if (!watch_routes(engine)) {
        unwatch(engine);
        return;
    }
    engine->entry.parked = true;
    pthread_mutex_lock(&lock);
    leave_active(engine);
    TAILQ_INSERT_TAIL(&parked, engine, entry.parked_link);
    pthread_mutex_unlock(&lock);
    engine_drive(engine, now);
}

static bool is_due(_Atomic int64_t *done_at, int64_t every, int64_t now)
{
    int64_t before = *done_at;

    return now - before > every && atomic_compare_exchange_strong(done_at, &before, now);
}

static void sweep(int64_t now)
{
    for (int i = 0; i < SWEPT_AT_ONCE; i++) {
        pthread_mutex_lock(&lock);
        engine_t *engine = TAILQ_FIRST(&parked);
        if (engine) {
            TAILQ_REMOVE(&parked, engine, entry.parked_link);
            TAILQ_INSERT_TAIL(&parked, engine, entry.parked_link);
        }
        pthread_mutex_unlock(&lock);
        if (engine && engine_try_lock(engine)) {
            if (engine->entry.parked)
                engine_drive(engine, now);
            engine_unlock(engine);
        }
    }
}

void engine_list_park_idle(int64_t now)
{
    if (!is_due(&parked_at, PARK_AFTER, now))
        return;
    engine_list_wake_parked();
    for (engine_t *engine = first_active, *next; engine; engine = next) {
        next = engine->entry.next_active;
        if (!engine_try_lock(engine))
            continue;
        if (engine->open && !engine->entry.parked && !engine_is_busy(engine) &&
            !engine->flushes.first && !engine->pending.first && !engine_drive(engine, now) &&
            now - engine->activity.active_at > PARK_AFTER)
            park(engine, now);
        engine_unlock(engine);
    }
    if (is_due(&swept_at, SWEEP_EVERY, now))
        sweep(now);
}

int engine_list_descriptor(void)
{
    return watch;
}

void engine_list_wake_parked(void)
{
    struct epoll_event events[WOKEN_AT_ONCE];

    pthread_mutex_lock(&lock);
    int count = TAILQ_EMPTY(&parked) ? 0 : epoll_wait(watch, events, WOKEN_AT_ONCE, 0);
    pthread_mutex_unlock(&lock);
    for (int i = 0; i < count; i++) {
        engine_t *engine = events[i].data.ptr;

        if (engine_try_lock(engine)) {
            if (engine->entry.parked) {
                engine_list_unpark(engine);
                engine->activity.events++; /* so that it stays active for a while */
            }
            engine_unlock(engine);
        }
    }
}
