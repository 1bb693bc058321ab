/* MPICH polls UCX without ever yielding, so that each of its waits takes a time slice where ranks
 * outnumber the idle cores. A program that is linked with this file yields for it. */
#include <dlfcn.h>
#include <sched.h>

typedef unsigned (*progress_fn)(void *worker);

unsigned ucp_worker_progress(void *worker)
{
    static _Thread_local progress_fn next;
    static _Thread_local unsigned idle_polls;

    if (!next)
        next = (progress_fn)dlsym(dlopen("libucp.so.0", RTLD_LAZY | RTLD_NOLOAD), __func__);

    unsigned events = next(worker);

    if (events == 0 && ++idle_polls % 16 == 0)
        sched_yield();
    return events;
}
