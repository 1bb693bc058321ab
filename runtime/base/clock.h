/* Deadlines: nanoseconds on tutti_now()'s clock, or TUTTI_FOREVER. */
#pragma once

#include <tutti/component.h>

#define MICROSECOND INT64_C(1000)
#define MILLISECOND INT64_C(1000000)
#define SECOND INT64_C(1000000000)

static inline int64_t deadline_from(int64_t start, int64_t duration)
{
    return duration > TUTTI_FOREVER - start ? TUTTI_FOREVER : start + duration;
}

static inline int64_t deadline_after(int64_t duration)
{
    return deadline_from(tutti_now(), duration);
}

/* No signal cuts it short. */
void sleep_until(int64_t deadline);
