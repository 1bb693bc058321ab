/* Asks the dynamic linker about loaded libraries, never during a fork, and watches for new ones. */
#include "base/libraries.h"

#include <dlfcn.h>
#include <limits.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <tutti/mc.h>

#include "base/clock.h"
#include "base/fork.h"

/* ---- Modules ---- */

static char home[PATH_MAX + sizeof "/tutti"];

/* At load time, since the library's path may be relative to a folder that the program will leave.
 */
__attribute__((constructor)) static void find_home(void)
{
    struct link_map *object;
    Dl_info symbol;

    if (dladdr1(home, &symbol, (void **)&object, RTLD_DL_LINKMAP) &&
        realpath(*object->l_name ? object->l_name : "/proc/self/exe", home))
        memcpy(strrchr(home, '/'), "/tutti", sizeof "/tutti");
    else
        *home = '\0';
}

const char *tutti_module_folder(void)
{
    return home;
}

/* ---- Forks ---- */

enum { STRIPE_BITS = 6, STRIPES = 1 << STRIPE_BITS };

/* A thread in dl_iterate_phdr holds the mutex or else one stripe, and a fork takes them all.
 * Threads seldom share a stripe, so they neither wait for each other here nor write to the same
 * line. */
static pthread_mutex_t iterating = PTHREAD_MUTEX_INITIALIZER;
static struct {
    _Alignas(64) atomic_bool held;
    bool by_fork;
} stripes[STRIPES];

static bool try_stripe(size_t stripe)
{
    return !atomic_exchange_explicit(&stripes[stripe].held, true, memory_order_acquire);
}

static void release_stripe(size_t stripe)
{
    atomic_store_explicit(&stripes[stripe].held, false, memory_order_release);
}

static void take_stripes(void)
{
    int64_t deadline = deadline_after(FORK_LOCK_SECONDS * SECOND);

    for (size_t i = 0; i < STRIPES; i++)
        while (!(stripes[i].by_fork = try_stripe(i)) && tutti_now() < deadline)
            sleep_until(deadline_after(10 * MICROSECOND));
}

static void release_stripes(void)
{
    for (size_t i = 0; i < STRIPES; i++)
        if (stripes[i].by_fork)
            release_stripe(i);
}

FORK_HOOK(linker, FORK_LEAF, .lock = &iterating, .before = take_stripes,
          .in_parent = release_stripes, .in_child = release_stripes)

int libraries_iterate(int (*visit)(struct dl_phdr_info *object, size_t size, void *data),
                      void *data)
{
    pthread_mutex_lock(&iterating);
    int result = dl_iterate_phdr(visit, data);
    pthread_mutex_unlock(&iterating);
    return result;
}

/* ---- Watching ---- */

/* Every object carries the count, and a result other than 0 ends the iteration. */
static int read_loads(struct dl_phdr_info *object, size_t size, void *data)
{
    (void)size, (void)data;
    return (int)((unsigned)object->dlpi_adds << 1 | 1);
}

/* A thread's stripe follows from where its stack is. */
unsigned libraries_loads(void)
{
    size_t stripe =
        (uintptr_t)__builtin_frame_address(0) * 0x9e3779b97f4a7c15U >> (64 - STRIPE_BITS);

    if (__builtin_expect(!try_stripe(stripe), 0))
        return (unsigned)libraries_iterate(read_loads, NULL);

    int loads = dl_iterate_phdr(read_loads, NULL);
    release_stripe(stripe);
    return (unsigned)loads;
}

typedef struct {
    const char *const *names;
    int count;
    unsigned found;
} library_scan_t;

static int match_names(struct dl_phdr_info *object, size_t size, void *data)
{
    library_scan_t *scan = data;
    const char *slash = strrchr(object->dlpi_name, '/');
    const char *file = slash ? slash + 1 : object->dlpi_name;

    (void)size;
    for (int i = 0; i < scan->count; i++)
        if (scan->names[i] && strncmp(file, scan->names[i], strlen(scan->names[i])) == 0)
            scan->found |= 1U << i;
    return 0;
}

/* `found` is stored first, so that a thread which finds nothing new has all that was found. */
bool tutti_watch_libraries(tutti_library_watch_t *watch, const char *const *names, int count)
{
    unsigned loads = libraries_loads();
    library_scan_t scan = {names, count, 0};

    if (loads == __atomic_load_n(&watch->loads, __ATOMIC_ACQUIRE))
        return false;
    libraries_iterate(match_names, &scan);
    __atomic_fetch_or(&watch->found, scan.found, __ATOMIC_RELAXED);
    __atomic_store_n(&watch->loads, loads, __ATOMIC_RELEASE);
    return true;
}
