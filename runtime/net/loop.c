/* The loop is poll(2), which unlike epoll takes no descriptor and shares nothing with a child. */
#include "net/loop.h"

#include <stdlib.h>
#include <sys/eventfd.h>
#include <sys/param.h>
#include <unistd.h>

#include "base/clock.h"
#include "net/socket.h"

#define RETRY_AFTER (10 * MILLISECOND)

enum { POLLS_ON_STACK = 256 };

bool loop_open_wakeup(loop_t *loop)
{
    loop->wakeup = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    return loop->has_wakeup = loop->wakeup >= 0;
}

void loop_close_wakeup(loop_t *loop)
{
    if (loop->has_wakeup)
        close(loop->wakeup);
    loop->has_wakeup = false;
}

/* Other threads change only the head of the list, so a walk needs no lock. */
void loop_add(loop_t *loop, watcher_t *watcher)
{
    watcher->fired = 0;
    watcher->next = loop->first;
    while (!atomic_compare_exchange_weak(&loop->first, &watcher->next, watcher))
        continue;
}

void loop_remove(loop_t *loop, watcher_t *watcher)
{
    watcher_t *before = watcher;

    if (loop->next_dispatched == watcher)
        loop->next_dispatched = watcher->next;
    if (atomic_compare_exchange_strong(&loop->first, &before, watcher->next))
        return;
    while (before->next != watcher)
        before = before->next;
    before->next = watcher->next;
}

void loop_wake(const loop_t *loop)
{
    if (loop->has_wakeup)
        eventfd_write(loop->wakeup, 1);
}

void loop_trigger(const loop_t *loop, watcher_t *watcher)
{
    watcher->triggered = true;
    loop_wake(loop);
}

/* The wakeup comes first, and then each watcher that has a descriptor. */
static bool poll_watchers(const loop_t *loop, const watcher_t *first, struct pollfd *polls,
                          int64_t deadline)
{
    size_t count = 0;

    polls[count++] = (struct pollfd){loop->has_wakeup ? loop->wakeup : -1, POLLIN, 0};
    for (const watcher_t *at = first; at; at = at->next)
        if (at->fd >= 0)
            polls[count++] = (struct pollfd){at->fd, at->events, 0};
    return poll_until(polls, count, deadline) >= 0;
}

void loop_wait(loop_t *loop, int64_t deadline)
{
    watcher_t *first = loop->first;
    size_t count = 1;

    for (const watcher_t *at = first; at; at = at->next) {
        count += at->fd >= 0;
        deadline = at->triggered ? 0 : MIN(deadline, at->due);
    }

    struct pollfd few[POLLS_ON_STACK];
    struct pollfd *polls = count <= POLLS_ON_STACK ? few : calloc(count, sizeof *polls);
    bool polled = polls && poll_watchers(loop, first, polls, deadline);

    if (!polled)
        sleep_until(MIN(deadline, deadline_after(RETRY_AFTER)));
    if (loop->has_wakeup && (!polled || polls[0].revents))
        eventfd_read(loop->wakeup, &(eventfd_t){0});

    int64_t now = tutti_now();
    size_t index = 1;

    for (watcher_t *at = first; at; at = at->next) {
        at->fired = now >= at->due ? WATCHER_DUE : 0;
        if (at->fd >= 0 && (!polled || polls[index++].revents))
            at->fired |= WATCHER_READY;
        if (at->triggered && atomic_exchange(&at->triggered, false))
            at->fired |= WATCHER_TRIGGERED;
    }
    if (polls != few)
        free(polls);
}

void loop_dispatch(loop_t *loop)
{
    for (watcher_t *at = loop->first; at; at = loop->next_dispatched) {
        loop->next_dispatched = at->next;
        if (at->fired)
            at->callback(at);
    }
}
