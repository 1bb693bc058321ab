/* How a thread waits. A wait that is making progress keeps starting over. */
#include "engine/wait.h"

#include <poll.h>
#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <sys/eventfd.h>
#include <sys/param.h>
#include <sys/queue.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fork.h"
#include "engine/roster.h"
#include "engine/supervision.h"

/* Waking costs tens of microseconds, so only a wait that has lasted far longer goes to sleep. The
 * progress thread shares its core with the computation, and sleeps much sooner. */
#define SPIN_TIME (20 * MICROSECOND)
#define TURN_TIME (4 * MICROSECOND) /* of spinning on a shared core: about two task switches */
#define SLEEP_AFTER (2 * MILLISECOND)
#define SERVER_SLEEPS_AFTER (50 * MICROSECOND)
#define BRIEF_WAIT (10 * MILLISECOND)

/* The shortest nap covers a peer that missed the arming; the longest bounds a timeout's delay. */
#define SHORTEST_NAP (100 * MICROSECOND)
#define UNARMED_NAP MILLISECOND
#define LONGEST_NAP (50 * MILLISECOND)

/* With more transports than this in one process, a sleeper takes short naps. */
enum { MOST_WATCHED = 1024 };

typedef struct waiter {
    int64_t moved_at, nap;
    bool polls; /* its wait is so brief that it counts as a test */
    int alarm;  /* an eventfd, while it is among the sleepers; else -1 */
    LIST_ENTRY(waiter) link;
    nfds_t watched_count;
    struct pollfd *watched;
} waiter_t;

_Atomic int sleeper_count;
static LIST_HEAD(, waiter) sleepers;
static pthread_mutex_t sleepers_lock = PTHREAD_MUTEX_INITIALIZER;

/* The progress thread rests apart from the sleepers, whom every call that ends would wake. It also
 * rests while there are deputies: threads that wait for a request, and so drive every team. */
static sem_t server_bell;
static _Atomic bool server_resting;
static _Atomic int deputies;

static void forget_sleepers_in_child(void)
{
    server_resting = false;
    deputies = 0;
    sem_init(&server_bell, 0, 0);
    LIST_INIT(&sleepers);
    sleeper_count = 0;
}

FORK_HOOK(sleepers, FORK_LEAF, .lock = &sleepers_lock, .in_child = forget_sleepers_in_child)

__attribute__((constructor)) static void init_semaphore(void)
{
    sem_init(&server_bell, 0, 0);
}

static bool server_is_needed(void)
{
    return roster_unattended() > 0 && deputies == 0;
}

void server_wake(void)
{
    if (atomic_exchange(&server_resting, false))
        sem_post(&server_bell);
    sleepers_wake();
}

void server_summon(void)
{
    if (server_is_needed() && server_resting)
        server_wake();
    else
        sleepers_wake();
}

void deputy_begin(void)
{
    deputies++;
}

void deputy_end(void)
{
    deputies--;
    if (server_is_needed() && server_resting)
        server_wake();
}

void sleepers_wake_all(void)
{
    pthread_mutex_lock(&sleepers_lock);
    for (waiter_t *waiter = LIST_FIRST(&sleepers); waiter; waiter = LIST_NEXT(waiter, link))
        eventfd_write(waiter->alarm, 1);
    pthread_mutex_unlock(&sleepers_lock);
}

/* Out of descriptors, a waiter still takes short naps. */
static void join_sleepers(waiter_t *waiter)
{
    waiter->alarm = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (waiter->alarm < 0)
        return;
    pthread_mutex_lock(&sleepers_lock);
    LIST_INSERT_HEAD(&sleepers, waiter, link);
    sleeper_count++;
    pthread_mutex_unlock(&sleepers_lock);
}

static void leave_sleepers(waiter_t *waiter)
{
    if (waiter->alarm < 0)
        return;
    pthread_mutex_lock(&sleepers_lock);
    LIST_REMOVE(waiter, link);
    sleeper_count--;
    pthread_mutex_unlock(&sleepers_lock);
    close(waiter->alarm);
    waiter->alarm = -1;
}

static bool watch(waiter_t *waiter, int descriptor)
{
    if (descriptor < 0 || waiter->watched_count == MOST_WATCHED)
        return false;
    waiter->watched[waiter->watched_count++] = (struct pollfd){descriptor, POLLIN, 0};
    return true;
}

static bool arm_routes(waiter_t *waiter, const engine_t *engine)
{
    const route_t *routes = engine->interpreter.routes;
    bool armed = engine->passengers == 0 && !engine->bridged;

    for (int i = 0; i < engine->params.route_count; i++)
        if (routes[i].tl->arm)
            armed &= watch(waiter, routes[i].tl->arm(routes[i].context));
    return armed;
}

/* Arms every active team, and drives it once more, so that nothing from before the arming is
 * missed. Returns how long it is safe to sleep. */
static int64_t prepare_to_sleep(waiter_t *waiter, int64_t now)
{
    bool armed = watch(waiter, roster_descriptor()), moved = false;

    roster_rouse();
    roster_tidy(now);
    for (engine_t *engine = roster_first(); engine; engine = engine->next_active) {
        if (!engine_try_lock(engine)) {
            armed = false;
            continue;
        }
        armed &= arm_routes(waiter, engine);
        moved |= engine_drive(engine, now);
        engine_unlock(engine);
    }
    return moved ? 0 : armed ? waiter->nap : MIN(waiter->nap, UNARMED_NAP);
}

/* False where there was no alarm to watch. */
static bool reset_watch(waiter_t *waiter)
{
    eventfd_t rings;

    if (waiter->alarm < 0)
        join_sleepers(waiter);
    else
        eventfd_read(waiter->alarm, &rings);
    waiter->watched_count = 0;
    return watch(waiter, waiter->alarm);
}

