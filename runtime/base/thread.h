/* The library's own threads. */
#pragma once

#include <pthread.h>
#include <tutti.h>

/* The thread blocks every signal, which leaves them all to the program's threads. */
tutti_status_t thread_start(pthread_t *thread, const char *name, void *(*body)(void *),
                            void *argument);
