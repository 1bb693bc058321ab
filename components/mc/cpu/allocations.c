/* The process's shared allocations, which belong to no context. */
#include <fcntl.h>
#include <pthread.h>
#include <search.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <tutti/fork.h>
#include <unistd.h>

#include "sharing.h"

typedef struct {
    char *base;
    size_t bytes;
    uint64_t id;
    int file;                           /* -1 in a forked child */
    size_t secluded_from, secluded_end; /* these pages are private; equal where none are */
    char *snapshot;                     /* for forked children, or NULL */
} allocation_t;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static void *tree;
static uint64_t last_id;
static _Atomic bool any_secluded;

/* Ranges that overlap are equal, so a byte finds its allocation. */
static int by_address(const void *left, const void *right)
{
    const allocation_t *a = left, *b = right;
    uintptr_t a_start = (uintptr_t)a->base, b_start = (uintptr_t)b->base;

    return a_start < b_start ? -(b_start - a_start >= a->bytes) : a_start - b_start >= b->bytes;
}

static allocation_t *find(const void *pointer)
{
    allocation_t **found = tfind(&(allocation_t){(char *)pointer, .bytes = 1}, &tree, by_address);

    return found ? *found : NULL;
}

/* The new mapping takes the place of the old in one step, so other threads lose no write. It sees
 * the file until each page is copied, which a write does. */
static bool make_private(const allocation_t *allocation, size_t from, size_t end, bool copy)
{
    char *start = allocation->base + from;

    if (from < end &&
        mmap(start, end - from, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_FIXED | MAP_NORESERVE,
             allocation->file, (off_t)from) == MAP_FAILED)
        return false;
    for (size_t at = 0; copy && from + at < end; at += (size_t)getpagesize()) {
        char seen = __atomic_load_n(start + at, __ATOMIC_RELAXED);

        while (!__atomic_compare_exchange_n(start + at, &seen, seen, true, __ATOMIC_RELAXED,
                                            __ATOMIC_RELAXED))
            continue;
    }
    return true;
}

static bool widen_seclusion(allocation_t *allocation, size_t from, size_t end, bool copy)
{
    if (allocation->secluded_from == allocation->secluded_end)
        allocation->secluded_from = allocation->secluded_end = from;

    size_t old_from = allocation->secluded_from, old_end = allocation->secluded_end;

    any_secluded = true;
    allocation->secluded_from = MIN(from, old_from);
    allocation->secluded_end = MAX(end, old_end);
    return make_private(allocation, from, old_from, copy) &&
           make_private(allocation, old_end, end, copy);
}

/* ---- Forks: neither process sees what the other writes or frees afterwards ---- */

static void drop_snapshot(allocation_t *allocation)
{
    if (allocation->snapshot)
        munmap(allocation->snapshot, allocation->bytes);
    allocation->snapshot = NULL;
}

/* The parent takes it, since it may write again before the child has run. It keeps it until the
 * next call on the allocation, so that children forked in a row share one. */
static void take_snapshot(const void *node, VISIT visit, int depth)
{
    allocation_t *allocation = *(allocation_t *const *)node;

    (void)depth;
    if ((visit != postorder && visit != leaf) || allocation->file < 0 ||
        pages_copy(allocation->base, allocation->bytes, &allocation->snapshot))
        return;
    drop_snapshot(allocation);
    tutti_log(TUTTI_LOG_WARN,
              "no room to copy %zu bytes of shared memory for a forked child, which will see its "
              "parent's later writes to them",
              allocation->bytes);
}

static void take_snapshots(void)
{
    twalk(tree, take_snapshot);
}

static void disown(const void *node, VISIT visit, int depth)
{
    allocation_t *allocation = *(allocation_t *const *)node;

    (void)depth;
    if ((visit != postorder && visit != leaf) || allocation->file < 0)
        return;
    widen_seclusion(allocation, 0, allocation->bytes, false);
    if (allocation->snapshot &&
        mremap(allocation->snapshot, allocation->bytes, allocation->bytes,
               MREMAP_MAYMOVE | MREMAP_FIXED, allocation->base) != MAP_FAILED)
        allocation->snapshot = NULL;
    close(allocation->file);
    allocation->file = -1;
}

