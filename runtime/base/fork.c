/* The one fork handler. */
#include "base/fork.h"

#include <stdatomic.h>
#include <time.h>

/* Modules add hooks under the loader's lock, so adding takes none. */
static tutti_fork_hook_t *_Atomic hooks[FORK_STAGES];
static pthread_mutex_t forking = PTHREAD_MUTEX_INITIALIZER;

void fork_add_hook(fork_stage_t stage, tutti_fork_hook_t *hook)
{
    hook->next = hooks[stage];
    while (!atomic_compare_exchange_weak(&hooks[stage], &hook->next, hook))
        continue;
}

void tutti_fork_add_hook(tutti_fork_order_t order, tutti_fork_hook_t *hook)
{
    fork_add_hook(order == TUTTI_FORK_CALLER ? FORK_CALLER : FORK_COMPONENT, hook);
}

static bool acquire(pthread_mutex_t *lock)
{
    struct timespec deadline;

    clock_gettime(CLOCK_REALTIME, &deadline);
    deadline.tv_sec += FORK_LOCK_SECONDS;
    return pthread_mutex_timedlock(lock, &deadline) == 0;
}

static void before_fork(void)
{
    pthread_mutex_lock(&forking);
    for (int stage = 0; stage < FORK_STAGES; stage++) {
        for (tutti_fork_hook_t *hook = hooks[stage]; hook; hook = hook->next) {
            hook->entered = !hook->lock || acquire(hook->lock);
            if (hook->entered && hook->before)
                hook->before();
        }
    }
}

static void after_fork(bool in_child)
{
    for (int stage = FORK_STAGES; stage-- > 0;) {
        for (tutti_fork_hook_t *hook = hooks[stage]; hook; hook = hook->next) {
            void (*after)(void) = in_child ? hook->in_child : hook->in_parent;

            if (hook->entered && after)
                after();
            if (hook->entered && hook->lock)
                pthread_mutex_unlock(hook->lock);
        }
    }
    pthread_mutex_unlock(&forking);
}

static void after_fork_in_parent(void)
{
    after_fork(false);
}

static void after_fork_in_child(void)
{
    after_fork(true);
}

__attribute__((constructor)) static void watch_forks(void)
{
    pthread_atfork(before_fork, after_fork_in_parent, after_fork_in_child);
}
