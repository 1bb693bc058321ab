/* Starts a thread that the program need not know of. */
#include "base/thread.h"

#include <signal.h>
#include <time.h>
#include <tutti/component.h>

enum { EXIT_LOCK_SECONDS = 2 };

tutti_status_t thread_start(pthread_t *thread, const char *name, void *(*body)(void *),
                            void *argument)
{
    sigset_t all, before;

    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int error = pthread_create(thread, NULL, body, argument);
    pthread_sigmask(SIG_SETMASK, &before, NULL);

    if (error != 0)
        return tutti_fail_errno(error, "cannot start the thread %s", name);
    pthread_setname_np(*thread, name);
    return TUTTI_OK;
}

bool lock_at_exit(pthread_mutex_t *lock)
{
    struct timespec deadline;

    clock_gettime(CLOCK_REALTIME, &deadline);
    deadline.tv_sec += EXIT_LOCK_SECONDS;
    return pthread_mutex_timedlock(lock, &deadline) == 0;
}
