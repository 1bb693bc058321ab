/* Starts and stops the progress thread. */
#include "engine/progress_thread.h"

#include "base/thread.h"
#include "engine/wait.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static int holders;
static pthread_t thread;
static _Atomic bool stop;

static void forget_in_child(void)
{
    holders = 0;
    pthread_mutex_init(&lock, NULL);
}

__attribute__((constructor)) static void watch_forks(void)
{
    pthread_atfork(NULL, NULL, forget_in_child);
}

static void *serve(void *unused)
{
    (void)unused;
    wait_serve(&stop);
    return NULL;
}

tutti_status_t progress_thread_hold(void)
{
    tutti_status_t status = TUTTI_OK;

    pthread_mutex_lock(&lock);
    if (holders == 0) {
        stop = false;
        status = thread_start(&thread, "tutti-progress", serve, NULL);
    }
    holders += status == TUTTI_OK;
    pthread_mutex_unlock(&lock);
    return status;
}

void progress_thread_release(void)
{
    pthread_mutex_lock(&lock);
    if (--holders == 0) {
        stop = true;
        sleepers_wake();
        pthread_join(thread, NULL);
    }
    pthread_mutex_unlock(&lock);
}
