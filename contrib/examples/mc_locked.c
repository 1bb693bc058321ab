/* mc/locked: a memory component whose allocations are never paged out, so that no collective stalls
 * on a page fault in its scratch.
 *
 *     cc -shared -fPIC mc_locked.c -o modules/mc_locked.so $(pkg-config --cflags --libs tutti)
 *     TUTTI_COMPONENT_PATH=$PWD/modules TUTTI_MC_LOCKED_REQUIRED=y tutti run -n 2 PROGRAM
 */
#include <errno.h>
#include <string.h>
#include <sys/mman.h>
#include <tutti/mc.h>

/* A mapping starts with its length, in a header that keeps the caller's part aligned. */
enum { HEADER_BYTES = 64 };

typedef struct {
    bool required;
} settings_t;

static const tutti_setting_t settings_table[] = {
    {.name = "required",
     .type = TUTTI_SETTING_BOOL,
     .offset = offsetof(settings_t, required),
     .preset = "n",
     .help = "fail, rather than go on with pageable memory, where the kernel will not lock it"},
    {0},
};

static tutti_status_t open_memory(const void *settings, void **context)
{
    *context = (void *)settings;
    return TUTTI_OK;
}

static void close_memory(void *context)
{
    (void)context;
}

static tutti_status_t allocate(void *context, size_t bytes, void **memory)
{
    const settings_t *settings = context;
    size_t length = bytes <= PTRDIFF_MAX ? HEADER_BYTES + bytes : SIZE_MAX;
    size_t *header = mmap(NULL, length, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    if (header == MAP_FAILED)
        return tutti_fail(TUTTI_ERR_NO_MEMORY, "cannot map %zu bytes: %s", bytes, strerror(errno));

    bool pinned = mlock(header, length) == 0;

    if (!pinned && settings->required) {
        tutti_set_error("cannot lock %zu bytes: %s; raise `ulimit -l`", bytes, strerror(errno));
        munmap(header, length);
        return TUTTI_ERR_NO_MEMORY;
    }
    tutti_log(TUTTI_LOG_DEBUG, "mc/locked: %zu bytes, %s", bytes, pinned ? "locked" : "pageable");
    *header = length;
    *memory = (char *)header + HEADER_BYTES;
    return TUTTI_OK;
}

static void release(void *context, void *memory)
{
    size_t *header = (size_t *)((char *)memory - HEADER_BYTES);

    (void)context;
    munmap(header, *header);
}

static tutti_status_t copy(void *context, void *to, const void *from, size_t bytes, unsigned hints)
{
    (void)context;
    (void)hints;
    memcpy(to, from, bytes);
    return TUTTI_OK;
}

/* Its score is above that of mc/cpu, so it serves host memory wherever it is loaded. */
static const tutti_mc_t locked = {
    .component = {TUTTI_COMPONENT(tutti_mc_t, TUTTI_KIND_MC, "locked", 20,
                                  "host memory that is never paged out"),
                  .settings = settings_table, .settings_size = sizeof(settings_t)},
    .memory = TUTTI_MEMORY_HOST,
    .open = open_memory,
    .close = close_memory,
    .allocate = allocate,
    .release = release,
    .copy = copy,
};

TUTTI_MODULE(&locked.component);
