/* The TCP providers never report a refused connection: they say FI_EAGAIN and try again, for ever.
 * So when a send has waited a while, a connection of our own finds out whether anybody listens. */
#pragma once

#include <tutti/tl.h>

typedef struct {
    int64_t due; /* 0: no send is waiting */
    int socket;
    bool open;
} connect_check_t;

/* -FI_EAGAIN: keep waiting. `name` is a socket's address. */
int connect_check_poll(connect_check_t *check, const void *name, size_t bytes);
void connect_check_end(connect_check_t *check);
