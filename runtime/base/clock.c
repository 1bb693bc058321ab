/* The monotonic clock. */
#include "base/clock.h"

#include <time.h>

int64_t tutti_now(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * SECOND + now.tv_nsec;
}
