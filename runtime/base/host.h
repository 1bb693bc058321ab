/* Keys that tell which processes share a kernel, and which a host; and a host's ports. */
#pragma once

#include <stdint.h>

/* Equal for processes under one running kernel. */
uint64_t machine_key(void);
/* Equal for processes that also share a network namespace and a TUTTI_HOST_ID, which may be NULL.
 */
uint64_t host_key(const char *host_id);

/* Of TCP ports. Both ends count. All zero is any port that the kernel picks. */
typedef struct {
    int first, last;
} port_range_t;
