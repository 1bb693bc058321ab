/* Running out. The functions that components use too are in tutti/component.h. */
#pragma once

#include <tutti/component.h>

/* How many of this thread's errors so far were for want of descriptors, memory or a thread. */
unsigned shortage_count(void);

/* How many more descriptors the process could open, up to `count`. */
int count_free_descriptors(int count);

/* Runs `work` where it can open a few descriptors though the process has none left: in a thread
 * with a table of its own. There `work` has the standard streams and the `count` descriptors that
 * are `kept`, and whatever it opens ends with it. The last error travels both ways. */
tutti_status_t with_free_descriptors(tutti_status_t (*work)(void *argument), void *argument,
                                     const int *kept, int count);
