/* A filter in the grammar of NCCL_SOCKET_IFNAME: "a,b" lists the names that start so, and "=a,b"
 * those very names. With "^" before either, it leaves them out. Letter case does not matter. */
#pragma once

#include <stdbool.h>

typedef enum { LISTED_NOT, LISTED_BY_PREFIX, LISTED_BY_NAME } listing_t;

/* How the filter lists a name, whether to take it or to leave it out. NULL lists every name. */
listing_t prefix_list_find(const char *filter, const char *name);

static inline bool prefix_list_leaves_out(const char *filter)
{
    return filter && *filter == '^';
}
