/* The service thread's life, and pausing it between two turns. */
#include "net/service.h"

#include <errno.h>
#include <string.h>
#include <time.h>

#include "base/clock.h"
#include "base/fork.h"
#include "base/thread.h"

/* In a turn, slow work may begin for this long after the first has. */
#define BLOCKING_WINDOW (2 * MILLISECOND)

/* A callback may be waiting for the very thread that forks. */
enum { FORK_WAIT_SECONDS = 2 };

/* The thread holds the lock only between its turns. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;

static struct {
    loop_t loop;
    pthread_t thread;
    bool running, in_turn;
    int pauses;
} service;

static _Thread_local bool on_service_thread;
static _Thread_local int64_t may_block_until; /* 0 until a callback of this turn asks */

/* A thread that has been stopped may find that the next one has started already. */
static void *run(void *unused)
{
    (void)unused;
    on_service_thread = true;
    pthread_mutex_lock(&lock);
    while (service.running && pthread_equal(service.thread, pthread_self())) {
        if (service.pauses > 0) {
            pthread_cond_wait(&changed, &lock);
            continue;
        }
        service.in_turn = true;
        pthread_mutex_unlock(&lock);
        may_block_until = 0;
        loop_wait(&service.loop, TUTTI_FOREVER);
        loop_dispatch(&service.loop);
        pthread_mutex_lock(&lock);
        service.in_turn = false;
        pthread_cond_broadcast(&changed);
    }
    pthread_mutex_unlock(&lock);
    return NULL;
}

/* Both need the lock. The deadline may be NULL. */
static void pause_thread(const struct timespec *deadline)
{
    service.pauses++;
    if (service.in_turn && !on_service_thread)
        loop_wake(&service.loop);
    for (int error = 0; service.in_turn && !on_service_thread && error == 0;)
        error = deadline ? pthread_cond_timedwait(&changed, &lock, deadline)
                         : pthread_cond_wait(&changed, &lock);
}

static void resume_thread(void)
{
    service.pauses--;
    pthread_cond_broadcast(&changed);
}

static tutti_status_t start(void)
{
    if (!loop_open_wakeup(&service.loop))
        return tutti_fail_errno(errno, "cannot start the thread tutti-service");

    tutti_status_t status = thread_start(&service.thread, "tutti-service", run, NULL);
    service.running = status == TUTTI_OK;
    if (!service.running)
        loop_close_wakeup(&service.loop);
    return status;
}

tutti_status_t service_add(watcher_t *watcher)
{
    pthread_mutex_lock(&lock);

    tutti_status_t status = service.running ? TUTTI_OK : start();
    if (status == TUTTI_OK) {
        loop_add(&service.loop, watcher);
        loop_wake(&service.loop);
    }
    pthread_mutex_unlock(&lock);
    return status;
}

/* A thread cannot join itself, so one that removes its last watcher sleeps until there are more. */
void service_remove(watcher_t *watcher)
{
    pthread_mutex_lock(&lock);
    pause_thread(NULL);
    loop_remove(&service.loop, watcher);

    pthread_t thread = service.thread;
    bool stops = !service.loop.first && !on_service_thread;

    if (stops) {
        service.running = false;
        loop_close_wakeup(&service.loop);
    }
    resume_thread();
    pthread_mutex_unlock(&lock);
    if (stops)
        pthread_join(thread, NULL);
}

void service_trigger(watcher_t *watcher)
{
    pthread_mutex_lock(&lock);
    loop_trigger(&service.loop, watcher);
    pthread_mutex_unlock(&lock);
}

bool service_may_block(watcher_t *watcher)
{
    int64_t now = tutti_now();

    if (may_block_until == 0)
        may_block_until = now + BLOCKING_WINDOW;
    if (now >= may_block_until)
        watcher->triggered = true;
    return now < may_block_until;
}

/* So the child finds no transport's library in the middle of a call by this thread. */
static void before_fork(void)
{
    struct timespec deadline;

    clock_gettime(CLOCK_REALTIME, &deadline);
    deadline.tv_sec += FORK_WAIT_SECONDS;
    pthread_mutex_lock(&lock);
    pause_thread(&deadline);
    pthread_mutex_unlock(&lock);
}

static void after_fork_in_parent(void)
{
    pthread_mutex_lock(&lock);
    resume_thread();
    pthread_mutex_unlock(&lock);
}

static void after_fork_in_child(void)
{
    loop_close_wakeup(&service.loop);
    memset(&service, 0, sizeof service);
    on_service_thread = false;
    pthread_mutex_init(&lock, NULL);
    pthread_cond_init(&changed, NULL);
}

FORK_HOOK(service, FORK_SERVICE, .before = before_fork, .in_parent = after_fork_in_parent,
          .in_child = after_fork_in_child)
