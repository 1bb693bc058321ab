/* The simulated device's own thread, which runs while a queue has a flag or a callback, and the
 * calls that such work blocks. */
#include "internal.h"

#include <pthread.h>
#include <signal.h>
#include <unistd.h>

enum { QUEUE_DEPTH = 1024, NAP_MICROSECONDS = 20 };

static bool runs, driver_is_blocked;
static __thread bool is_own;

static void *run(void *unused)
{
    is_own = true;
    for (;; usleep(NAP_MICROSECONDS)) {
        SIM_LOCKED;

        sim_run_prompt_work();
        runs = sim_prompt_work(NULL) > 0;
        if (!runs)
            return unused;
    }
}

void sim_wake_thread(void)
{
    sigset_t all, callers;
    pthread_t thread;

    if (runs)
        return;
    runs = true;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &callers);
    if (pthread_create(&thread, NULL, run, NULL) != 0)
        sim_violation("cannot start the device's thread");
    pthread_sigmask(SIG_SETMASK, &callers, NULL);
    pthread_detach(thread);
}

bool sim_is_own_thread(void)
{
    return is_own;
}

void sim_await_turn(const char *name)
{
    if (is_own)
        sim_violation("a callback of the driver's calls %s", name);
    for (int64_t since = 0; driver_is_blocked;)
        sim_pause(&since);
}

void sim_make_room(const sim_queue_t *queue)
{
    if (sim_prompt_work(queue) == 0 || sim_backlog(queue) < QUEUE_DEPTH)
        return;
    driver_is_blocked = true;
    sim_counters.full_queues++;
    for (int64_t since = 0; sim_prompt_work(queue) > 0 && sim_backlog(queue) >= QUEUE_DEPTH;)
        sim_pause(&since);
    driver_is_blocked = false;
}

void sim_await_flags(void)
{
    for (int64_t since = 0; sim_prompt_work(NULL) > 0;)
        sim_pause(&since);
}
