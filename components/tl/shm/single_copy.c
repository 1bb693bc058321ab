/* Reads a member's own memory through the kernel, in one copy. */
#include <sched.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/utsname.h>
#include <sys/wait.h>
#include <unistd.h>

#include "shm.h"

enum { PROBE_STACK_BYTES = 64 << 10 };

/* ---- A seccomp filter may kill for the call, and only making it shows that ---- */

/* glibc's other name for clone. A sanitizer would take the first for a fork. */
int plain_clone(int (*run)(void *), void *stack, int flags, void *argument, ...) __asm__("__clone");

/* A limit of 1 stops a core dump, to a pipe too, as one of 0 does not. */
__attribute__((no_sanitize("address", "thread"))) static int make_the_call(void *survived)
{
    static const struct rlimit no_core = {1, 1};

    if (setrlimit(RLIMIT_CORE, &no_core) != 0)
        return 0;
    syscall(SYS_process_vm_readv, 0L, NULL, 0L, NULL, 0L, 0L);
    *(bool *)survived = true;
    return 0;
}

/* The child is as cheap as vfork's, runs none of the program's handlers, and raises no SIGCHLD.
 * Before Linux 5.16 its death would kill every process that shares its memory. */
static bool child_survives_the_call(void)
{
    struct utsname kernel;
    sigset_t all, before;
    bool survived = false;

    if (uname(&kernel) != 0 || strverscmp(kernel.release, "5.16") < 0)
        return false;

    char *stack = mmap(NULL, PROBE_STACK_BYTES, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK, -1, 0);
    if (stack == MAP_FAILED)
        return false;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);

    pid_t child =
        plain_clone(make_the_call, stack + PROBE_STACK_BYTES, CLONE_VM | CLONE_VFORK, &survived);
    if (child > 0)
        waitpid(child, NULL, __WCLONE);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    munmap(stack, PROBE_STACK_BYTES);
    return survived;
}

/* Each thread has filters of its own. In a module, other models allocate at first use. */
static bool call_is_safe(void)
{
    static _Thread_local enum {
        UNKNOWN,
        SAFE,
        UNSAFE
    } call __attribute__((tls_model("initial-exec")));

    if (call == UNKNOWN) {
        int mode = prctl(PR_GET_SECCOMP, 0L, 0L, 0L, 0L);
        bool filtered = mode > 0 || (mode < 0 && errno != EINVAL);

        call = !filtered || child_survives_the_call() ? SAFE : UNSAFE;
    }
    return call == SAFE;
}

/* ---- Reading ---- */

static bool give_up(shm_member_t *member, const char *reason)
{
    member->is_unreadable = true;
    tutti_log(TUTTI_LOG_INFO, "tl/shm cannot read rank %d's memory by process_vm_readv: %s",
              member->peer, reason);
    return false;
}

/* In another pid namespace, or once the member has died, its pid may be some other process's. So
 * the same call also reads the secret that only the member has at that address. */
bool single_copy_read(void *context, int peer, void *to, uint64_t address, size_t bytes)
{
    shm_member_t *member = ((shm_t *)context)->member_of[peer];
    uint64_t secret = ~member->address.secret;
    struct iovec here[] = {{&secret, sizeof secret}, {to, bytes}};
    struct iovec there[] = {{(void *)(uintptr_t)member->address.secret_at, sizeof secret},
                            {(void *)(uintptr_t)address, bytes}};

    if (member->is_unreadable)
        return false;
    if (!call_is_safe())
        return give_up(member, "a seccomp filter might kill for it");

    ssize_t got = process_vm_readv((pid_t)member->address.pid, here, 2, there, 2, 0);
    if (secret != member->address.secret)
        return give_up(member, got < 0 && errno != EFAULT && errno != ESRCH
                                   ? strerror(errno)
                                   : "it is in another pid namespace, or has ended");
    return (size_t)got == sizeof secret + bytes && !lending_withdrawn(context, peer);
}
