/* The threads that sleep in a wait, and how any other thread wakes them. */
#pragma once

#include <sys/queue.h>

typedef struct sleeper {
    int wakeup; /* an eventfd, while it is among the sleepers; else -1 */
    LIST_ENTRY(sleeper) link;
} sleeper_t;

/* Joins the sleepers, or else clears the wakeup. Out of descriptors, it stays outside. */
void sleeper_arm(sleeper_t *sleeper);
void sleeper_leave(sleeper_t *sleeper);

extern _Atomic int sleeper_count;
void sleepers_wake_all(void);

/* Makes sleeping threads look again. The change that they should see was made under an engine's
 * lock, which a sleeper takes after it has counted itself, or else with sequential consistency. */
static inline void sleepers_wake(void)
{
    if (__builtin_expect(sleeper_count > 0, 0))
        sleepers_wake_all();
}
