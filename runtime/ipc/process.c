/* This process's own, which a forked child starts afresh. */
#include "ipc/process.h"

#include <sys/auxv.h>
#include <tutti/component.h>
#include <unistd.h>

#include "base/fork.h"
#include "base/hash.h"

static ipc_process_t own = {.lock = PTHREAD_MUTEX_INITIALIZER};

static void empty(ipc_process_t *process, uint64_t id)
{
    process->id = id;
    process->unmapped = (pthread_cond_t)PTHREAD_COND_INITIALIZER;
    process->entries = process->bytes = process->exports.count = 0;
    TAILQ_INIT(&process->mappings);
}

/* The kernel gives each program 16 random bytes. A child must leave its parent's mappings alone. */
__attribute__((constructor)) static void start(void)
{
    static struct ipc_mapping *volatile inherited; /* where a leak checker finds them */
    uint64_t seed = hash_mix((uint64_t)tutti_now(), (uint64_t)getpid());

    inherited = TAILQ_FIRST(&own.mappings) ?: inherited;
    empty(&own, hash_bytes(seed, (const void *)getauxval(AT_RANDOM), 16) | 1);
}

FORK_HOOK(ipc, FORK_IPC, .lock = &own.lock, .in_child = start)

ipc_process_t *ipc_this_process(void)
{
    return &own;
}

void ipc_process_init(ipc_process_t *process, uint64_t id)
{
    *process = (ipc_process_t){.lock = PTHREAD_MUTEX_INITIALIZER};
    empty(process, id);
}
