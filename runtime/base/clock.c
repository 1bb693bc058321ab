/* The monotonic clock. */
#include "base/clock.h"

#include <errno.h>
#include <time.h>

int64_t tutti_now(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * SECOND + now.tv_nsec;
}

void sleep_until(int64_t deadline)
{
    struct timespec until = {deadline / SECOND, deadline % SECOND};

    while (clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &until, NULL) == EINTR)
        continue;
}
