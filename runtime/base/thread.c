/* Starts a thread that the program need not know of. */
#include "base/thread.h"

#include <sched.h>
#include <signal.h>
#include <sys/syscall.h>
#include <time.h>
#include <tutti/component.h>
#include <unistd.h>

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

void thread_shorten_slice(void)
{
    enum { SHORTEST_SLICE = 100000 };
    struct {
        uint32_t size, policy;
        uint64_t flags;
        int32_t nice;
        uint32_t priority;
        uint64_t runtime, deadline, period;
    } attributes = {0}; /* the kernel's struct sched_attr, which older headers lack */

    if (syscall(SYS_sched_getattr, 0, &attributes, sizeof attributes, 0) != 0 ||
        attributes.policy != SCHED_OTHER)
        return;
    attributes.runtime = SHORTEST_SLICE;
    syscall(SYS_sched_setattr, 0, &attributes, 0);
}
