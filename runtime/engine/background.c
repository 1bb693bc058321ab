/* The life of the progress thread and of the attendant, and the attendant's work. */
#include "engine/background.h"

#include <errno.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "base/array.h"
#include "base/fork.h"
#include "base/thread.h"
#include "engine/wait.h"

enum { PAUSE_MS = 100, MOST_POLLS = 64 };

typedef struct {
    const char *name;
    void *(*body)(void *worker);
    pthread_mutex_t lock;
    int holders;
    bool runs;
    pthread_t thread;
    _Atomic bool stop;
    int wakeup; /* an eventfd that is written with `stop` */
} worker_t;

static void *serve(void *worker)
{
    progress_thread_run(&((worker_t *)worker)->stop);
    return NULL;
}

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
 * connect and to close. So the attendant polls each one a few times a second, and destroying a team
 * stays local while other ranks compute, or close their teams in another order. It runs no call. */
static void *attend(void *worker)
{
    while (poll(&(struct pollfd){((worker_t *)worker)->wakeup, POLLIN, 0}, 1, PAUSE_MS) <= 0) {
        engine_list_park_idle(tutti_now());
        for (engine_t *engine = engine_list_first(); engine; engine = engine->entry.next_active) {
            if (engine_try_lock(engine)) {
                poll_networks(engine);
                engine_unlock(engine);
            }
        }
    }
    return NULL;
}

/* In the order of their bits. */
static worker_t workers[] = {{"tutti-progress", serve, .lock = PTHREAD_MUTEX_INITIALIZER},
                             {"tutti-attendant", attend, .lock = PTHREAD_MUTEX_INITIALIZER}};

static void forget_in_child(void)
{
    for (size_t i = 0; i < COUNT_OF(workers); i++) {
        workers[i].holders = 0;
        workers[i].runs = false;
        pthread_mutex_init(&workers[i].lock, NULL);
    }
}

/* The locks are not taken: one is held while its thread ends, whose callback may be what forks. */
FORK_HOOK(threads, FORK_LEAF, .in_child = forget_in_child)

static tutti_status_t start(worker_t *worker)
{
    worker->stop = false;
    worker->wakeup = eventfd(0, EFD_CLOEXEC);
    if (worker->wakeup < 0)
        return tutti_fail_errno(errno, "cannot start the thread %s", worker->name);

    tutti_status_t status = thread_start(&worker->thread, worker->name, worker->body, worker);

    if (status != TUTTI_OK)
        close(worker->wakeup);
    return status;
}

static tutti_status_t hold(worker_t *worker)
{
    pthread_mutex_lock(&worker->lock);

    tutti_status_t status = worker->runs ? TUTTI_OK : start(worker);

    worker->runs = status == TUTTI_OK;
    worker->holders += status == TUTTI_OK;
    pthread_mutex_unlock(&worker->lock);
    return status;
}

/* A callback may destroy a team, and so its thread stays until another one lets go of it. */
static void release(worker_t *worker)
{
    pthread_mutex_lock(&worker->lock);
    if (--worker->holders == 0 && !pthread_equal(worker->thread, pthread_self())) {
        worker->runs = false;
        worker->stop = true;
        eventfd_write(worker->wakeup, 1);
        progress_thread_wake();
        pthread_join(worker->thread, NULL);
        close(worker->wakeup);
    }
    pthread_mutex_unlock(&worker->lock);
}

tutti_status_t background_hold(unsigned threads)
{
    for (size_t i = 0; i < COUNT_OF(workers); i++) {
        tutti_status_t status = threads >> i & 1 ? hold(&workers[i]) : TUTTI_OK;

        if (status != TUTTI_OK) {
            background_release(threads & ((1U << i) - 1));
            return status;
        }
    }
    return TUTTI_OK;
}

void background_release(unsigned threads)
{
    for (size_t i = 0; i < COUNT_OF(workers); i++)
        if (threads >> i & 1)
            release(&workers[i]);
}
