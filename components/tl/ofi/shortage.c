/* Looks at errno and at the process's limits. */
#include "shortage.h"

#include <rdma/fi_errno.h>

#include "../locking.h"

enum { OPENING_BYTES = 4 << 20, LASTING_REFUSALS = 16, LASTING_NS = 250000000 };

/* More than a provider allocates at once while it runs. */
#define PROVIDER_POOL_BYTES ((size_t)32 << 20)

/* malloc may also leave ENOMEM behind when it has succeeded. */
int shortage_in_errno(void)
{
    int error = errno;

    if (error == ENOMEM)
        return tutti_check_memory(PROVIDER_POOL_BYTES, "libfabric") == TUTTI_OK ? 0 : -FI_ENOMEM;
    return error == EMFILE || error == ENFILE ? -error : 0;
}

tutti_status_t shortage_check(int descriptors)
{
    tutti_status_t status = tutti_check_descriptors(descriptors, "tl/ofi");

    return status == TUTTI_OK ? tutti_check_memory(OPENING_BYTES, "tl/ofi") : status;
}

bool shortage_of_locks(lock_refusals_t *refusals)
{
    if (refusals->count++ == 0)
        refusals->since = tutti_now();
    if (refusals->count < LASTING_REFUSALS || tutti_now() - refusals->since < LASTING_NS)
        return false;
    refusals->count = 0;

    bool limited = locking_limit() != RLIM_INFINITY;
    errno = ENOMEM;
    return limited;
}

tutti_status_t shortage_of_memory(bool locks)
{
    rlim_t limit = locks ? locking_limit() : RLIM_INFINITY;

    if (limit == RLIM_INFINITY)
        return tutti_fail_errno(ENOMEM, "tl/ofi cannot allocate memory");
    return tutti_fail_errno(
        ENOMEM, "tl/ofi cannot lock memory for RDMA (`ulimit -l` is %ju; " LOCKING_CURE ")",
        (uintmax_t)limit >> 10);
}
