/* Keeps outside libraries from changing what belongs to the program: its signal handlers and its
 * environment. UCX takes SIGSEGV as it loads, libfabric takes SIGINT, and PMIx calls setenv.
 *
 * While a thread is inside the guard, a guarded library's calls on that thread install no handler,
 * and the variables that they set are seen only from inside. Elsewhere its calls work as ever,
 * except those that would put back a handler which it believes it has replaced. */
#ifndef TUTTI_GUARD_H
#define TUTTI_GUARD_H

#include <tutti/component.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Guards the shared object that holds `address`, and all that it is linked to. The runtime does so
 * for each module once it has loaded. To be ahead of its libraries' constructors, a module calls
 * this from a constructor of its own, and is linked with `-z initfirst`. */
void tutti_guard_libraries(const void *address);

/* From now on the shared object that holds `address`, and all that it is linked to, call `function`
 * in place of the C library's `name`, on every thread. */
void tutti_guard_replace(const void *address, const char *name, void (*function)(void));

/* These nest. A module is loaded inside the guard. */
void tutti_guard_enter(void);
void tutti_guard_leave(void);

/* Inside the guard, gives a variable that has no value this one. False: out of memory. */
bool tutti_guard_preset(const char *name, const char *value);

#ifdef __cplusplus
}
#endif

#endif
