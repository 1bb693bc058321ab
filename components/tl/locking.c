/* Reads the limit on locked memory, and what the process has pinned. */
#include "locking.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

/* CAP_IPC_LOCK lifts it, though not from inside a user namespace, so
 * the kernel is asked for a mapping beyond it, which takes no page. */
rlim_t locking_limit(void)
{
    struct rlimit limit;

    if (getrlimit(RLIMIT_MEMLOCK, &limit) != 0 || limit.rlim_cur == RLIM_INFINITY)
        return RLIM_INFINITY;

    size_t bytes = limit.rlim_cur + (size_t)getpagesize();
    void *trial = mmap(NULL, bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_LOCKED, -1, 0);
    if (trial == MAP_FAILED)
        return limit.rlim_cur;
    munmap(trial, bytes);
    return RLIM_INFINITY;
}

static size_t pinned_bytes(void)
{
    FILE *status = fopen("/proc/self/status", "re");
    size_t bytes = 0;

    for (char line[256]; status && fgets(line, sizeof line, status);)
        if (strncmp(line, "VmPin:", strlen("VmPin:")) == 0)
            bytes = strtoul(line + strlen("VmPin:"), NULL, 10) << 10;
    if (status)
        fclose(status);
    return bytes;
}

tutti_status_t locking_check(size_t bytes)
{
    rlim_t limit = locking_limit();
    size_t pinned = limit == RLIM_INFINITY ? 0 : pinned_bytes();

    if (pinned + bytes <= limit)
        return TUTTI_OK;
    return tutti_fail(TUTTI_ERR_CONFIG,
                      "each team locks at least %zu KiB for RDMA, %zu KiB are locked already, and "
                      "`ulimit -l` is %ju; " LOCKING_CURE,
                      bytes >> 10, pinned >> 10, (uintmax_t)limit >> 10);
}
