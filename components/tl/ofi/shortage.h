/* Tells when descriptors, memory or locked memory run out, which libfabric hardly does. */
#pragma once

#include <tutti/component.h>

/* A provider that runs out of descriptors or memory mostly says FI_EAGAIN, or nothing, and tries
 * again for ever. Only errno tells, so callers clear it before they call the provider. */
int shortage_in_errno(void);

/* Without this much libfabric leaves providers out, for the life of the process, or fails with
 * errors that name something else. A fabric, an endpoint over TCP and a few connections need it. */
enum { FABRIC_DESCRIPTORS = 3, ENDPOINT_DESCRIPTORS = 13 };
tutti_status_t shortage_check(int descriptors);

typedef struct {
    int count;
    int64_t since;
} lock_refusals_t;

/* Counts an ENOMEM that a provider has left in errno, and says whether `ulimit -l` is the cause.
 * One is no proof: the provider may have dropped cached regions, or done without huge pages. But if
 * nothing helps, it tries again for ever. Keeps errno. */
bool shortage_of_locks(lock_refusals_t *refusals);

tutti_status_t shortage_of_memory(bool locks); /* the error for FI_ENOMEM */
