/* The list of sleeping threads. */
#include "engine/sleepers.h"

#include <sys/eventfd.h>
#include <unistd.h>

#include "base/fork.h"

_Atomic int sleeper_count;
static LIST_HEAD(, sleeper) sleepers;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static void forget_in_child(void)
{
    LIST_INIT(&sleepers);
    sleeper_count = 0;
}

FORK_HOOK(sleepers, FORK_LEAF, .lock = &lock, .in_child = forget_in_child)

void sleepers_wake_all(void)
{
    pthread_mutex_lock(&lock);
    for (sleeper_t *sleeper = LIST_FIRST(&sleepers); sleeper; sleeper = LIST_NEXT(sleeper, link))
        eventfd_write(sleeper->wakeup, 1);
    pthread_mutex_unlock(&lock);
}

void sleeper_arm(sleeper_t *sleeper)
{
    if (sleeper->wakeup >= 0) {
        eventfd_read(sleeper->wakeup, &(eventfd_t){0});
        return;
    }
    sleeper->wakeup = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (sleeper->wakeup < 0)
        return;
    pthread_mutex_lock(&lock);
    LIST_INSERT_HEAD(&sleepers, sleeper, link);
    sleeper_count++;
    pthread_mutex_unlock(&lock);
}

void sleeper_leave(sleeper_t *sleeper)
{
    if (sleeper->wakeup < 0)
        return;
    pthread_mutex_lock(&lock);
    LIST_REMOVE(sleeper, link);
    sleeper_count--;
    pthread_mutex_unlock(&lock);
    close(sleeper->wakeup);
    sleeper->wakeup = -1;
}
