/* The loop: descriptors, timers, triggers, and watchers that come and go in a turn. */
#include <pthread.h>
#include <sys/resource.h>

#include "listening.h"
#include "net/loop.h"

static loop_t loop;
static watcher_t watchers[1000];
static int calls[1000];

static void count_call(watcher_t *watcher)
{
    calls[watcher - watchers]++;
}

static void add_watchers(int count, void (*callback)(watcher_t *watcher), int fd)
{
    loop = (loop_t){0};
    for (int i = 0; i < count; i++) {
        watchers[i] = WATCHER(callback);
        watchers[i].fd = fd;
        calls[i] = 0;
        loop_add(&loop, &watchers[i]);
    }
}

TEST(loop, sleeps_until_the_first_timer_or_its_own_deadline)
{
    int64_t deadline = deadline_after(2 * MILLISECOND);

    add_watchers(3, count_call, -1);
    watchers[0].due = deadline_after(10 * PATIENT);
    loop_wait(&loop, deadline);
    EXPECT(tutti_now() >= deadline);
    loop_dispatch(&loop);
    watchers[1].due = deadline_after(2 * MILLISECOND);
    loop_wait(&loop, TUTTI_FOREVER);
    EXPECT(tutti_now() >= watchers[1].due && watchers[1].fired == WATCHER_DUE);
    loop_dispatch(&loop);
    EXPECT(calls[0] == 0 && calls[1] == 1 && calls[2] == 0);
}

TEST(loop, tells_each_of_many_watchers_of_its_own_descriptor)
{
    stream_t ends[2];

    make_pair(ends);
    EXPECT(stream_write_all(&ends[0], "x", 1, 0));
    for (int count = 6; count <= 600; count *= 10) {
        add_watchers(count, count_call, -1);
        for (int i = 0; i < count; i++)
            watchers[i].fd = i % 3 == 2 ? -1 : ends[i % 3].fd;
        loop_wait(&loop, deadline_after(PATIENT));
        for (int i = 0; i < count; i++)
            EXPECT_EQUAL(watchers[i].fired, i % 3 == 1 ? WATCHER_READY : 0);
    }
    stream_close(&ends[0]);
    stream_close(&ends[1]);
}

/* poll(2) refuses more entries than the process may have descriptors. */
static void wait_beyond_the_limit(int rank, int size, void *argument)
{
    struct rlimit usual;
    stream_t ends[2];

    (void)rank, (void)size, (void)argument;
    make_pair(ends);
    add_watchers(100, count_call, ends[0].fd);
    watchers[7].fd = -1;
    getrlimit(RLIMIT_NOFILE, &usual);
    EXPECT_EQUAL(setrlimit(RLIMIT_NOFILE, &(struct rlimit){50, usual.rlim_max}), 0);
    loop_wait(&loop, TUTTI_FOREVER);
    EXPECT_EQUAL(setrlimit(RLIMIT_NOFILE, &usual), 0);
    for (int i = 0; i < 100; i++)
        EXPECT_EQUAL(watchers[i].fired, i == 7 ? 0 : WATCHER_READY);
}

TEST(loop, that_cannot_poll_has_every_descriptor_tried)
{
    run_ranks(1, wait_beyond_the_limit);
}

/* The last to be added is called first. */
static void remove_self_and_next(watcher_t *watcher)
{
    count_call(watcher);
    loop_remove(&loop, watcher);
    loop_remove(&loop, watcher - 1);
}

TEST(loop, calls_no_watcher_that_was_removed_in_the_same_turn)
{
    add_watchers(4, remove_self_and_next, -1);
    for (int i = 0; i < 4; i++)
        loop_trigger(&loop, &watchers[i]);
    loop_wait(&loop, TUTTI_FOREVER);
    loop_dispatch(&loop);
    EXPECT(!loop.first && calls[0] == 0 && calls[1] == 1 && calls[2] == 0 && calls[3] == 1);
}

static void count_and_remove(watcher_t *watcher)
{
    count_call(watcher);
    loop_remove(&loop, watcher);
}

static void *add_and_trigger(void *argument)
{
    for (int i = 0; i < 1000; i++) {
        watchers[i] = WATCHER(count_and_remove);
        loop_add(&loop, &watchers[i]);
        loop_trigger(&loop, &watchers[i]);
        if (i % 50 == 0)
            sleep_until(deadline_after(100 * MICROSECOND));
    }
    return argument;
}

TEST(loop, misses_no_watcher_that_another_thread_adds_and_triggers)
{
    int64_t deadline = deadline_after(PATIENT);
    pthread_t thread;

    add_watchers(0, NULL, -1);
    memset(calls, 0, sizeof calls);
    EXPECT(loop_open_wakeup(&loop));
    EXPECT_EQUAL(pthread_create(&thread, NULL, add_and_trigger, NULL), 0);
    for (int i = 0; i < 1000; i++) {
        while (calls[i] == 0) {
            loop_wait(&loop, deadline);
            EXPECT(tutti_now() < deadline);
            loop_dispatch(&loop);
        }
    }
    pthread_join(thread, NULL);
    EXPECT(!loop.first);
    loop_close_wakeup(&loop);
}
