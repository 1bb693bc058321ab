/* The library's own threads. */
#pragma once

#include <pthread.h>
#include <stdbool.h>
#include <tutti.h>

/* The thread blocks every signal, which leaves them all to the program's threads. */
tutti_status_t thread_start(pthread_t *thread, const char *name, void *(*body)(void *),
                            void *argument);

/* Gives up after a while, since a signal handler may call exit on the very thread that holds it. */
bool lock_at_exit(pthread_mutex_t *lock);

/* From Linux 6.12 the calling thread then gets a busy core as soon as it wakes, though no greater
 * share of it. Earlier kernels ignore that. */
void thread_shorten_slice(void);
