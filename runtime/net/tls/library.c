/* Loads the module, and guards the calls of it. */
#include "net/tls/library.h"

#include <dlfcn.h>
#include <limits.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/mman.h>
#include <time.h>

#include "base/fork.h"
#include "base/libraries.h"
#include "base/limits.h"
#include "base/report.h"

/* A name that does not end in .so is no component's. */
#define MODULE_FILE "openssl.so.0"

enum { ROOM_FOR_LIBRARIES = 16 << 20, RESERVE = 4 << 20 };

/* Callers of OpenSSL share `calls`. So `loading`, which is taken under it, is free in a fork. */
static pthread_rwlock_t calls = PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;
static pthread_mutex_t loading = PTHREAD_MUTEX_INITIALIZER;
static const tls_module_t *_Atomic module;
static atomic_bool ended;
static bool held_by_fork;

/* ---- Forks, and the end ---- */

/* It fails for a signal handler that has interrupted a call. */
static bool stop_calls(void)
{
    struct timespec deadline;

    clock_gettime(CLOCK_REALTIME, &deadline);
    deadline.tv_sec += FORK_LOCK_SECONDS;
    return pthread_rwlock_timedwrlock(&calls, &deadline) == 0;
}

static void before_fork(void)
{
    held_by_fork = stop_calls();
}

static void after_fork_in_parent(void)
{
    if (held_by_fork)
        pthread_rwlock_unlock(&calls);
}

/* The lock knows its writer by a thread id, which has changed. */
static void after_fork_in_child(void)
{
    after_fork_in_parent();
    calls = (pthread_rwlock_t)PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;
    ended |= !held_by_fork;
}

FORK_HOOK(tls, FORK_TLS, .before = before_fork, .in_parent = after_fork_in_parent,
          .in_child = after_fork_in_child)

static void on_cleanup(void)
{
    ended = true;
    if (stop_calls())
        pthread_rwlock_unlock(&calls);
}

const tls_module_t *tls_library_enter(void)
{
    pthread_rwlock_rdlock(&calls);
    if (!ended)
        return module;
    pthread_rwlock_unlock(&calls);
    errno = ESHUTDOWN;
    return NULL;
}

/* A call that was under way as OpenSSL began to end may have failed for that alone. */
void tls_library_leave(void)
{
    int error = ended ? ESHUTDOWN : errno;

    pthread_rwlock_unlock(&calls);
    errno = error;
}

/* ---- The reserve. Its pages are never touched, and count only against `ulimit -v` and -d. ---- */

/* A thread that finds no room for an arena of malloc's takes a page for each block, and a first
 * handshake has some 400 blocks. */
static char *_Atomic reserve;

/* A process that has run out must still be able to tell its peers, and that takes a handshake. So
 * the reserve is held for as long as there is as much room beside it. */
static void make_room(void)
{
    size_t bytes = reserve ? RESERVE : 2 * RESERVE;
    char *trial = mmap(NULL, bytes, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);

    if (trial != MAP_FAILED) {
        munmap(trial + bytes - RESERVE, RESERVE);
        reserve = reserve ?: trial;
    } else if (reserve) {
        munmap(reserve, RESERVE);
        reserve = NULL;
    }
}

/* ---- Loading ---- */

/* A program may export BoringSSL or an older OpenSSL. Symbols that have no version would take the
 * place of OpenSSL 3's, so the module must then look in its own libraries first. It does not always
 * do so, since that also passes over the program's malloc, and a sanitizer forbids it. */
static int binding(void)
{
    return dlsym(RTLD_DEFAULT, "ERR_get_error") ==
                   dlvsym(RTLD_DEFAULT, "ERR_get_error", "OPENSSL_3.0.0")
               ? 0
               : RTLD_DEEPBIND;
}

/* The dynamic linker does not always say that it has run out of memory. */
static tutti_status_t open_module(void *error)
{
    char path[PATH_MAX + sizeof "/tutti/" MODULE_FILE];
    int flags = RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE | binding();

    snprintf(path, sizeof path, "%s/" MODULE_FILE, tutti_module_folder());
    errno = 0;

    void *handle = dlopen(path, flags);
    const tls_module_t *found = handle ? dlsym(handle, "tutti_tls_module") : NULL;
    const char *problem = found ? found->start(on_cleanup) : dlerror();
    int cause = errno;

    if (found && !problem) {
        module = found;
        return TUTTI_OK;
    }
    if (!tutti_is_shortage(cause))
        cause = tutti_check_memory(ROOM_FOR_LIBRARIES, "OpenSSL") == TUTTI_OK ? ENOKEY : ENOMEM;
    *(int *)error = cause;
    if (cause != ENOKEY)
        return tutti_fail_errno(cause, "cannot load OpenSSL");
    return tutti_fail(TUTTI_ERR_SYSTEM,
                      "cannot load OpenSSL 3, which connections between hosts need: %s%s", problem,
                      found ? "; check its openssl.cnf" : "");
}

tutti_status_t tls_library_load(void)
{
    tutti_status_t status = TUTTI_OK;
    int error = 0;

    pthread_rwlock_rdlock(&calls);
    pthread_mutex_lock(&loading);
    if (!module)
        status = with_free_descriptors(open_module, &error, NULL, 0);
    if (module)
        make_room();
    pthread_mutex_unlock(&loading);
    pthread_rwlock_unlock(&calls);
    errno = error;
    return status;
}

tutti_status_t tls_library_prepare(void)
{
    TRY(tls_library_load());
    return reserve ? TUTTI_OK : tutti_fail_errno(ENOMEM, "cannot set room aside for OpenSSL");
}