static void disown_in_child(void)
{
    twalk(tree, disown);
}

TUTTI_FORK_HOOK(allocations, TUTTI_FORK_COMPONENT, .lock = &lock, .before = take_snapshots,
                .in_child = disown_in_child)

/* ---- The operations ---- */

/* A peer may keep its mapping for a while, and the hole leaves that without pages. */
static void destroy(allocation_t *allocation)
{
    drop_snapshot(allocation);
    munmap(allocation->base, allocation->bytes);
    if (allocation->file >= 0) {
        (void)fallocate(allocation->file, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0,
                        (off_t)allocation->bytes);
        close(allocation->file);
    }
    free(allocation);
}

tutti_status_t shared_allocate(size_t bytes, void **memory)
{
    allocation_t *allocation = calloc(1, sizeof *allocation);

    if (!allocation)
        return tutti_fail_errno(ENOMEM, "mc/cpu cannot keep track of an allocation");
    allocation->bytes = bytes;

    tutti_status_t status = pages_create(&allocation->bytes, &allocation->file, &allocation->base);
    if (status != TUTTI_OK) {
        free(allocation);
        return status;
    }
    pthread_mutex_lock(&lock);
    allocation->id = ++last_id;
    bool listed = tsearch(allocation, &tree, by_address);
    pthread_mutex_unlock(&lock);
    if (!listed) {
        destroy(allocation);
        return tutti_fail_errno(ENOMEM, "mc/cpu cannot keep track of an allocation");
    }
    *memory = allocation->base;
    return TUTTI_OK;
}

void shared_release(void *memory)
{
    pthread_mutex_lock(&lock);
    allocation_t *allocation = find(memory);
    tdelete(allocation, &tree, by_address);
    pthread_mutex_unlock(&lock);
    destroy(allocation);
}

tutti_status_t shared_seclude(void *start, size_t bytes)
{
    size_t page = (size_t)getpagesize();

    pthread_mutex_lock(&lock);
    allocation_t *allocation = find(start);
    size_t from = (size_t)((char *)start - allocation->base);
    bool done = widen_seclusion(allocation, from - from % page, roundup(from + bytes, page), true);
    pthread_mutex_unlock(&lock);
    return done ? TUTTI_OK : tutti_fail_errno(errno, "cannot map %zu bytes anew", bytes);
}

bool shared_is_secluded(const void *start, size_t bytes)
{
    if (!any_secluded)
        return false;
    pthread_mutex_lock(&lock);
    const allocation_t *allocation = find(start);
    size_t from = allocation ? (size_t)((const char *)start - allocation->base) : 0;
    bool secluded =
        allocation && from < allocation->secluded_end && allocation->secluded_from < from + bytes;
    pthread_mutex_unlock(&lock);
    return secluded;
}

tutti_status_t shared_classify(void *context, const void *pointer, tutti_allocation_t *known)
{
    (void)context;
    pthread_mutex_lock(&lock);
    allocation_t *allocation = find(pointer);
    if (allocation) {
        drop_snapshot(allocation);
        *known = (tutti_allocation_t){TUTTI_RESIDENCE_HOST, -1,
                                      allocation->base,     allocation->bytes,
                                      allocation->id,       .exportable = allocation->file >= 0};
    }
    pthread_mutex_unlock(&lock);
    return TUTTI_OK;
}

tutti_status_t shared_export(void *context, const tutti_allocation_t *known,
                             tutti_ipc_handle_t *handle)
{
    (void)context;
    pthread_mutex_lock(&lock);
    const allocation_t *allocation = find(known->base);
    handle->descriptor = fcntl(allocation ? allocation->file : -1, F_DUPFD_CLOEXEC, 0);
    pthread_mutex_unlock(&lock);
    return handle->descriptor >= 0 ? TUTTI_OK
                                   : tutti_fail_errno(errno, "cannot hand shared memory to a peer");
}
