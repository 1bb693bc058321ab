/* Starts a thread that the program need not know of. */
#include "base/thread.h"

#include <signal.h>
#include <tutti/component.h>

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
