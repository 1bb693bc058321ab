/* What guarded libraries call in place of the C library's functions for signals and variables. */
#include "base/guard.h"

#include <dlfcn.h>
#include <link.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <tutti/guard.h>

#include "base/linkage.h"

static _Thread_local int depth;

void tutti_guard_enter(void)
{
    depth++;
}

void tutti_guard_leave(void)
{
    depth--;
}

/* ---- Signals ---- */

/* A library is told that this was the handler before its own, and so names it to put that back. */
static void never_installed(int number)
{
    (void)number;
}

static struct {
    _Atomic bool known;
    _Atomic sighandler_t handler;
} displaced[NSIG];

static bool puts_back(int number, sighandler_t handler)
{
    return handler == never_installed || (number > 0 && number < NSIG && displaced[number].known &&
                                          displaced[number].handler == handler);
}

/* OpenSSL and others try an instruction under a plain handler of SIGILL, and restore the old one at
 * once. They would die without it. A handler that is to stay, and report a crash, wants siginfo. */
static bool tries_an_instruction(int number, const struct sigaction *action)
{
    static _Thread_local bool trying;

    if (number != SIGILL || (!trying && action->sa_flags & SA_SIGINFO))
        return false;
    trying = !trying;
    return true;
}

static int guarded_sigaction(int number, const struct sigaction *action, struct sigaction *before)
{
    if (!action || (!puts_back(number, action->sa_handler) &&
                    (depth == 0 || tries_an_instruction(number, action))))
        return sigaction(number, action, before);
    if (before)
        *before = (struct sigaction){.sa_handler = never_installed};
    return 0;
}

static sighandler_t guarded_signal(int number, sighandler_t handler)
{
    return depth == 0 && !puts_back(number, handler) ? signal(number, handler) : never_installed;
}

/* ---- Variables ---- */

/* The newest comes first. None is freed, since a caller of getenv may keep its value. */
typedef struct variable {
    struct variable *older;
    char *value; /* NULL: unset */
    char name[];
} variable_t;

static variable_t *_Atomic variables;

static char *guarded_getenv(const char *name)
{
    for (variable_t *variable = depth ? variables : NULL; variable; variable = variable->older)
        if (strcmp(variable->name, name) == 0)
            return variable->value;
    return getenv(name);
}

static int assign(const char *name, size_t name_length, const char *value)
{
    variable_t *variable = calloc(1, sizeof *variable + name_length + strlen(value ?: "") + 2);

    if (!variable)
        return -1;
    memcpy(variable->name, name, name_length);
    if (value)
        variable->value = memcpy(variable->name + name_length + 1, value, strlen(value) + 1);

    const char *now = guarded_getenv(variable->name);
    if (now && value ? strcmp(now, value) == 0 : now == value) {
        free(variable);
        return 0;
    }
    while (!atomic_compare_exchange_weak(&variables, &variable->older, variable))
        continue;
    return 0;
}

static int guarded_setenv(const char *name, const char *value, int overwrite)
{
    if (depth == 0)
        return setenv(name, value, overwrite);
    return !overwrite && guarded_getenv(name) ? 0 : assign(name, strlen(name), value);
}

static int guarded_unsetenv(const char *name)
{
    return depth == 0 ? unsetenv(name) : assign(name, strlen(name), NULL);
}

static int guarded_putenv(char *pair)
{
    size_t length = strcspn(pair, "=");

    return depth == 0 ? putenv(pair)
                      : assign(pair, length, pair[length] ? pair + length + 1 : NULL);
}

bool tutti_guard_preset(const char *name, const char *value)
{
    tutti_guard_enter();
    int result = guarded_setenv(name, value, false);
    tutti_guard_leave();
    return result == 0;
}

#define GUARDED(name)                                                                              \
    {                                                                                              \
#name, (void (*)(void))guarded_##name                                                      \
    }

void tutti_guard_libraries(const void *address)
{
    static const symbol_binding_t bindings[] = {GUARDED(sigaction),
                                                GUARDED(signal),
                                                GUARDED(getenv),
                                                GUARDED(setenv),
                                                GUARDED(unsetenv),
                                                GUARDED(putenv),
                                                {0}};

    linkage_rebind(address, bindings);
}

void tutti_guard_replace(const void *address, const char *name, void (*function)(void))
{
    linkage_rebind(address, (symbol_binding_t[]){{name, function}, {0}});
}

/* ---- What the guard cannot prevent, and so undoes: a new signal stack, and the handlers that are
 * installed by the constructors of a module that does not guard itself first. ---- */

static _Thread_local stack_t saved_stack;
static _Thread_local int stack_depth;

void signal_guard_enter(void)
{
    if (stack_depth++ == 0)
        sigaltstack(NULL, &saved_stack);
    tutti_guard_enter();
}

void signal_guard_leave(void)
{
    int saved_errno = errno;

    tutti_guard_leave();
    if (--stack_depth == 0)
        sigaltstack(&saved_stack, NULL);
    errno = saved_errno;
}

/* Removes a handler that a library installed before it was guarded. That library can then no longer
 * put `before` back, over what the program may have installed by then. */
static void restore(int number, const struct sigaction *before)
{
    displaced[number].handler = before->sa_handler;
    displaced[number].known = true;
    sigaction(number, before, NULL);
}

/* Any other handler that has changed is the program's, installed by another thread meanwhile. */
static void remove_handlers_of(const void *object, const struct sigaction *saved)
{
    for (int number = 1; number < NSIG; number++) {
        struct sigaction now;

        if (sigaction(number, NULL, &now) == 0 && now.sa_handler != saved[number].sa_handler &&
            linkage_brought_in(object, (const void *)now.sa_handler))
            restore(number, &saved[number]);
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
