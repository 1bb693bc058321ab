/* A network transport answers its peers only when it is polled, and a peer needs an answer to
 * connect and to close. So the attendant polls each one a few times a second, and destroying a team
 * stays local while other ranks compute, or close their teams in another order. It runs no call. */
#include "engine/attendant.h"

#include <poll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "base/thread.h"
#include "engine/roster.h"
#include "engine/wait.h"

enum { PAUSE_MS = 100, MOST_POLLS = 64 };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static int holders, stop; /* `stop` is an eventfd */
static pthread_t thread;

static void forget_in_child(void)
{
    holders = 0;
    pthread_mutex_init(&lock, NULL);
}

__attribute__((constructor)) static void watch_forks(void)
{
    pthread_atfork(NULL, NULL, forget_in_child);
}

static void poll_networks(const engine_t *engine)
{
    for (int i = 0; engine->open && !engine->inherited && i < engine->params.route_count; i++) {
        const route_t *route = &engine->interpreter.routes[i];
        int polls = 0;

        while (!route->tl->lending.reserve && polls < MOST_POLLS &&
               route->tl->progress(route->context, true))
            polls++;
        if (polls > 0)
            sleepers_wake(); /* what was to wake one may be gone */
    }
}

static void *attend(void *unused)
{
    (void)unused;
    while (poll(&(struct pollfd){stop, POLLIN, 0}, 1, PAUSE_MS) <= 0) {
        for (engine_t *engine = roster_first(); engine; engine = engine->next_enrolled) {
            if (engine_try_lock(engine)) {
                poll_networks(engine);
                engine_unlock(engine);
            }
        }
    }
    return NULL;
}

static tutti_status_t start(void)
{
    stop = eventfd(0, EFD_CLOEXEC);
    if (stop < 0)
        return tutti_fail(TUTTI_ERR_SYSTEM, "cannot make an eventfd: %m");

    tutti_status_t status = thread_start(&thread, "tutti-attendant", attend, NULL);

    if (status != TUTTI_OK)
        close(stop);
    return status;
}

tutti_status_t attendant_hold(void)
{
    pthread_mutex_lock(&lock);

    tutti_status_t status = holders == 0 ? start() : TUTTI_OK;

    holders += status == TUTTI_OK;
    pthread_mutex_unlock(&lock);
    return status;
}

void attendant_release(void)
{
    pthread_mutex_lock(&lock);
    if (--holders == 0) {
        eventfd_write(stop, 1);
        pthread_join(thread, NULL);
        close(stop);
    }
    pthread_mutex_unlock(&lock);
}
