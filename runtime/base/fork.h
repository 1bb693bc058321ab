/* The order of the process-wide locks, in which a fork takes them all. A thread that holds one may
 * take only those of a later stage. Every such lock needs a hook; see tutti/fork.h. */
#pragma once

#include <tutti/fork.h>

typedef enum {
    FORK_SERVICE,    /* no lock: the service thread ends its turn, which may take any of these */
    FORK_CALLER,     /* TUTTI_FORK_CALLER: the NCCL plugin */
    FORK_NETWORKS,   /* the list of networks, and then each one */
    FORK_LOADER,     /* held while a module loads */
    FORK_TRANSPORTS, /* held while a network library starts or ends */
    FORK_CONTROL_THREAD, /* its start and end */
    FORK_CONTROL,        /* its links, and the health of all teams */
    FORK_IPC,            /* held while an MC classifies */
    FORK_COMPONENT,      /* TUTTI_FORK_COMPONENT */
    FORK_LEAF,           /* no lock is taken under these, but for closing a stream */
    FORK_TLS,            /* calls of OpenSSL */
    FORK_STAGES
} fork_stage_t;

/* Other libraries' code runs under the early locks. It may itself fork, or call pthread_atfork,
 * which before glibc 2.36 waits for this very fork. So a lock that does not come is left as it is,
 * with its state, and that child is good only for an exec. */
enum { FORK_LOCK_SECONDS = 5 };

/* A team's own locks have no stage, since a child never uses the teams that it inherits. */
void fork_add_hook(fork_stage_t stage, tutti_fork_hook_t *hook);

/* At file scope: `FORK_HOOK(ids, FORK_LEAF, .lock = &ids_lock)`. */
#define FORK_HOOK(name, stage, ...)                                                                \
    __attribute__((constructor)) static void add_fork_hook_##name(void)                            \
    {                                                                                              \
        static tutti_fork_hook_t hook = {__VA_ARGS__};                                             \
                                                                                                   \
        fork_add_hook(stage, &hook);                                                               \
    }
