/* The connector has a thread of its own, and does not use the service thread: a transport closes
 * under locks that the service thread takes, and so could not wait for it to let go. */
#pragma once

#include <pthread.h>
#include <sys/queue.h>
#include <tutti/hash_table.h>

#include "net/ip/ports.h"
#include "net/listener.h"
#include "net/loop.h"

typedef struct connector {
    LIST_ENTRY(connector) link;
    port_range_t ports;
    loop_t loop;
    pthread_t thread;
    atomic_bool stops;

    /* Held through strangers' handshakes, so no call that moves data takes it. */
    pthread_mutex_t listener_lock;
    atomic_int listener_waiters;
    listener_t listener;
    auth_t auth;
    watcher_t accepting;
    LIST_HEAD(, caller) callers;

    /* It guards the endpoints, with their streams and attempts, and comes second. */
    pthread_mutex_t lock;
    tutti_table_t by_id;
    LIST_HEAD(, tutti_endpoint) endpoints;
} connector_t;

/* Makes sure that it listens for these, and fills in their port. */
tutti_status_t connector_listen(connector_t *connector, candidates_t *candidates);

/* accepting.c. The first needs a listener that has started, and the second no running thread. */
void accepting_start(connector_t *connector);
void accepting_drop_callers(connector_t *connector);
