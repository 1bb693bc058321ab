/* Undoes what the guard cannot prevent: a new signal stack, and the handlers that are installed by
 * the constructors of a module that does not guard itself first. */
#include "base/signal_guard.h"

#include <dlfcn.h>
#include <link.h>

#include "base/guard.h"
#include "base/linkage.h"

static _Thread_local stack_t saved_stack;
static _Thread_local int depth;

void signal_guard_enter(void)
{
    if (depth++ == 0)
        sigaltstack(NULL, &saved_stack);
    tutti_guard_enter();
}

void signal_guard_leave(void)
{
    int saved_errno = errno;

    tutti_guard_leave();
    if (--depth == 0)
        sigaltstack(&saved_stack, NULL);
    errno = saved_errno;
}

/* Any other handler that has changed is the program's, installed by another thread meanwhile. */
static void remove_handlers_of(const void *object, const struct sigaction *saved)
{
    for (int number = 1; number < NSIG; number++) {
        struct sigaction now;

        if (sigaction(number, NULL, &now) == 0 && now.sa_handler != saved[number].sa_handler &&
            linkage_brought_in(object, (const void *)now.sa_handler))
            guard_restore(number, &saved[number]);
    }
}

void *signal_guard_open(const char *path, int mode)
{
    struct sigaction saved[NSIG] = {0};
    struct link_map *object;

    for (int number = 1; number < NSIG; number++)
        sigaction(number, NULL, &saved[number]);
    signal_guard_enter();
    void *handle = dlopen(path, mode);
    signal_guard_leave();
    if (handle && dlinfo(handle, RTLD_DI_LINKMAP, &object) == 0) {
        tutti_guard_libraries(object->l_ld);
        remove_handlers_of(object->l_ld, saved);
    }
    return handle;
}
