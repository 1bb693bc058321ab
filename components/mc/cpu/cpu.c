/* mc/cpu: host memory, private or shared. */
#include <stdlib.h>
#include <sys/mman.h>

#include "sharing.h"

enum { LINE_BYTES = 64 };

static tutti_status_t open_memory(const void *settings, void **context)
{
    (void)settings;
    *context = NULL;
    return TUTTI_OK;
}

static void close_memory(void *context)
{
    (void)context;
}

static tutti_status_t allocate(void *context, size_t bytes, void **memory)
{
    bool huge = bytes >= HUGE_PAGE_BYTES;

    (void)context;
    if (bytes > PTRDIFF_MAX || posix_memalign(memory, huge ? HUGE_PAGE_BYTES : LINE_BYTES, bytes))
        return tutti_fail_errno(ENOMEM, "cannot allocate %zu bytes of host memory", bytes);
    /* Only advice: where the kernel refuses, small pages serve. */
    if (huge)
        (void)madvise(*memory, bytes - bytes % HUGE_PAGE_BYTES, MADV_HUGEPAGE);
    return TUTTI_OK;
}

static void release(void *context, void *memory)
{
    (void)context;
    free(memory);
}

static const tutti_mc_t host_memory = {
    .component = {TUTTI_COMPONENT(tutti_mc_t, TUTTI_KIND_MC, "cpu", 10,
                                  "allocates and copies host memory")},
    .memory = TUTTI_MEMORY_HOST,
    .open = open_memory,
    .close = close_memory,
    .allocate = allocate,
    .release = release,
    .copy = tutti_copy_host,
    .classify = shared_classify,
    .export_memory = shared_export,
    .import_memory = pages_import,
    .unimport_memory = pages_unimport,
    .shared = {shared_allocate, shared_release, shared_seclude, shared_is_secluded},
};

TUTTI_MODULE(&host_memory.component);
