/* The ways in which a rank is made short of descriptors or of memory. */
#include "shortages.h"

#include <errno.h>
#include <fcntl.h>
#include <link.h>
#include <stdatomic.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/hash.h"

#define MIB ((size_t)1 << 20)

enum { DESCRIPTOR_LIMIT = 200 };

static void set_soft_limit(int resource, size_t value)
{
    struct rlimit limit;

    getrlimit(resource, &limit);
    limit.rlim_cur = value < limit.rlim_max ? value : limit.rlim_max;
    EXPECT_EQUAL(setrlimit(resource, &limit), 0);
}

/* ---- Descriptors ---- */

static int fillers[DESCRIPTOR_LIMIT], filler_count;

static void use_up_descriptors(long available)
{
    set_soft_limit(RLIMIT_NOFILE, DESCRIPTOR_LIMIT);
    while ((fillers[filler_count] = open("/dev/null", O_RDONLY)) >= 0)
        filler_count++;
    EXPECT_THAT(available <= filler_count, "%ld descriptors are still not enough", available);
    while (available-- > 0)
        close(fillers[--filler_count]);
}

static bool give_descriptors_back(void)
{
    while (filler_count > 0)
        close(fillers[--filler_count]);
    return false;
}

/* ---- Limits: `amount` bytes more than the rank has ---- */

static size_t bytes_in_use(const char *label)
{
    return strtoul(strstr(read_file("/proc/self/status"), label) + strlen(label), NULL, 10) << 10;
}

/* tl/ucx looks for a new limit once in a millisecond. */
static void limit_memory(int resource, const char *label, long amount)
{
    set_soft_limit(resource, bytes_in_use(label) + (size_t)amount);
    usleep(2000);
}

static void limit_address_space(long amount)
{
    limit_memory(RLIMIT_AS, "VmSize:", amount);
}

static void limit_data(long amount)
{
    limit_memory(RLIMIT_DATA, "VmData:", amount);
}

static bool lift_limits(void)
{
    set_soft_limit(RLIMIT_AS, RLIM_INFINITY);
    set_soft_limit(RLIMIT_DATA, RLIM_INFINITY);
    return false;
}

/* ---- Allocations: after `amount` of them one fails, or all do ---- */

static atomic_long allowance;
static atomic_bool counting;
static bool for_good, networked;

#if !SANITIZED
/* A network's library and the dynamic linker do not survive every failure, so those are left to the
 * limits. Where there is such a library, the C library may be allocating on its behalf. */
static bool is_own(const void *caller)
{
    Dl_info place;

    return dladdr(caller, &place) && (strstr(place.dli_fname, BUILD_DIR) ||
                                      (!networked && strstr(place.dli_fname, "/libc.so")));
}

static bool refuses(const void *caller)
{
    if (!counting || !is_own(caller))
        return false;

    long left = allowance--;
    if (left == 0 || (left < 0 && for_good))
        errno = ENOMEM;
    return left == 0 || (left < 0 && for_good);
}

void *real_malloc(size_t bytes) __asm__("__libc_malloc");
void *real_calloc(size_t count, size_t bytes) __asm__("__libc_calloc");
void *real_realloc(void *memory, size_t bytes) __asm__("__libc_realloc");
void *real_memalign(size_t alignment, size_t bytes) __asm__("__libc_memalign");

void *malloc(size_t size)
{
    return refuses(__builtin_return_address(0)) ? NULL : real_malloc(size);
}

void *calloc(size_t nmemb, size_t size)
{
    return refuses(__builtin_return_address(0)) ? NULL : real_calloc(nmemb, size);
}

void *realloc(void *ptr, size_t size)
{
    return refuses(__builtin_return_address(0)) ? NULL : real_realloc(ptr, size);
}

void *aligned_alloc(size_t alignment, size_t size)
{
    return refuses(__builtin_return_address(0)) ? NULL : real_memalign(alignment, size);
}

int posix_memalign(void **memptr, size_t alignment, size_t size)
{
    *memptr = refuses(__builtin_return_address(0)) ? NULL : real_memalign(alignment, size);
    return *memptr ? 0 : ENOMEM;
}
#endif

/* The limit is only there to be named. */
static void fail_one(long amount)
{
    set_soft_limit(RLIMIT_AS, MIB << 20);
    networked = getenv("TUTTI_HOST_ID");
    allowance = amount;
    counting = true;
}

static void fail_all(long amount)
{
    for_good = true;
    fail_one(amount);
}

static bool stop_failing(void)
{
    counting = false;
    return allowance < 0;
}

const limit_kind_t shortages[SHORTAGES] = {
    {"descriptors", "`ulimit -n` is 200", 1, use_up_descriptors, give_descriptors_back},
    {"address_space", "`ulimit -v` is", MIB / 2, limit_address_space, lift_limits},
    {"data", "`ulimit -d` is", MIB / 2, limit_data, lift_limits},
    {"one_allocation", "`ulimit -v` is", 1, fail_one, stop_failing},
    {"all_allocations", "`ulimit -v` is", 1, fail_all, stop_failing},
};

void sweep_amounts(const limit_kind_t *shortage, trial_fn trial, const void *subject, uint64_t seed)
{
    bool every = getenv("TEST_EVERYTHING");
    long step = 0;

    if (SANITIZED && shortage != &shortages[FEW_DESCRIPTORS])
        test_skip("the sanitizer has its own allocator, and cannot run under a limit on memory");
    while (trial(subject, step * shortage->unit))
        step += 1 + (every ? 0 : (long)(hash_mix(seed, (uint64_t)step) % (uint64_t)(4 + step)));
}

const char *const *swept_transports(void)
{
    static const char *transports[5] = {"shm"};
    int count = 1;

    for (const char *const *name = STRINGS("tcp", "ofi", "ucx"); *name; name++)
        if (access(scratch_text(MODULE_DIR "/lazy_tl_%s.so", *name), F_OK) == 0)
            transports[count++] = *name;
    return transports;
}
