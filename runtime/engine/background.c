/* The life of the progress thread, and the teams' work on the service thread. */
#include "engine/background.h"

#include "base/array.h"
#include "base/clock.h"
#include "base/fork.h"
#include "base/report.h"
#include "base/thread.h"
#include "engine/wait.h"
#include "net/service.h"

#define POLL_EVERY (100 * MILLISECOND)

enum { MOST_POLLS = 64 };

/* ---- Polling the networks ---- */

/* Requests are left to the program's threads, but messages that none has asked for are not. */
static void poll_networks(engine_t *engine)
{
    bool moved = engine->open && engine->team->networked;

    for (int polls = 0; moved && polls < MOST_POLLS; polls++) {
        moved = !engine_is_busy(engine) && engine_drive(engine, tutti_now());
        for (int i = 0; engine_is_busy(engine) && i < engine->team->routes.count; i++) {
            const route_t *route = &engine->team->routes.routes[i];

            moved |= !route->tl->lending.reserve && route->tl->progress(route->context, true);
        }
        if (moved)
            sleepers_wake(); /* what was to wake one may be gone */
    }
}

/* A network transport answers its peers only when it is polled, and a peer needs an answer to
 * connect and to close. So the service thread polls each one a few times a second, and destroying a
 * team stays local while other ranks compute, or close their teams in another order. It runs no
 * call. */
static void on_timer(watcher_t *watcher)
{
    watcher->due = deadline_after(POLL_EVERY);
    engine_list_park_idle(tutti_now());
    for (engine_t *engine = engine_list_first(); engine; engine = engine->entry.next_active) {
        if (engine_try_lock(engine)) {
            poll_networks(engine);
            engine_unlock(engine);
        }
    }
}

static watcher_t timer;

static tutti_status_t start_polling(void)
{
    timer = WATCHER(on_timer);
    timer.due = deadline_after(POLL_EVERY);
    return service_add(&timer);
}

static void stop_polling(void)
{
    service_remove(&timer);
}

/* ---- The progress thread ---- */

static struct {
    pthread_t thread;
    _Atomic bool runs, stop;
} progress;

bool background_has_progress_thread(void)
{
    return progress.runs;
}

static void *run_progress(void *unused)
{
    progress_thread_run(&progress.stop);
    return unused;
}

static tutti_status_t start_progress(void)
{
    progress.stop = false;
    if (!progress.runs)
        TRY(thread_start(&progress.thread, "tutti-progress", run_progress, NULL));
    progress.runs = true;
    return TUTTI_OK;
}

/* A callback may destroy a team, and then its thread stays until another one lets go of it. */
static void stop_progress(void)
{
    if (pthread_equal(progress.thread, pthread_self()))
        return;
    progress.runs = false;
    progress.stop = true;
    progress_thread_wake();
    pthread_join(progress.thread, NULL);
}

/* ---- Holding them ---- */

typedef struct {
    tutti_status_t (*start)(void);
    void (*stop)(void);
    pthread_mutex_t lock;
    int holders;
} background_t;

/* In the order of their bits. */
static background_t backgrounds[] = {
    {start_progress, stop_progress, .lock = PTHREAD_MUTEX_INITIALIZER},
    {start_polling, stop_polling, .lock = PTHREAD_MUTEX_INITIALIZER}};

static void forget_in_child(void)
{
    progress.runs = false;
    for (size_t i = 0; i < COUNT_OF(backgrounds); i++) {
        backgrounds[i].holders = 0;
        pthread_mutex_init(&backgrounds[i].lock, NULL);
    }
}

/* The locks are not taken: one is held while its thread ends, whose callback may be what forks. */
FORK_HOOK(threads, FORK_LEAF, .in_child = forget_in_child)

static tutti_status_t hold(background_t *background)
{
    pthread_mutex_lock(&background->lock);

    tutti_status_t status = background->holders > 0 ? TUTTI_OK : background->start();

    background->holders += status == TUTTI_OK;
    pthread_mutex_unlock(&background->lock);
    return status;
}

static void release(background_t *background)
{
    pthread_mutex_lock(&background->lock);
    if (--background->holders == 0)
        background->stop();
    pthread_mutex_unlock(&background->lock);
}

tutti_status_t background_hold(unsigned threads)
{
    for (size_t i = 0; i < COUNT_OF(backgrounds); i++) {
        tutti_status_t status = threads >> i & 1 ? hold(&backgrounds[i]) : TUTTI_OK;

        if (status != TUTTI_OK) {
            background_release(threads & ((1U << i) - 1));
            return status;
        }
    }
    return TUTTI_OK;
}

void background_release(unsigned threads)
{
    for (size_t i = 0; i < COUNT_OF(backgrounds); i++)
        if (threads >> i & 1)
            release(&backgrounds[i]);
}
