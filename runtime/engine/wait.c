/* How a thread waits. A wait that is making progress keeps starting over. */
#include "engine/wait.h"

#include <poll.h>
#include <sched.h>
#include <semaphore.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/fork.h"
#include "engine/metering.h"

/* Waking costs tens of microseconds, so only a wait that has lasted far longer goes to sleep. The
 * progress thread shares its core with the computation, and sleeps much sooner. */
#define SPIN_TIME (20 * MICROSECOND)
#define CROWDED_SPIN_TIME (4 * MICROSECOND) /* about two task switches */
#define SLEEP_AFTER (2 * MILLISECOND)
#define PROGRESS_THREAD_SLEEPS_AFTER (50 * MICROSECOND)
#define BRIEF_WAIT (10 * MILLISECOND)

/* The shortest sleep covers a peer that missed the arming; the longest bounds a timeout's delay. */
#define SHORTEST_SLEEP (100 * MICROSECOND)
#define UNARMED_SLEEP MILLISECOND
#define LONGEST_SLEEP (50 * MILLISECOND)

/* With more transports than this in one process, a sleeper sleeps only briefly. */
enum { MOST_WATCHED = 1024 };

enum { LONG_YIELDS_FOR_A_SLEEP = 2 };

typedef struct {
    int64_t moved_at, sleep_time;
    engine_t *only; /* NULL: it drives every team */
    bool polls;     /* its wait is so brief that it counts as a test */
    sleeper_t sleeper;
    nfds_t watched_count;
    struct pollfd *watched;
} wait_state_t;

/* The progress thread sleeps apart from the sleepers, whom every call that ends would wake. It also
 * sleeps while there are waiters: threads that wait for a request, and so drive every team. */
static sem_t progress_thread_wakeup;
static _Atomic bool progress_thread_idle;
static _Atomic int waiters;

__attribute__((constructor)) static void reset(void)
{
    progress_thread_idle = false;
    waiters = 0;
    sem_init(&progress_thread_wakeup, 0, 0);
}

FORK_HOOK(waiters, FORK_LEAF, .in_child = reset)

static bool progress_thread_is_needed(void)
{
    return engine_list_nonblocking() > 0 && waiters == 0;
}

void progress_thread_wake(void)
{
    if (atomic_exchange(&progress_thread_idle, false))
        sem_post(&progress_thread_wakeup);
    sleepers_wake();
}

void progress_thread_notify(void)
{
    if (progress_thread_is_needed() && progress_thread_idle)
        progress_thread_wake();
    else
        sleepers_wake();
}

void waiter_enter(void)
{
    waiters++;
}

void waiter_leave(void)
{
    waiters--;
    if (progress_thread_is_needed() && progress_thread_idle)
        progress_thread_wake();
}

static bool watch(wait_state_t *waiter, int descriptor)
{
    if (descriptor < 0 || waiter->watched_count == MOST_WATCHED)
        return false;
    waiter->watched[waiter->watched_count++] = (struct pollfd){descriptor, POLLIN, 0};
    return true;
}

static bool arm_routes(wait_state_t *waiter, const engine_t *engine)
{
    const route_t *routes = engine->team->routes.routes;
    bool armed = !engine_polls_memory(engine);

    for (int i = 0; i < engine->team->routes.count; i++)
        if (routes[i].tl->arm)
            armed &= watch(waiter, routes[i].tl->arm(routes[i].context));
    return armed;
}

/* Arms every active team, and drives it once more, so that nothing from before the arming is
 * missed. Returns how long it is safe to sleep. */
static int64_t prepare_to_sleep(wait_state_t *waiter, int64_t now)
{
    bool armed = waiter->only || watch(waiter, engine_list_descriptor()), moved = false;

    if (!waiter->only) {
        engine_list_wake_parked();
        engine_list_park_idle(now);
    }
    for (engine_t *engine = waiter->only ?: engine_list_first(); engine;
         engine = waiter->only ? NULL : engine->entry.next_active) {
        if (!engine_try_lock(engine)) {
            armed = false;
            continue;
        }
        armed &= arm_routes(waiter, engine);
        moved |= engine_drive(engine, now);
        engine_unlock(engine);
    }
    return moved ? 0 : armed ? waiter->sleep_time : MIN(waiter->sleep_time, UNARMED_SLEEP);
}

