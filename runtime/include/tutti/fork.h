/* Process-wide locks and state, across a fork. A child has only the thread that forked, so a lock
 * that another held would stay locked for ever. Tutti has one fork handler, which takes all such
 * locks in one order. Use this, and not pthread_atfork, whose order is that of loading. */
#ifndef TUTTI_FORK_H
#define TUTTI_FORK_H

#include <pthread.h>
#include <stdbool.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Each of the first four may be NULL. The functions run while `lock` is held. */
typedef struct tutti_fork_hook {
    pthread_mutex_t *lock;
    void (*before)(void), (*in_parent)(void), (*in_child)(void);

    struct tutti_fork_hook *next; /* these two are the runtime's */
    bool entered;
} tutti_fork_hook_t;

typedef enum {
    TUTTI_FORK_CALLER,   /* the lock may be held over calls of tutti.h and tutti/channel.h */
    TUTTI_FORK_COMPONENT /* the runtime may be the caller; no other lock of this kind is held */
} tutti_fork_order_t;

/* For good, so the hook's object is never unloaded. No module is. */
void tutti_fork_add_hook(tutti_fork_order_t order, tutti_fork_hook_t *hook);

/* At file scope: `TUTTI_FORK_HOOK(cache, TUTTI_FORK_COMPONENT, .lock = &cache_lock)`. */
#define TUTTI_FORK_HOOK(name, order, ...)                                                          \
    __attribute__((constructor)) static void add_fork_hook_##name(void)                            \
    {                                                                                              \
        static tutti_fork_hook_t hook = {__VA_ARGS__};                                             \
                                                                                                   \
        tutti_fork_add_hook(order, &hook);                                                         \
    }

#ifdef __cplusplus
}
#endif

#endif
