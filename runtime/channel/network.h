/* A network: one transport, its devices, and the process's connections over them. */
#pragma once

#include <pthread.h>
#include <sys/queue.h>
#include <tutti/channel.h>

#include "net/listener.h"
#include "net/loop.h"
#include "transport/route.h"

enum { SENDER, RECEIVER }; /* the ends of a route, as its transport numbers them */
enum { MOST_DEVICES = 64 };

struct tutti_network {
    LIST_ENTRY(tutti_network) entry;
    setup_t *setup;
    const component_t *component;
    const tutti_tl_t *tl;
    char names[1024];
    tutti_network_device_t devices[MOST_DEVICES];
    int device_count;
    bool inherited; /* by a forked child, which lacks the service thread */

    /* It is taken after a connection's, and guards what follows. */
    pthread_mutex_t lock;
    bool served;         /* the service thread has been given `accepting` */
    atomic_bool stopped; /* from then on no connection is added or retired */
    watcher_t accepting;
    LIST_HEAD(, peer_connection) connections;

    /* All of its tutti_listener_t share one socket. */
    listener_t listener;
    address_t address;
    auth_t auth;
    uint64_t last_listener;
    LIST_HEAD(, tutti_listener) listeners;
};

static inline const core_settings_t *network_settings(const tutti_network_t *network)
{
    return setup_core(network->setup);
}

/* Whether this process can use that device. */
tutti_status_t network_check_device(const tutti_network_t *network, int device);