static void sleep_for(wait_state_t *waiter, int64_t duration)
{
    struct timespec limit = {duration / SECOND, duration % SECOND};
    int ready = ppoll(waiter->watched, waiter->watched_count, &limit, NULL);

    /* A transport that has signalled is armed afresh next time, so a peer may miss that again. */
    waiter->sleep_time = ready > 0 ? SHORTEST_SLEEP : MIN(4 * waiter->sleep_time, LONGEST_SLEEP);
}

/* A blocking call has its own thread to drive it. */
static bool drive_nonblocking(const engine_t *except, int64_t now)
{
    bool moved = false;

    if (engine_list_nonblocking() == (except ? except->entry.nonblocking : 0))
        return false;
    engine_list_park_idle(now);
    for (engine_t *engine = engine_list_first(); engine; engine = engine->entry.next_active) {
        if (engine != except && engine->entry.nonblocking > 0 && engine_try_lock(engine)) {
            moved |= engine_drive(engine, now);
            engine_unlock(engine);
        }
    }
    return moved;
}

static void note_progress(wait_state_t *waiter, int64_t now)
{
    waiter->moved_at = now;
    waiter->sleep_time = SHORTEST_SLEEP;
}

static void watch_device(engine_t *engine)
{
    if (!atomic_load_explicit(&engine->watch_device, memory_order_relaxed) ||
        !engine_try_lock(engine))
        return;
    if (engine->watch_device)
        engine->watch_device(engine->watch_context);
    else
        engine_unlock(engine);
}

/* True if it found work instead. `request`, if any, may be ended by another thread meanwhile. */
static bool sleep_once(wait_state_t *waiter, tutti_request_t *request, int64_t now, int64_t longest)
{
    if (request && !waiter->only)
        watch_device(request->engine);
    sleeper_arm(&waiter->sleeper);
    waiter->watched_count = 0;

    bool has_wakeup = watch(waiter, waiter->sleeper.wakeup);
    int64_t duration = prepare_to_sleep(waiter, now);

    if (request && !request_is_collective(request)) {
        engine_lock(request->engine);
        timeouts_check_message(request->engine, request, now, waiter->polls);
        engine_unlock(request->engine);
    }
    if (duration == 0 || (request && atomic_load(&request->status) != TUTTI_IN_PROGRESS))
        return true;
    sleep_for(waiter, MIN(MIN(duration, longest), has_wakeup ? LONGEST_SLEEP : UNARMED_SLEEP));
    return false;
}

/* Under the lock, where ranks are crowded: whether another could make better use of the core. Only
 * a transport that reaches the whole team can tell that none could. */
static bool gives_way(const engine_t *engine)
{
    const interpreter_t *interpreter = &engine->interpreter;

    if (!engine_is_running(engine) || interpreter->uses_memory || engine->team->networked ||
        engine_list_nonblocking() != engine->entry.nonblocking)
        return true;

    const route_t *route = &interpreter->routes[interpreter->next->route];
    int peer = interpreter_awaited(interpreter);
    uint64_t place = (engine->collectives.first->number << 40) + (interpreter->pass << 16) +
                     (uint64_t)interpreter->next->round;

    return peer < 0 || interpreter->next->code == OP_AWAIT || !route->tl->lending.gives_way ||
           route->tl->lending.gives_way(route->context, peer, place);
}

/* Where every rank could have a core, a long yield means that two share one, as they may after a
 * wakeup. Linux takes tens of milliseconds to part them, but wakes a sleeper on an idle core. */
static void yield_or_change_core(void)
{
    static _Thread_local int long_yields;
    int64_t began = tutti_now();

    if (long_yields == LONG_YIELDS_FOR_A_SLEEP) {
        long_yields = 0;
        nanosleep(&(struct timespec){.tv_nsec = MICROSECOND}, NULL);
        return;
    }
    sched_yield();
    long_yields = tutti_now() - began >= SPIN_TIME ? long_yields + 1 : 0;
}

