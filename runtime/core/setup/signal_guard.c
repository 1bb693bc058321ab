/* Saves and restores the process's signal handlers, and the thread's signal stack. */
#include "core/setup/signal_guard.h"

#include <errno.h>
#include <pthread.h>
#include <signal.h>

/* Only the first to enter saves: a later one could see a handler that is about to be removed. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct sigaction saved[NSIG];
static int guards;
static _Thread_local stack_t saved_stack;

void signal_guard_enter(void)
{
    sigaltstack(NULL, &saved_stack);
    pthread_mutex_lock(&lock);
    if (guards++ == 0)
        for (int number = 1; number < NSIG; number++)
            sigaction(number, NULL, &saved[number]);
    pthread_mutex_unlock(&lock);
}

/* Only what has changed is set, since setting a signal to be ignored discards a pending one. */
void signal_guard_leave(void)
{
    int saved_errno = errno;

    pthread_mutex_lock(&lock);
    for (int number = 1; number < NSIG; number++) {
        struct sigaction now;

        if (sigaction(number, NULL, &now) == 0 &&
            (now.sa_handler != saved[number].sa_handler || now.sa_flags != saved[number].sa_flags))
            sigaction(number, &saved[number], NULL);
    }
    guards--;
    pthread_mutex_unlock(&lock);
    sigaltstack(&saved_stack, NULL);
    errno = saved_errno;
}