static void nap(waiter_t *waiter, int64_t duration)
{
    struct timespec limit = {duration / SECOND, duration % SECOND};
    int ready = ppoll(waiter->watched, waiter->watched_count, &limit, NULL);

    /* A transport that has rung is armed afresh next time, so a peer may miss that again. */
    waiter->nap = ready > 0 ? SHORTEST_NAP : MIN(4 * waiter->nap, LONGEST_NAP);
}

/* A blocking call has its own thread to drive it. */
static bool drive_unattended(const engine_t *except, int64_t now)
{
    bool moved = false;

    if (roster_unattended() == (except ? except->unattended : 0))
        return false;
    roster_tidy(now);
    for (engine_t *engine = roster_first(); engine; engine = engine->next_active) {
        if (engine != except && engine->unattended > 0 && engine_try_lock(engine)) {
            moved |= engine_drive(engine, now);
            engine_unlock(engine);
        }
    }
    return moved;
}

static void note_progress(waiter_t *waiter, int64_t now)
{
    waiter->moved_at = now;
    waiter->nap = SHORTEST_NAP;
}

/* True if it found work instead. `request`, if any, may be ended by another thread meanwhile. */
static bool sleep_once(waiter_t *waiter, tutti_request_t *request, int64_t now, int64_t longest)
{
    bool alarmed = reset_watch(waiter);
    int64_t duration = prepare_to_sleep(waiter, now);

    if (request && !request->prepared) {
        engine_lock(request->engine);
        supervise_wait(request->engine, request, now, waiter->polls);
        engine_unlock(request->engine);
    }
    if (duration == 0 || (request && atomic_load(&request->status) != TUTTI_IN_PROGRESS))
        return true;
    nap(waiter, MIN(MIN(duration, longest), alarmed ? LONGEST_NAP : UNARMED_NAP));
    return false;
}

/* Under the lock, where ranks are crowded: whether another could make better use of the core. Only
 * a transport that reaches the whole team can tell that none could. */
static bool gives_way(const engine_t *engine)
{
    const interpreter_t *interpreter = &engine->interpreter;

    if (!engine_is_running(engine) || engine->bridged || engine->params.networked ||
        roster_unattended() != engine->unattended)
        return true;

    const route_t *route = &interpreter->routes[interpreter->next->route];
    int peer = interpreter_awaited(interpreter);
    uint64_t place = (engine->collectives.first->number << 40) + (interpreter->pass << 16) +
                     (uint64_t)interpreter->next->round;

    return peer < 0 || interpreter->next->code == OP_AWAIT || !route->tl->lending.gives_way ||
           route->tl->lending.gives_way(route->context, peer, place);
}

void wait_poll(tutti_request_t *request)
{
    engine_t *engine = request->engine;
    int64_t now = tutti_now();
    bool moved = false;

    if (engine_try_lock(engine)) {
        moved = engine_drive(engine, now);
        supervise_wait(engine, request, now, true);
        engine_unlock(engine);
    }
    moved |= drive_unattended(engine, now);
    roster_tidy(now); /* a rank that never sleeps must still take other teams' messages */
    /* A loop of tests would keep the peer that it waits for off the core. */
    if (engine->crowded && !moved && !request_ended(request))
        sched_yield();
}

void wait_at_most(tutti_request_t *request, int64_t patience)
{
    engine_t *engine = request->engine;
    struct pollfd watched[MOST_WATCHED];
    waiter_t waiter = {
        .nap = SHORTEST_NAP, .polls = patience < BRIEF_WAIT, .alarm = -1, .watched = watched};
    int64_t began = tutti_now(), now = began;
    int64_t spin_time = engine->crowded ? TURN_TIME : SPIN_TIME;
    bool moved = !(request->unattended && request->slept_on), yields = false;

    for (; !request_ended(request) && now - began <= patience; now = tutti_now()) {
        if (moved) {
            note_progress(&waiter, now);
            leave_sleepers(&waiter);
        }

        int64_t stalled = now - waiter.moved_at;
        if (stalled >= SLEEP_AFTER) {
            moved = sleep_once(&waiter, request, now, patience - (now - began));
            continue;
        }
        if (yields || stalled >= spin_time)
            sched_yield();

        engine_lock(engine);
        moved = engine_drive(engine, now);
        supervise_wait(engine, request, now, waiter.polls);
        if (!engine->crowded && stalled < SPIN_TIME && roster_unattended() == engine->unattended)
            engine_spin(engine, request);
        yields = engine->crowded && gives_way(engine);
        engine_unlock(engine);
        moved |= drive_unattended(engine, now);
    }
    if (!request_ended(request)) {
        request->slept_on = !moved && now - waiter.moved_at >= SLEEP_AFTER;
        roster_tidy(now); /* as in wait_poll */
    }
    leave_sleepers(&waiter);
}

void wait_serve(const _Atomic bool *stop)
{
    struct pollfd watched[MOST_WATCHED];
    waiter_t waiter = {.alarm = -1, .watched = watched};

    for (bool moved = true; !*stop;) {
        int64_t now = tutti_now();

        if (moved)
            note_progress(&waiter, now);
        if (!server_is_needed()) {
            leave_sleepers(&waiter);
            server_resting = true;
            if (!server_is_needed() && !*stop)
                sem_wait(&server_bell);
            server_resting = false;
            moved = true;
        } else if (now - waiter.moved_at >= SERVER_SLEEPS_AFTER) {
            moved = sleep_once(&waiter, NULL, now, LONGEST_NAP);
        } else if (!(moved = drive_unattended(NULL, now))) {
            sched_yield();
        }
    }
    leave_sleepers(&waiter);
}