void wait_poll(tutti_request_t *request)
{
    engine_t *engine = request->engine;
    int64_t now = tutti_now();
    bool moved = false, is_metered = metering_enter_wait(engine);

    if (engine_try_lock(engine)) {
        moved = engine_drive(engine, now);
        timeouts_check_message(engine, request, now, true);
        engine_unlock(engine);
    }
    watch_device(engine);
    moved |= drive_nonblocking(engine, now);
    engine_list_park_idle(now); /* a rank that never sleeps must still take other teams' messages */
    /* A loop of tests would keep the peer that it waits for off the core. */
    if (engine->team->crowded && !moved && !request_ended(request))
        sched_yield();
    if (is_metered)
        metering_leave_wait(engine);
}

static inline void wait_driving(tutti_request_t *request, int64_t longest_wait, bool alone)
{
    engine_t *engine = request->engine;
    struct pollfd watched[MOST_WATCHED];
    wait_state_t waiter = {.sleep_time = SHORTEST_SLEEP,
                           .only = alone ? engine : NULL,
                           .polls = longest_wait < BRIEF_WAIT,
                           .sleeper.wakeup = -1,
                           .watched = watched};
    int64_t began = tutti_now(), now = began, hook_called_at = began;
    progress_hook_t hook = {0};
    bool moved = !(request->nonblocking && request->slept_on), yields = false;
    bool is_metered = !alone && metering_enter_wait(engine);

    for (; !request_ended(request) && now - began <= longest_wait; now = tutti_now()) {
        if (moved) {
            note_progress(&waiter, now);
            sleeper_leave(&waiter.sleeper);
        }

        int64_t stalled = now - waiter.moved_at;
        if (hook.function && (stalled >= SPIN_TIME || now - hook_called_at >= SPIN_TIME)) {
            hook.function(hook.context);
            hook_called_at = now;
            engine_list_park_idle(now); /* as in wait_poll */
        } else if (stalled >= SLEEP_AFTER) {
            moved = sleep_once(&waiter, request, now, longest_wait - (now - began));
            continue;
        }
        if (!engine->team->crowded && stalled >= SPIN_TIME)
            yield_or_change_core();
        else if (engine->team->crowded && (yields || stalled >= CROWDED_SPIN_TIME))
            sched_yield();

        engine_lock(engine);
        moved = engine_drive(engine, now);
        timeouts_check_message(engine, request, now, waiter.polls);
        if (!engine->team->crowded && stalled < SPIN_TIME &&
            engine_list_nonblocking() == engine->entry.nonblocking)
            engine_spin(engine, request);
        yields = engine->team->crowded && gives_way(engine);
        hook = alone ? hook : engine->team->progress;
        engine_unlock(engine);
        moved |= !alone && drive_nonblocking(engine, now);
    }
    if (!request_ended(request)) {
        request->slept_on = !hook.function && !moved && now - waiter.moved_at >= SLEEP_AFTER;
        engine_list_park_idle(now); /* as in wait_poll */
    }
    if (is_metered)
        metering_leave_wait(engine);
    sleeper_leave(&waiter.sleeper);
}

void wait_at_most(tutti_request_t *request, int64_t longest_wait)
{
    wait_driving(request, longest_wait, false);
}

void wait_alone(tutti_request_t *request)
{
    wait_driving(request, TUTTI_FOREVER, true);
}

void progress_thread_run(const _Atomic bool *stop)
{
    struct pollfd watched[MOST_WATCHED];
    wait_state_t waiter = {.sleeper.wakeup = -1, .watched = watched};

    for (bool moved = true; !*stop;) {
        int64_t now = tutti_now();

        if (moved)
            note_progress(&waiter, now);
        if (!progress_thread_is_needed()) {
            sleeper_leave(&waiter.sleeper);
            progress_thread_idle = true;
            if (!progress_thread_is_needed() && !*stop)
                sem_wait(&progress_thread_wakeup);
            progress_thread_idle = false;
            moved = true;
        } else if (now - waiter.moved_at >= PROGRESS_THREAD_SLEEPS_AFTER) {
            moved = sleep_once(&waiter, NULL, now, LONGEST_SLEEP);
        } else if (!(moved = drive_nonblocking(NULL, now))) {
            sched_yield();
        }
    }
    sleeper_leave(&waiter.sleeper);
}
